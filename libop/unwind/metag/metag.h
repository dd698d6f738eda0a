/* Meta instructions, for the flow analysis. */
#pragma once

#include "libop/unwind/flow/decoder.h"

/* Registers are numbered as in kernel/arch/metag/arch.h. */
#define OP_METAG_RETURN_POINTER 9
#define OP_METAG_FRAME_POINTER 18

gboolean op_metag_decode(OpTarget *target, OpBytes code, guint64 address, guint mode, OpInsn *insn);
