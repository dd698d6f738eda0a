/*
 * The one kind of unwind rule, which every architecture and every rule source comes down to.
 * A rule holds for one instruction, before that instruction runs.
 */
#pragma once

#include "kernel/types.h"

enum opw_rule_kind {
	OPW_RULE_PENDING, /* not worked out yet: the hook asks the daemon */
	OPW_RULE_FRAME,
	OPW_RULE_SIGNAL,      /* a signal context lies at the base */
	OPW_RULE_ENTRY,       /* a thread begins in this code */
	OPW_RULE_UNKNOWN,     /* no source can tell */
	OPW_RULE_UNSUPPORTED, /* an instruction set or a CFI expression that rules cannot express */
};

/* What a frame may have saved on the stack. The frame registers are opw_arch.frame_regs. */
enum opw_slot {
	OPW_SLOT_FRAME0,
	OPW_SLOT_FRAME1,
	OPW_SLOT_RETURN,
	OPW_SLOTS
};

enum opw_rule_flag {
	OPW_SAVES_FRAME0 = 1 << OPW_SLOT_FRAME0,
	OPW_SAVES_FRAME1 = 1 << OPW_SLOT_FRAME1,
	OPW_SAVES_RETURN = 1 << OPW_SLOT_RETURN, /* otherwise the address is in other_reg */
	OPW_BASE_LOADED = 1 << 3,          /* base = *(base_reg + base_offset) + base_addend */
	OPW_BASE_INDEXED = 1 << 4,         /* other_reg counts words added to base_offset */
	OPW_FRAME_SLOTS_FROM_REG = 1 << 5, /* frame slots count from base_reg, not the base */
	OPW_SWITCHES_STACK = 1 << 6,       /* the caller's stack may lie anywhere */
	OPW_ENTRY_IF_ZERO =
		1 << 7, /* after clone: other_reg is 0 in the new thread, and is not the link */
};

/*
 * The base is the caller's stack pointer (DWARF's CFA). Registers have their DWARF numbers.
 * With OPW_FRAME_SLOTS_FROM_REG, the return address's slot counts from base_reg too, unless the
 * base is loaded or indexed. That is for frames too large for a slot's range.
 */
struct opw_rule {
	s32 base_offset;
	u32 clobbers;         /* registers whose values in the caller this frame has lost */
	s16 slots[OPW_SLOTS]; /* offsets from the base */
	s16 base_addend;
	u8 kind;
	u8 flags;
	u8 base_reg;
	u8 other_reg;
};

_Static_assert(sizeof(struct opw_rule) == 20, "rules are compared and hashed as bytes");
