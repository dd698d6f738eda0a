/* The abstract values in an OpState. */
#pragma once

#include "libop/unwind/flow/state.h"

enum {
	TAG_NAMED,    /* unknown, or one of the values below */
	TAG_CONSTANT, /* the number */
	TAG_STACK,    /* the base plus the number */
	TAG_ALIGNED,  /* the stack pointer as it was last aligned, plus the number */
};

#define CALLERS(slot) (4 * (1 + (OpValue)(slot))) /* what the caller had in a slot's register */
#define RETURN_ADDRESS CALLERS(OPW_SLOT_RETURN)
#define STALE_LINK CALLERS(OPW_SLOTS)
#define RETURN_OR_STALE CALLERS(OPW_SLOTS + 1) /* where paths with and without a call have met */
#define NOWHERE G_MININT32

static inline guint tag_of(OpValue value)
{
	return value & 3;
}

static inline gint64 number_of(OpValue value)
{
	return value >> 2;
}

static inline OpValue make(guint tag, gint64 number)
{
	if (number < -(1 << 29) || number >= 1 << 29)
		return OP_VALUE_UNKNOWN;
	return (OpValue)(number * 4 + tag);
}

static inline OpValue add(OpValue value, gint64 amount)
{
	if (tag_of(value) == TAG_NAMED)
		return amount ? OP_VALUE_UNKNOWN : value;
	return make(tag_of(value), number_of(value) + amount);
}

/* Whether a function could begin in this state. */
static inline gboolean op_state_is_fresh(const OpState *state, const OpMachine *machine,
                                         const OpConvention *convention)
{
	if (state->regs[machine->arch->abi.sp] != convention->sp_offset * 4 + TAG_STACK ||
	    state->thread != OP_THREAD_CALLED)
		return FALSE;
	if (convention->return_reg == OPW_NO_REG)
		return state->slots[OPW_SLOT_RETURN] ==
		       convention->sp_offset + convention->return_offset;
	return state->regs[convention->return_reg] == RETURN_ADDRESS;
}
