/* AArch64 instructions, for the flow analysis. */
#pragma once

#include "libop/unwind/flow/decoder.h"

/* Instructions are little-endian whatever the data is. Gives 0 where there is no code. */
guint32 op_arm64_read(OpTarget *target, guint64 address);

gboolean op_arm64_is_call(guint32 word);

gboolean op_arm64_decode(OpTarget *target, OpBytes code, guint64 address, guint mode, OpInsn *insn);
