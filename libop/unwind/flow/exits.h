/* What an instruction that moves control means to the explorer. */
#pragma once

#include "libop/unwind/flow/blocks.h"

/*
 * Follows `insn` wherever it leads when it is taken. The run stands at it, with its effects and
 * those of its delay slot applied. `target` is what its target register held before that slot,
 * and `next` is the address after both.
 */
void op_exits_take(OpExplorer *explorer, OpRun *run, const OpInsn *insn, OpHolds target,
                   guint64 next);

/* The run has come to where another function begins. Returns whether it goes on regardless. */
gboolean op_exits_enter_function(OpExplorer *explorer, const OpRun *run);
/* The run has come to code whose rule is settled. */
void op_exits_join(OpExplorer *explorer, const OpRun *run, const struct opw_rule *rule);
