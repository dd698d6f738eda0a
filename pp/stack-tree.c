#include "pp/stack-tree.h"

#include "pp/heap.h"

#define FIRST_CAPACITY 1024

typedef struct {
	OpProfileNode node;
	guint32 index;
} Fork;

void op_stack_tree_init(OpStackTree *tree)
{
	*tree = (OpStackTree){ g_new(OpProfileNode, FIRST_CAPACITY), 0, FIRST_CAPACITY,
		               g_array_new(FALSE, TRUE, sizeof(guint32)),
		               OP_SET(Fork, offsetof(Fork, index)) };
}

void op_stack_tree_clear(OpStackTree *tree)
{
	g_clear_pointer(&tree->nodes, g_free);
	g_array_unref(tree->roots);
	op_set_clear(&tree->forks);
}

static guint32 append(OpStackTree *tree, OpProfileNode node)
{
	if (tree->count == tree->capacity) {
		tree->capacity += tree->capacity / 2;
		tree->nodes =
			op_heap_on_large_pages(g_renew(OpProfileNode, tree->nodes, tree->capacity));
	}
	tree->nodes[tree->count] = node;
	return tree->count++;
}

static guint32 find_root(const OpStackTree *tree, guint32 location)
{
	return location < tree->roots->len ? g_array_index(tree->roots, guint32, location) - 1
	                                   : OP_NOT_FOUND;
}

static guint32 add_root(OpStackTree *tree, OpProfileNode node)
{
	if (node.location >= tree->roots->len)
		g_array_set_size(tree->roots, 2 * node.location + 1);
	g_array_index(tree->roots, guint32, node.location) = tree->count + 1;
	return append(tree, node);
}

static gboolean follows_parent(const OpStackTree *tree, OpProfileNode node)
{
	guint32 next = node.parent + 1;

	return next < tree->count && tree->nodes[next].parent == node.parent &&
	       tree->nodes[next].location == node.location;
}

guint32 op_stack_tree_child(OpStackTree *tree, guint32 parent, guint32 location)
{
	OpProfileNode node = { parent, location };

	if (parent == OP_NO_NODE) {
		guint32 root = find_root(tree, location);

		return root == OP_NOT_FOUND ? add_root(tree, node) : root;
	}
	if (parent + 1 == tree->count)
		return append(tree, node);
	if (follows_parent(tree, node))
		return parent + 1;

	guint32 known = tree->forks.count;
	guint32 index = op_set_intern(&tree->forks, &node);
	Fork *fork = OP_ITEM(&tree->forks, Fork, index);
	if (index == known)
		fork->index = append(tree, node);
	return fork->index;
}

void op_stack_tree_find_batch(const OpStackTree *tree, const OpProfileNode *nodes, guint count,
                              guint32 *indexes)
{
	Fork forks[OP_BATCH]; /* with their places in `nodes` */
	guint32 found[OP_BATCH];
	guint fork_count = 0;

	for (guint i = 0; i < count; i++) {
		if (nodes[i].parent == OP_NO_NODE)
			indexes[i] = find_root(tree, nodes[i].location);
		else if (follows_parent(tree, nodes[i]))
			indexes[i] = nodes[i].parent + 1;
		else
			forks[fork_count++] = (Fork){ nodes[i], i };
	}
	if (fork_count > 0)
		op_set_find_batch(&tree->forks, forks, fork_count, found);
	for (guint i = 0; i < fork_count; i++)
		indexes[forks[i].index] = found[i] == OP_NOT_FOUND
		                                  ? OP_NOT_FOUND
		                                  : OP_ITEM(&tree->forks, Fork, found[i])->index;
	/* Their children come next. */
	for (guint i = 0; i < count; i++)
		__builtin_prefetch(&tree->nodes[MIN(indexes[i] + 1, tree->count)]);
}

void op_profile_prefetch_stacks(const OpProfile *profile, guint32 *nodes, guint count)
{
	while (count > 0) {
		guint left = 0;

		for (guint i = 0; i < count; i++) {
			nodes[left] = profile->nodes[nodes[i]].parent;
			left += nodes[left] != OP_NO_NODE;
		}
		for (guint i = 0; i < left; i++)
			__builtin_prefetch(&profile->nodes[nodes[i]]);
		count = left;
	}
}

const OpRow *op_profile_row_with_stack(const OpProfile *profile, guint index)
{
	if (index % OP_BATCH == 0) {
		guint count = MIN(profile->row_count - index, OP_BATCH);
		guint32 nodes[OP_BATCH];

		for (guint i = 0; i < count; i++)
			nodes[i] = profile->rows[index + i].node;
		op_profile_prefetch_stacks(profile, nodes, count);
	}
	return &profile->rows[index];
}
