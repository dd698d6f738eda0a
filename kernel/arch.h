/* An architecture, as data: all that the walker and the hook need to know of it. */
#pragma once

#include "kernel/types.h"

#define OPW_REGS 32
#define OPW_NO_REG 0xff

/* Where registers lie in a block that the kernel wrote, in units of slot_size bytes. */
struct opw_layout {
	u8 slot_size;
	u8 pc;
	u8 regs[OPW_REGS]; /* by DWARF number, up to opw_arch.reg_count */
};

/* How the hook reads the kernel's struct pt_regs. */
struct opw_trap {
	struct opw_layout layout;
	u8 words;      /* the part of pt_regs that a BPF program may read */
	u8 status;     /* the slot that tells the processor's mode */
	u32 user_mask; /* status & user_mask == user_value in user mode */
	u32 user_value;
	u32 unsaved;   /* registers that a system call leaves out */
	u32 call_mask; /* with them: instruction & call_mask == call_value for a system call */
	u32 call_value;
};

struct opw_abi {
	u64 address_mask; /* wraps arithmetic on addresses */
	u64 code_mask;    /* strips mode and authentication bits from a code address */
	u8 word_size;
	u8 sp;
	u8 link;          /* the register that a call overwrites, or OPW_NO_REG */
	u8 frame_regs[2]; /* the two callee-saved registers that frames are based on */
	u8 call_back;     /* from a return address back to an address inside the call */
	u8 code_align;
	bool grows_up;
};

struct opw_arch {
	struct opw_abi abi;
	u8 reg_count;
	struct opw_layout signal; /* from the base of an OPW_RULE_SIGNAL */
	struct opw_layout perf;   /* bits of sample_regs_user; slot_size is 0 without perf */
	struct opw_layout core;   /* pr_reg of NT_PRSTATUS */
	struct opw_trap trap;
	char name[12];
};

OPW_INLINE u32 opw_all_regs(const struct opw_arch *arch)
{
	return (1ULL << arch->reg_count) - 1;
}

/* For layouts that keep registers in their own order. */
#define OPW_RUN4(first) (first), (first) + 1, (first) + 2, (first) + 3
#define OPW_RUN16(first)                                                                           \
	OPW_RUN4(first), OPW_RUN4((first) + 4), OPW_RUN4((first) + 8), OPW_RUN4((first) + 12)
#define OPW_RUN32(first) OPW_RUN16(first), OPW_RUN16((first) + 16)
