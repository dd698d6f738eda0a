/* Translates one block's stacks into the model's. Each image, frame and node is done once. */
#pragma once

#include "pp/model.h"

typedef struct OpBlockStacks OpBlockStacks;

OpBlockStacks *op_block_stacks_new(OpModel *model, OpSideIndex side, const OpBlock *block);
void op_block_stacks_free(OpBlockStacks *stacks);

const OpProfileImage *op_block_stacks_image(OpBlockStacks *stacks, guint32 image);

/* The model's location for the innermost frame of a node of the block. */
guint32 op_block_stacks_location(OpBlockStacks *stacks, guint32 node);

/* The model's node for as much of the sample's stack as the view needs. */
guint32 op_block_stacks_node(OpBlockStacks *stacks, const OpSample *sample);

/* Whether --focus, if given, keeps the sample. */
gboolean op_block_stacks_is_focused(OpBlockStacks *stacks, const OpSample *sample);

/* For OP_STACKS_PAIRS. The arcs are all in the model only after op_block_stacks_settle(). */
void op_block_stacks_add_arcs(OpBlockStacks *stacks, const OpSample *sample, guint32 context,
                              OpAmount amount);
void op_block_stacks_settle(OpBlockStacks *stacks);

static inline gboolean op_is_wait(const OpBlock *block, const OpSample *sample)
{
	return block->run.events[sample->event].unit == OP_UNIT_WAIT_MICROSECONDS;
}

static inline guint32 op_image_at(const OpBlock *block, guint32 node)
{
	return block->frames[block->nodes[node].frame].image;
}
