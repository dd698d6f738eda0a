/*
 * Finds what the model knows already of a block, in batches whose cache misses overlap. It adds
 * nothing to the model, and what it leaves at 0 is interned one by one when a sample needs it.
 */
#pragma once

#include "pp/model.h"

/* `chains` runs parallel to the block's frames. */
void op_block_recall_chains(OpModel *model, OpSideIndex side, const OpBlock *block,
                            OpChain *chains);

/* Sets, for each node of the block, the model's plus 1 as the end of a complete stack. */
void op_block_recall_nodes(const OpModel *model, const OpBlock *block, const OpChain *chains,
                           guint32 *known);
