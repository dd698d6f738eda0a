/* What a call means to the explorer. */
#pragma once

#include "libop/unwind/flow/blocks.h"

/* As op_exits_take(). Leaves the run in the state that holds during the call. */
void op_calls_take(OpExplorer *explorer, OpRun *run, const OpInsn *insn, guint64 next);

gboolean op_calls_land_on_padding(OpExplorer *explorer, const OpRun *run, guint64 landing);
