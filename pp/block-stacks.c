#include "pp/block-stacks.h"

#include "pp/block-recall.h"

/* What is still to be added to the arcs from a node outwards. */
typedef struct {
	OpAmount amount;
	guint32 context;
	guint32 is_truncated;
} Pending;

/* The arrays run parallel to the block's. */
struct OpBlockStacks {
	OpModel *model;
	OpSideIndex side;
	const OpBlock *block;
	const OpProfileImage **images;
	OpChain *chains;
	guint32 *nodes;   /* with OP_STACKS_WHOLE, the model's plus 1: complete, then truncated */
	guint32 *path;    /* scratch */
	guint8 *focused;  /* for each node, with --focus */
	Pending *pending; /* for each node, with OP_STACKS_PAIRS */
};

const OpProfileImage *op_block_stacks_image(OpBlockStacks *stacks, guint32 image)
{
	if (!stacks->images[image])
		stacks->images[image] =
			op_model_image(stacks->model, stacks->side, &stacks->block->images[image]);
	return stacks->images[image];
}

static inline OpChain chain_at(OpBlockStacks *stacks, guint32 node)
{
	guint32 index = stacks->block->nodes[node].frame;
	const OpFrame *frame = &stacks->block->frames[index];

	if (stacks->chains[index].length == 0)
		stacks->chains[index] = op_model_chain(
			stacks->model, op_block_stacks_image(stacks, frame->image), frame->offset);
	return stacks->chains[index];
}

static guint32 link_of(const OpBlockStacks *stacks, OpChain chain, guint link)
{
	return op_chain_link(stacks->model, chain, link);
}

guint32 op_block_stacks_location(OpBlockStacks *stacks, guint32 node)
{
	OpChain chain = chain_at(stacks, node);

	return link_of(stacks, chain, chain.length - 1);
}

static guint32 intern_node(OpBlockStacks *stacks, guint32 parent, guint32 location)
{
	return op_stack_tree_child(&stacks->model->stacks, parent, location);
}

static guint32 whole_stack(OpBlockStacks *stacks, guint32 node, gboolean is_truncated)
{
	guint32 *known = stacks->nodes + (is_truncated ? stacks->block->node_count : 0);
	guint32 result = OP_NO_NODE;
	guint depth = 0;

	for (; node != OP_NO_NODE && !known[node]; node = stacks->block->nodes[node].parent)
		stacks->path[depth++] = node;
	if (node != OP_NO_NODE)
		result = known[node] - 1;
	else if (is_truncated)
		result = intern_node(stacks, OP_NO_NODE,
		                     op_model_marker(stacks->model, OP_MARKER_TRUNCATED));
	while (depth-- > 0) {
		OpChain chain = chain_at(stacks, stacks->path[depth]);

		for (guint link = 0; link < chain.length; link++)
			result = intern_node(stacks, result, link_of(stacks, chain, link));
		known[stacks->path[depth]] = result + 1;
	}
	return result;
}

guint32 op_block_stacks_node(OpBlockStacks *stacks, const OpSample *sample)
{
	if (!stacks->nodes)
		return intern_node(stacks, OP_NO_NODE,
		                   op_block_stacks_location(stacks, sample->stack));

	guint32 node = whole_stack(stacks, sample->stack, opw_end_is_truncated(sample->end));
	OpMarker state =
		sample->flags & OP_SAMPLE_RUNNABLE ? OP_MARKER_RUNNABLE : OP_MARKER_SLEEPING;
	if (!op_is_wait(stacks->block, sample))
		return node;
	return intern_node(stacks, node, op_model_marker(stacks->model, state));
}

static void add_arc(OpBlockStacks *stacks, guint32 caller, guint32 callee, const Pending *pending)
{
	op_model_add_arc(stacks->model, caller, callee, pending->context, pending->amount);
}

static gboolean shows_node(OpBlockStacks *stacks, guint32 node, const Pending *pending)
{
	if (!stacks->model->profile.query->exclude_dependent)
		return TRUE;

	const OpContext *context = OP_ITEM(&stacks->model->contexts, OpContext, pending->context);
	const OpApplication *application = stacks->model->applications->pdata[context->application];
	return op_block_stacks_image(stacks, op_image_at(stacks->block, node)) ==
	       application->image;
}

static void add_inlined_arcs(OpBlockStacks *stacks, guint32 node, const Pending *pending)
{
	if (!stacks->model->profile.needs.inlines || !shows_node(stacks, node, pending))
		return;

	OpChain chain = chain_at(stacks, node);
	for (guint link = 1; link < chain.length; link++)
		add_arc(stacks, link_of(stacks, chain, link - 1), link_of(stacks, chain, link),
		        pending);
}

