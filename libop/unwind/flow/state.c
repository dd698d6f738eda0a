#include "libop/unwind/flow/value.h"

static void forget_all(OpState *state, OpThreadKind thread)
{
	*state = (OpState){ .thread = thread };
	for (guint slot = 0; slot <= OP_SLOT_BASE; slot++)
		state->slots[slot] = NOWHERE;
}

void op_state_init(OpState *state, const OpMachine *machine, const OpConvention *convention)
{
	const struct opw_abi *abi = &machine->arch->abi;

	forget_all(state, OP_THREAD_CALLED);
	state->regs[abi->sp] = make(TAG_STACK, convention->sp_offset);
	for (guint slot = 0; slot < OPW_SLOT_RETURN; slot++)
		state->regs[abi->frame_regs[slot]] = CALLERS(slot);
	if (convention->return_reg == OPW_NO_REG)
		state->slots[OPW_SLOT_RETURN] = convention->sp_offset + convention->return_offset;
	else
		state->regs[convention->return_reg] = RETURN_ADDRESS;
}

void op_state_init_thread(OpState *state)
{
	forget_all(state, OP_THREAD_ENTRY);
}

gboolean op_state_init_from_rule(OpState *state, const OpMachine *machine,
                                 const struct opw_rule *rule)
{
	if (rule->kind != OPW_RULE_FRAME || rule->flags >= OPW_BASE_LOADED ||
	    !(rule->flags & OPW_SAVES_RETURN))
		return FALSE;
	forget_all(state, OP_THREAD_CALLED);
	for (guint slot = 0; slot < OPW_SLOTS; slot++) {
		if (rule->flags & 1 << slot)
			state->slots[slot] = rule->slots[slot];
		else if (!(rule->clobbers >> machine->arch->abi.frame_regs[slot] & 1))
			state->regs[machine->arch->abi.frame_regs[slot]] = CALLERS(slot);
	}
	state->regs[rule->base_reg % OPW_REGS] = make(TAG_STACK, -(gint64)rule->base_offset);
	return TRUE;
}

gboolean op_state_depth(const OpState *state, const OpMachine *machine, gint32 *depth)
{
	OpValue sp = state->regs[machine->arch->abi.sp];

	*depth = number_of(sp);
	return tag_of(sp) == TAG_STACK;
}

gboolean op_state_is_aligned(const OpState *state, const OpMachine *machine)
{
	OpValue sp = state->regs[machine->arch->abi.sp];

	return tag_of(sp) >= TAG_STACK && number_of(sp) % 16 == 0;
}

void op_state_allow_for_cases(OpState *state, const OpMachine *machine, guint frame_pointer)
{
	const struct opw_abi *abi = &machine->arch->abi;
	gboolean is_set_up =
		frame_pointer < OPW_REGS && tag_of(state->regs[frame_pointer]) == TAG_STACK;

	if (is_set_up)
		state->regs[abi->sp] = OP_VALUE_UNKNOWN;
	for (guint slot = 0; slot < OPW_SLOT_RETURN; slot++) {
		OpValue *value = &state->regs[abi->frame_regs[slot]];

		if ((is_set_up && abi->frame_regs[slot] != frame_pointer &&
		     tag_of(*value) == TAG_STACK) ||
		    (*value == CALLERS(slot) && state->slots[slot] != NOWHERE))
			*value = OP_VALUE_UNKNOWN;
	}
}

static gboolean is_link(OpValue value)
{
	return value == RETURN_ADDRESS || value == STALE_LINK || value == RETURN_OR_STALE;
}

gboolean op_state_merge(OpState *state, const OpMachine *machine, const OpState *other)
{
	gboolean changed = state->thread != other->thread && state->thread != OP_THREAD_UNSURE;

	if (changed)
		state->thread = OP_THREAD_UNSURE;
	if ((state->anchor &&
	     (state->anchor != other->anchor || state->anchor_address != other->anchor_address)) ||
	    (state->unaligned && state->unaligned != other->unaligned)) {
		state->anchor = state->unaligned = OP_VALUE_UNKNOWN;
		changed = TRUE;
	}
	for (guint reg = 0, count = machine->arch->reg_count; reg < count; reg++) {
		OpValue own = state->regs[reg];

		if (own == other->regs[reg] || own == OP_VALUE_UNKNOWN)
			continue;
		state->regs[reg] = is_link(own) && is_link(other->regs[reg]) ? RETURN_OR_STALE
		                                                             : OP_VALUE_UNKNOWN;
		changed |= state->regs[reg] != own;
	}
	for (guint slot = 0; slot < OPW_SLOT_RETURN; slot++) {
		if (state->aligned_slots[slot] &&
		    state->aligned_slots[slot] != other->aligned_slots[slot]) {
			state->aligned_slots[slot] = OP_VALUE_UNKNOWN;
			changed = TRUE;
		}
	}
	for (guint slot = 0; slot <= OP_SLOT_BASE; slot++) {
		if (state->slots[slot] != other->slots[slot] && state->slots[slot] != NOWHERE) {
			state->slots[slot] = NOWHERE;
			changed = TRUE;
		}
	}
	return changed;
}

gboolean op_state_has_saved_return(const OpState *state)
{
	return state->slots[OPW_SLOT_RETURN] != NOWHERE;
}

gboolean op_state_has_same_frame(const OpState *state, const OpMachine *machine,
                                 const OpState *other)
{
	guint sp = machine->arch->abi.sp;

	return tag_of(state->regs[sp]) == TAG_STACK && state->regs[sp] == other->regs[sp] &&
	       state->thread == other->thread && op_state_has_saved_return(state) &&
	       state->slots[OPW_SLOT_RETURN] == other->slots[OPW_SLOT_RETURN];
}

gboolean op_state_has_frame_record(const OpState *state, const OpMachine *machine)
{
	OpValue pointer = state->regs[machine->arch->abi.frame_regs[0]];

	if (tag_of(pointer) == TAG_ALIGNED)
		return pointer == state->aligned_slots[0];
	return tag_of(pointer) == TAG_STACK && number_of(pointer) == state->slots[0];
}

OpHolds op_state_holds(const OpState *state, guint reg)
{
	if (reg > OP_REG_TEMP)
		return OP_HOLDS_OTHER;
	if (state->regs[reg] == STALE_LINK)
		return OP_HOLDS_STALE_LINK;
	if (state->regs[reg] == RETURN_OR_STALE)
		return OP_HOLDS_EITHER;
	return state->regs[reg] == RETURN_ADDRESS ? OP_HOLDS_RETURN : OP_HOLDS_OTHER;
}

gboolean op_state_keeps_frame_regs(const OpState *state, const OpMachine *machine)
{
	for (guint slot = 0; slot < OPW_SLOT_RETURN; slot++) {
		gboolean is_kept =
			state->regs[machine->arch->abi.frame_regs[slot]] == CALLERS(slot) ||
			state->slots[slot] != NOWHERE;

		for (guint reg = 0; !is_kept && reg < OPW_REGS; reg++)
			is_kept = state->regs[reg] == CALLERS(slot);
		/* Meta's second frame register is a scratch register. */
		if (!is_kept &&
		    !(machine->decoder->call_clobbers >> machine->arch->abi.frame_regs[slot] & 1))
			return FALSE;
	}
	return TRUE;
}
