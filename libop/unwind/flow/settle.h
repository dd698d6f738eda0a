/* Writes rules into the survey, as the blocks of an accepted guess run for the last time. */
#pragma once

#include "libop/unwind/flow/blocks.h"

/* Returns the survey's mark, or 0 where this exploration should find out for itself. */
static inline guint op_firmly_settled(const OpExplorer *explorer, guint64 address)
{
	guint mark = *op_marks_at(&explorer->survey->settled, address);

	return mark & OP_SETTLED_WEAKLY || (explorer->depth && mark >= OP_FIRST_RULE) ? 0 : mark;
}

static inline guint op_mode_mark(const OpExplorer *explorer, const OpRun *run)
{
	return explorer->machine->decoder->odd_code == OP_ODD_IS_MODE_1 && run->mode % 2
	               ? OP_SETTLED_MODE_1
	               : 0;
}

/* What holds whether or not the run's predicate does. */
OpState op_run_either_way(const OpExplorer *explorer, const OpRun *run);

void op_settle(OpExplorer *explorer, const OpRun *run, guint64 address, guint size,
               const OpState *state);
void op_settle_here(OpExplorer *explorer, OpRun *run, guint size);
void op_settle_call(OpExplorer *explorer, const OpRun *run, const OpInsn *insn, OpState *before);
/* Moves the run on to the block's last instruction. */
void op_settle_quiet_part(OpExplorer *explorer, OpRun *run, const OpBasicBlock *block);
