/*
 * The tree that all stacks share. A new stack mostly adds a run of nodes, each right after its
 * parent. Those are found by their place, so only the few nodes that begin a run are hashed.
 */
#pragma once

#include "pp/profile.h"
#include "pp/set.h"

typedef struct {
	OpProfileNode *nodes;
	guint32 count;
	guint32 capacity;
	GArray *roots; /* guint32, by location: the node plus 1 */
	OpSet forks;
} OpStackTree;

void op_stack_tree_init(OpStackTree *tree);
void op_stack_tree_clear(OpStackTree *tree);

/* Finds or adds a node. `parent` may be OP_NO_NODE. */
guint32 op_stack_tree_child(OpStackTree *tree, guint32 parent, guint32 location);

/* Sets the index of each of at most OP_BATCH nodes, or OP_NOT_FOUND. */
void op_stack_tree_find_batch(const OpStackTree *tree, const OpProfileNode *nodes, guint count,
                              guint32 *indexes);