static void add_arc_into(OpBlockStacks *stacks, guint32 node, const Pending *pending)
{
	guint32 parent = stacks->block->nodes[node].parent;
	guint32 caller;

	if (!shows_node(stacks, node, pending))
		return;
	if (parent != OP_NO_NODE && shows_node(stacks, parent, pending))
		caller = op_block_stacks_location(stacks, parent);
	else if (parent == OP_NO_NODE && pending->is_truncated)
		caller = op_model_marker(stacks->model, OP_MARKER_TRUNCATED);
	else
		return;
	add_arc(stacks, caller, link_of(stacks, chain_at(stacks, node), 0), pending);
}

/* Stacks that share their callers add up on the way out, so most nodes are visited once. */
static void defer_arcs(OpBlockStacks *stacks, guint32 node, const Pending *pending)
{
	for (; node != OP_NO_NODE; node = stacks->block->nodes[node].parent) {
		Pending *waiting = &stacks->pending[node];

		if (waiting->amount.weight == 0) {
			*waiting = *pending;
			return;
		}
		if (waiting->context == pending->context &&
		    waiting->is_truncated == pending->is_truncated) {
			op_amount_add(&waiting->amount, pending->amount);
			return;
		}
		add_inlined_arcs(stacks, node, pending);
		add_arc_into(stacks, node, pending);
	}
}

void op_block_stacks_add_arcs(OpBlockStacks *stacks, const OpSample *sample, guint32 context,
                              OpAmount amount)
{
	Pending pending = { amount, context, opw_end_is_truncated(sample->end) };
	guint32 caller = stacks->block->nodes[sample->stack].parent;

	if (!(sample->flags & OP_SAMPLE_ARC_ONLY)) {
		defer_arcs(stacks, sample->stack, &pending);
	} else if (caller != OP_NO_NODE) {
		add_inlined_arcs(stacks, caller, &pending);
		add_arc_into(stacks, sample->stack, &pending);
	}
}

void op_block_stacks_settle(OpBlockStacks *stacks)
{
	if (!stacks->pending)
		return;
	for (guint32 node = stacks->block->node_count; node-- > 0;) {
		const Pending *pending = &stacks->pending[node];

		if (pending->amount.weight == 0)
			continue;
		add_inlined_arcs(stacks, node, pending);
		add_arc_into(stacks, node, pending);
		defer_arcs(stacks, stacks->block->nodes[node].parent, pending);
	}
}

static void find_focus(OpBlockStacks *stacks)
{
	stacks->focused = g_new(guint8, stacks->block->node_count);
	for (guint32 node = 0; node < stacks->block->node_count; node++) {
		guint32 parent = stacks->block->nodes[node].parent;
		OpChain chain = chain_at(stacks, node);

		stacks->focused[node] = parent != OP_NO_NODE && stacks->focused[parent];
		for (guint link = 0; link < chain.length; link++)
			stacks->focused[node] |=
				op_model_function_at(stacks->model, link_of(stacks, chain, link))
					->is_focused;
	}
}

gboolean op_block_stacks_is_focused(OpBlockStacks *stacks, const OpSample *sample)
{
	if (!stacks->focused || stacks->focused[sample->stack])
		return TRUE;
	return opw_end_is_truncated(sample->end) &&
	       op_model_function_at(stacks->model,
	                            op_model_marker(stacks->model, OP_MARKER_TRUNCATED))
	               ->is_focused;
}

OpBlockStacks *op_block_stacks_new(OpModel *model, OpSideIndex side, const OpBlock *block)
{
	OpBlockStacks *stacks = g_new(OpBlockStacks, 1);

	*stacks = (OpBlockStacks){ model, side, block,
		                   g_new0(const OpProfileImage *, block->image_count),
		                   g_new0(OpChain, block->frame_count) };
	op_block_recall_chains(model, side, block, stacks->chains);
	if (model->profile.needs.stacks == OP_STACKS_WHOLE) {
		stacks->nodes = g_new0(guint32, 2 * (gsize)block->node_count);
		stacks->path = g_new(guint32, block->node_count);
		op_block_recall_nodes(model, block, stacks->chains, stacks->nodes);
	} else if (model->profile.needs.stacks == OP_STACKS_PAIRS) {
		stacks->pending = g_new0(Pending, block->node_count);
	}
	if (model->profile.query->focus)
		find_focus(stacks);
	return stacks;
}

void op_block_stacks_free(OpBlockStacks *stacks)
{
	g_free(stacks->images);
	g_free(stacks->chains);
	g_free(stacks->nodes);
	g_free(stacks->path);
	g_free(stacks->focused);
	g_free(stacks->pending);
	g_free(stacks);
}
