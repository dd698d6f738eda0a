/* Where a walk stands, and how it can end. */
#pragma once

#include "kernel/arch.h"
#include "kernel/limits.h"

/* Sample files store these numbers: add at the end only. */
enum opw_end {
	OPW_END_ENTRY,         /* reached the thread's entry */
	OPW_END_KERNEL_THREAD, /* there is no user stack */
	OPW_END_DEPTH_CHOSEN,  /* the depth that the user asked for */
	OPW_END_IMPORTED,      /* the source kept no more than this */
	/* From here on, the stack is truncated. */
	OPW_END_NO_RULE,
	OPW_END_UNSUPPORTED,
	OPW_END_NO_MAPPING,
	OPW_END_NO_IMAGE,         /* the mapped file could not be read */
	OPW_END_STACK_UNREADABLE, /* paged out, or not a stack */
	OPW_END_SNAPSHOT_SHORT,   /* the callers lie beyond the copy */
	OPW_END_REGISTER_UNKNOWN,
	OPW_END_BAD_FRAME,
	OPW_END_DEPTH_LIMIT,
	OPW_END_EXEC_OR_EXIT,  /* the address space was being replaced or torn down */
	OPW_END_REMAPPED,      /* walked with the rules of code that had been replaced */
	OPW_END_NO_USER_STACK, /* the kernel offers none */
	OPW_END_CHAIN_BROKEN,  /* the kernel's chain of frame pointers stopped short */
	OPW_ENDS,
	OPW_WALKING = 0xff
};

OPW_INLINE bool opw_end_is_truncated(enum opw_end end)
{
	return end >= OPW_END_NO_RULE;
}

struct opw_cursor {
	u64 pc;        /* inside the current instruction: for a caller, that is the call */
	u32 known;     /* a bit for each valid register */
	u32 is_caller; /* otherwise the thread was interrupted at `pc` */
	u64 regs[OPW_REGS];
};

OPW_INLINE void opw_cursor_set(struct opw_cursor *cursor, u32 reg, u64 value)
{
	cursor->regs[reg % OPW_REGS] = value;
	cursor->known |= 1U << reg % OPW_REGS;
}
