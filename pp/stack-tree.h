/*
 * The tree that all stacks share. A new stack mostly adds a run of nodes, each right after its
 * parent. Those are found by their place, so only the few nodes that begin a run are hashed.
 */
#pragma once

#include "pp/profile.h"
#include "pp/set.h"

/* A node that begins a run. Its key is not here but in the node, which is read next anyway. */
typedef struct {
	guint32 hash; /* never 0, but in a free slot */
	guint32 node;
} OpFork;

typedef struct {
	OpProfileNode *nodes;
	guint32 count;
	guint32 capacity;
	GArray *roots; /* guint32, by location: the node plus 1 */
	OpFork *forks; /* open addressing */
	guint32 fork_count;
	guint32 fork_mask;
} OpStackTree;

void op_stack_tree_init(OpStackTree *tree);
void op_stack_tree_clear(OpStackTree *tree);
/* Keeps only the nodes. None can be found or added afterwards. */
void op_stack_tree_seal(OpStackTree *tree);

/* Finds or adds a node. `parent` may be OP_NO_NODE. */
guint32 op_stack_tree_child(OpStackTree *tree, guint32 parent, guint32 location);

/* Sets the index of each of at most OP_BATCH nodes, or OP_NOT_FOUND. */
void op_stack_tree_find_batch(const OpStackTree *tree, const OpProfileNode *nodes, guint count,
                              guint32 *indexes);
