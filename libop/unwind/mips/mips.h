/* MIPS32 and MIPS64, up to release 6. */
#pragma once

#include "libop/unwind/flow/decoder.h"

enum {
	MIPS_AT = 1,
	MIPS_V0 = 2,
	MIPS_A1 = 5,
	MIPS_T7 = 15,
	MIPS_T9 = 25,
	MIPS_SP = 29,
	MIPS_RA = 31,
};

gboolean op_mips_decode(OpTarget *target, OpBytes code, guint64 address, guint mode, OpInsn *insn);

/* The rules of function bodies, and the bounds of functions, from .pdr. */
extern const OpRuleSource op_source_pdr;
void op_pdr_list_starts(OpTarget *target, GArray *starts);
