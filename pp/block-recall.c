#include "pp/block-recall.h"

/* Returns the frames that the view will ask for, each once. */
static guint32 *list_frames(const OpModel *model, const OpBlock *block, guint *count)
{
	guint32 *frames = g_new(guint32, block->frame_count + 1);

	if (model->profile.needs.stacks != OP_STACKS_NONE || model->profile.query->focus) {
		for (*count = 0; *count < block->frame_count; ++*count)
			frames[*count] = *count;
		return frames;
	}

	g_autofree guint8 *is_listed = g_new0(guint8, block->frame_count);
	guint listed = 0;

	for (guint i = 0; i < block->sample_count; i++) {
		guint32 frame = block->nodes[block->samples[i].stack].frame;

		frames[listed] = frame;
		listed += !is_listed[frame];
		is_listed[frame] = TRUE;
	}
	*count = listed;
	return frames;
}

void op_block_recall_chains(OpModel *model, OpSideIndex side, const OpBlock *block, OpChain *chains)
{
	static const OpProfileImage absent = { .index = OP_ANY };
	g_autofree const OpProfileImage **images =
		g_new(const OpProfileImage *, block->image_count);
	guint total;
	g_autofree guint32 *frames = list_frames(model, block, &total);

	for (guint i = 0; i < block->image_count; i++)
		images[i] = op_model_find_image(model, side, &block->images[i]) ?: &absent;
	for (guint first = 0; first < total; first += OP_BATCH) {
		guint count = MIN(total - first, OP_BATCH);
		OpModelFrame keys[OP_BATCH];
		guint32 found[OP_BATCH];

		for (guint i = 0; i < count; i++) {
			const OpFrame *frame = &block->frames[frames[first + i]];

			keys[i] = op_model_frame_key(model, images[frame->image], frame->offset);
		}
		op_set_find_batch(&model->frames, keys, count, found);
		for (guint i = 0; i < count; i++) {
			if (found[i] != OP_NOT_FOUND)
				chains[frames[first + i]] =
					OP_ITEM(&model->frames, OpModelFrame, found[i])->chain;
		}
	}
}

/* A node of the block whose chain has been followed up to `link`. */
typedef struct {
	guint32 node;
	guint32 link;
	OpChain chain;
	guint32 parent; /* in the model */
} Step;

/* Walks the block's tree breadth first, so that the steps of a batch do not wait for each other. */
typedef struct {
	const OpModel *model;
	const OpBlock *block;
	const OpChain *chains;
	guint32 *first_child; /* by node plus 1, like their values; 0 is above the roots */
	guint32 *sibling;
	Step *ring; /* the steps to take */
	guint32 mask, head, tail;
} Walk;

static void link_children(Walk *walk)
{
	for (guint32 node = walk->block->node_count; node-- > 0;) {
		guint32 *first = &walk->first_child[(guint32)(walk->block->nodes[node].parent + 1)];

		walk->sibling[node + 1] = *first;
		*first = node + 1;
	}
}

static inline void push_children(Walk *walk, guint32 node, guint32 models_node)
{
	for (guint32 child = walk->first_child[(guint32)(node + 1)]; child;
	     child = walk->sibling[child]) {
		OpChain chain = walk->chains[walk->block->nodes[child - 1].frame];

		if (chain.length)
			walk->ring[walk->tail++ & walk->mask] =
				(Step){ child - 1, 0, chain, models_node };
	}
}

static void take_steps(Walk *walk, guint count, guint32 *known)
{
	OpProfileNode wanted[OP_BATCH];
	guint32 found[OP_BATCH];

	for (guint i = 0; i < count; i++) {
		const Step *step = &walk->ring[(walk->head + i) & walk->mask];

		wanted[i] = (OpProfileNode){ step->parent,
			                     op_chain_link(walk->model, step->chain, step->link) };
	}
	op_stack_tree_find_batch(&walk->model->stacks, wanted, count, found);
	for (guint i = 0; i < count; i++) {
		Step step = walk->ring[walk->head++ & walk->mask];

		if (found[i] == OP_NOT_FOUND)
			continue;
		if (step.link + 1 < step.chain.length) {
			walk->ring[walk->tail++ & walk->mask] =
				(Step){ step.node, step.link + 1, step.chain, found[i] };
		} else {
			known[step.node] = found[i] + 1;
			push_children(walk, step.node, found[i]);
		}
	}
}

void op_block_recall_nodes(const OpModel *model, const OpBlock *block, const OpChain *chains,
                           guint32 *known)
{
	/* No step waits beside one of its ancestors, and each leaf ends a sample's stack. */
	guint32 size = 1U << g_bit_storage(block->sample_count);
	g_autofree guint32 *first_child = g_new0(guint32, block->node_count + 1);
	g_autofree guint32 *sibling = g_new(guint32, block->node_count + 1);
	g_autofree Step *ring = g_new(Step, size);
	Walk walk = { model, block, chains, first_child, sibling, ring, size - 1 };

	link_children(&walk);
	push_children(&walk, OP_NO_NODE, OP_NO_NODE);
	for (guint waiting; (waiting = walk.tail - walk.head) > 0;)
		take_steps(&walk, MIN(waiting, OP_BATCH), known);
}
