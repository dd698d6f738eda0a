#include "pp/stack-tree.h"

#include "pp/heap.h"

#define FIRST_CAPACITY 1024

void op_stack_tree_init(OpStackTree *tree)
{
	*tree = (OpStackTree){ .nodes = g_new(OpProfileNode, FIRST_CAPACITY),
		               .capacity = FIRST_CAPACITY,
		               .roots = g_array_new(FALSE, TRUE, sizeof(guint32)),
		               .forks = g_new0(OpFork, FIRST_CAPACITY),
		               .fork_mask = FIRST_CAPACITY - 1 };
}

void op_stack_tree_seal(OpStackTree *tree)
{
	g_clear_pointer(&tree->roots, g_array_unref);
	g_clear_pointer(&tree->forks, g_free);
}

void op_stack_tree_clear(OpStackTree *tree)
{
	op_stack_tree_seal(tree);
	g_clear_pointer(&tree->nodes, g_free);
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

static gboolean is_at(const OpStackTree *tree, guint32 index, OpProfileNode node)
{
	return tree->nodes[index].parent == node.parent &&
	       tree->nodes[index].location == node.location;
}

static gboolean follows_parent(const OpStackTree *tree, OpProfileNode node)
{
	return node.parent + 1 < tree->count && is_at(tree, node.parent + 1, node);
}

static guint32 hash_of(OpProfileNode node)
{
	return op_hash_step(op_hash_step(0, node.parent), node.location) >> 32 | 1U << 31;
}

/* The first slot from `at` on that has this hash, or is free. */
static OpFork *probe(const OpStackTree *tree, guint32 hash, guint32 at)
{
	while (tree->forks[at &= tree->fork_mask].hash && tree->forks[at].hash != hash)
		at++;
	return &tree->forks[at];
}

/* Goes on from a slot that probe() gave to the node's own, or to a free one. */
static OpFork *confirm(const OpStackTree *tree, OpFork *fork, OpProfileNode node)
{
	while (fork->hash && !is_at(tree, fork->node, node))
		fork = probe(tree, fork->hash, fork - tree->forks + 1);
	return fork;
}

static void grow_forks(OpStackTree *tree)
{
	g_autofree OpFork *old = tree->forks;
	gsize size = (gsize)tree->fork_mask + 1;

	tree->forks = op_heap_on_large_pages(g_new0(OpFork, 2 * size));
	tree->fork_mask = 2 * size - 1;
	for (const OpFork *fork = old; fork < old + size; fork++) {
		if (fork->hash)
			*probe(tree, 0, fork->hash) = *fork;
	}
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
	if (tree->fork_count > tree->fork_mask / 4 * 3)
		grow_forks(tree);

	guint32 hash = hash_of(node);
	OpFork *fork = confirm(tree, probe(tree, hash, hash), node);

	if (!fork->hash) {
		*fork = (OpFork){ hash, append(tree, node) };
		tree->fork_count++;
	}
	return fork->node;
}

void op_stack_tree_find_batch(const OpStackTree *tree, const OpProfileNode *nodes, guint count,
                              guint32 *indexes)
{
	struct {
		guint place; /* in `nodes` */
		guint32 hash;
		OpFork *slot;
	} forks[OP_BATCH];
	guint fork_count = 0;

	for (guint i = 0; i < count; i++) {
		if (nodes[i].parent == OP_NO_NODE) {
			indexes[i] = find_root(tree, nodes[i].location);
			continue;
		}
		indexes[i] = nodes[i].parent + 1;
		/* Its own child will be looked for there. */
		__builtin_prefetch(&tree->nodes[MIN(indexes[i] + 1, tree->count)]);
		forks[fork_count].place = i;
		fork_count += !follows_parent(tree, nodes[i]);
	}
	for (guint i = 0; i < fork_count; i++) {
		forks[i].hash = hash_of(nodes[forks[i].place]);
		__builtin_prefetch(&tree->forks[forks[i].hash & tree->fork_mask]);
	}
	for (guint i = 0; i < fork_count; i++) {
		forks[i].slot = probe(tree, forks[i].hash, forks[i].hash);
		__builtin_prefetch(&tree->nodes[forks[i].slot->node]);
		__builtin_prefetch(&tree->nodes[forks[i].slot->node + 1]);
	}
	for (guint i = 0; i < fork_count; i++) {
		const OpFork *fork = confirm(tree, forks[i].slot, nodes[forks[i].place]);

		indexes[forks[i].place] = fork->hash ? fork->node : OP_NOT_FOUND;
	}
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
