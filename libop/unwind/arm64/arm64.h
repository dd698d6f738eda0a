/* AArch64 instructions, for the flow analysis. */
#pragma once

#include "libop/unwind/flow/decoder.h"

#define OP_ARM64_BTI_C 0xd503245f

/* Linkers' stubs and veneers begin with adrp x16. */
static inline gboolean op_arm64_is_stub_start(guint32 word)
{
	return (word & 0x9f00001f) == 0x90000010;
}

static inline gboolean op_arm64_is_plt_load(guint32 word)
{
	return (word & 0xffc003ff) == 0xf9400211; /* ldr x17, [x16, #slot] */
}

/* Instructions are little-endian whatever the data is. Gives 0 where there is no code. */
guint32 op_arm64_read(OpTarget *target, guint64 address);

gboolean op_arm64_is_call(guint32 word);

gboolean op_arm64_decode(OpTarget *target, OpBytes code, guint64 address, guint mode, OpInsn *insn);
