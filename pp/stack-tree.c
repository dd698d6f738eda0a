#include "pp/stack-tree.h"

#define FIRST_CAPACITY 1024

typedef struct {
	OpProfileNode node;
	guint32 index;
} Fork;

void op_stack_tree_init(OpStackTree *tree)
{
	*tree = (OpStackTree){ g_new(OpProfileNode, FIRST_CAPACITY), 0, FIRST_CAPACITY,
		               OP_SET(Fork, offsetof(Fork, index)) };
}

void op_stack_tree_clear(OpStackTree *tree)
{
	g_clear_pointer(&tree->nodes, g_free);
	op_set_clear(&tree->forks);
}

static guint32 append(OpStackTree *tree, OpProfileNode node)
{
	if (tree->count == tree->capacity) {
		tree->capacity += tree->capacity / 2;
		tree->nodes = g_renew(OpProfileNode, tree->nodes, tree->capacity);
	}
	tree->nodes[tree->count] = node;
	return tree->count++;
}

guint32 op_stack_tree_child(OpStackTree *tree, guint32 parent, guint32 location)
{
	OpProfileNode node = { parent, location };
	guint32 next = parent + 1; /* for OP_NO_NODE, the first node */

	if (next == tree->count)
		return append(tree, node);
	if (tree->nodes[next].parent == parent && tree->nodes[next].location == location)
		return next;

	guint32 known = tree->forks.count;
	guint32 index = op_set_intern(&tree->forks, &node);
	Fork *fork = OP_ITEM(&tree->forks, Fork, index);
	if (index == known)
		fork->index = append(tree, node);
	return fork->index;
}
