/* What an instruction does to a state. */
#include "libop/unwind/flow/value.h"

static OpValue saved_value(guint slot)
{
	return slot == OP_SLOT_BASE ? make(TAG_STACK, 0) : CALLERS(slot);
}

static OpValue load(const OpState *state, const OpMachine *machine, OpValue address, guint reg)
{
	/* A copy of the base that goes anywhere else is a variable, which a callee can change. */
	guint slots = reg == machine->arch->abi.sp ? OP_SLOT_BASE + 1 : OP_SLOT_BASE;

	if (address == state->anchor_address && state->anchor)
		return state->anchor;
	for (guint slot = 0; slot < OPW_SLOT_RETURN && tag_of(address) == TAG_ALIGNED; slot++) {
		if (state->aligned_slots[slot] == address)
			return CALLERS(slot);
	}
	for (guint slot = 0; slot < slots && tag_of(address) == TAG_STACK; slot++) {
		if (state->slots[slot] == number_of(address))
			return saved_value(slot);
	}
	return OP_VALUE_UNKNOWN;
}

static gboolean is_in_callers_frame(const OpMachine *machine, gint64 offset)
{
	return machine->arch->abi.grows_up ? offset < 0 : offset >= 0;
}

/* Code that aligns its stack without a frame pointer keeps the way back in the new frame. */
static void store_aligned(OpState *state, OpValue address, OpValue value)
{
	if (address == state->anchor_address)
		state->anchor = OP_VALUE_UNKNOWN;
	if (!state->anchor && tag_of(value) == TAG_STACK &&
	    (value == state->unaligned || !number_of(value))) {
		state->anchor = value;
		state->anchor_address = address;
	}
	for (guint slot = 0; slot < OPW_SLOT_RETURN; slot++) {
		OpValue *saved = &state->aligned_slots[slot];

		if (value == CALLERS(slot) && !*saved)
			*saved = address;
		else if (value != CALLERS(slot) && *saved == address)
			*saved = OP_VALUE_UNKNOWN;
	}
}

/* Forgets the slots that the stack pointer has passed, and all once the aligned frame is gone. */
static void drop_aligned_slots(OpState *state, OpValue sp)
{
	for (guint slot = 0; slot < OPW_SLOT_RETURN; slot++) {
		if (tag_of(sp) == TAG_STACK ||
		    (tag_of(sp) == TAG_ALIGNED && state->aligned_slots[slot] < sp))
			state->aligned_slots[slot] = OP_VALUE_UNKNOWN;
	}
}

static void align_stack(OpState *state, guint sp, OpValue before)
{
	for (guint reg = 0; reg < OP_REG_TEMP; reg++) {
		if (tag_of(state->regs[reg]) == TAG_ALIGNED)
			state->regs[reg] = OP_VALUE_UNKNOWN;
	}
	state->regs[sp] = make(TAG_ALIGNED, 0);
	drop_aligned_slots(state, before);
	state->unaligned = before;
	state->anchor = OP_VALUE_UNKNOWN;
}

/* A store through any other pointer is taken not to hit a saved register. */
static OpApplied store(OpState *state, const OpMachine *machine, OpValue address, OpValue value)
{
	OpApplied applied = OP_APPLIED_QUIETLY;
	gint32 offset = number_of(address);

	if (tag_of(address) == TAG_ALIGNED) {
		store_aligned(state, address, value);
		applied = OP_APPLIED;
	}
	for (guint slot = 0; slot <= OP_SLOT_BASE && tag_of(address) == TAG_STACK; slot++) {
		if (value != saved_value(slot) && state->slots[slot] == offset) {
			state->slots[slot] = NOWHERE;
			applied = MAX(applied, OP_APPLIED);
		} else if (value == saved_value(slot) && state->slots[slot] == NOWHERE &&
		           !is_in_callers_frame(machine, offset)) {
			state->slots[slot] = offset;
			applied = slot == OPW_SLOT_RETURN ? OP_APPLIED_SAVE
			                                  : MAX(applied, OP_APPLIED);
		}
	}
	return value == STALE_LINK ? OP_APPLIED_STALE_SAVE : applied;
}

static OpValue compute(const OpState *state, const OpMachine *machine, const OpEffect *effect)
{
	OpValue source = effect->source <= OP_REG_TEMP ? state->regs[effect->source] : 0;
	OpValue other = (guint32)effect->value <= OP_REG_TEMP ? state->regs[effect->value] : 0;
	gint64 number = number_of(source);

	switch (effect->kind) {
	case OP_EFFECT_SET:
		return make(TAG_CONSTANT, effect->value);
	case OP_EFFECT_ADD:
		return add(source, effect->value);
	case OP_EFFECT_LOAD:
		return load(state, machine, add(source, effect->value), effect->reg);
	case OP_EFFECT_ADD_REG:
		if (tag_of(other) == TAG_CONSTANT)
			return add(source, number_of(other));
		return tag_of(source) == TAG_CONSTANT ? add(other, number) : OP_VALUE_UNKNOWN;
	case OP_EFFECT_SUB_REG:
		return tag_of(other) == TAG_CONSTANT ? add(source, -number_of(other))
		                                     : OP_VALUE_UNKNOWN;
	default:
		break;
	}
	if (tag_of(source) != TAG_CONSTANT)
		return OP_VALUE_UNKNOWN;
	if (effect->kind == OP_EFFECT_OR)
		return make(TAG_CONSTANT, number | effect->value);
	if (effect->kind == OP_EFFECT_SET_HIGH)
		return make(TAG_CONSTANT,
		            (number & 0xffff) + (gint64)(gint16)effect->value * 65536);
	return (guint32)effect->value < 32 ? make(TAG_CONSTANT, number * (1LL << effect->value))
	                                   : OP_VALUE_UNKNOWN;
}

static void forget_regs(OpState *state, guint32 mask)
{
	for (; mask; mask &= mask - 1)
		state->regs[__builtin_ctz(mask)] = OP_VALUE_UNKNOWN;
}

/* Whether a rule may depend on `reg` having this value. */
static inline gboolean matters(const OpState *state, const struct opw_abi *abi, guint reg,
                               OpValue value)
{
	if (value == OP_VALUE_UNKNOWN || tag_of(value) == TAG_CONSTANT)
		return FALSE;
	return value == RETURN_ADDRESS || reg == abi->sp || reg == abi->frame_regs[0] ||
	       reg == abi->frame_regs[1] || tag_of(state->regs[abi->sp]) != TAG_STACK ||
	       (tag_of(value) == TAG_NAMED && value != STALE_LINK);
}

void op_state_forget_incidentals(OpState *state, const OpMachine *machine)
{
	for (guint reg = 0, count = machine->arch->reg_count; reg < count; reg++) {
		if (!matters(state, &machine->arch->abi, reg, state->regs[reg]))
			state->regs[reg] = OP_VALUE_UNKNOWN;
	}
}

static inline OpApplied assign(OpState *state, const struct opw_abi *abi, guint reg, OpValue value)
{
	OpValue old = state->regs[reg];

	state->regs[reg] = value;
	return old != value && (matters(state, abi, reg, old) || matters(state, abi, reg, value))
	               ? OP_APPLIED
	               : OP_APPLIED_QUIETLY;
}

static OpApplied apply_effects(OpState *state, const OpMachine *machine, const OpInsn *insn)
{
	const struct opw_abi *abi = &machine->arch->abi;
	OpApplied applied = OP_APPLIED_QUIETLY, one;

	state->regs[OP_REG_TEMP] = OP_VALUE_UNKNOWN;
	for (const OpEffect *effect = insn->effects; effect < insn->effects + insn->effect_count;
	     effect++) {
		if (effect->kind == OP_EFFECT_STORE && effect->source <= OP_REG_TEMP)
			one = store(state, machine, add(state->regs[effect->source], effect->value),
			            effect->reg <= OP_REG_TEMP ? state->regs[effect->reg] : 0);
		else if (effect->kind != OP_EFFECT_STORE && effect->reg <= OP_REG_TEMP)
			one = assign(state, abi, effect->reg, compute(state, machine, effect));
		else
			continue;
		applied = MAX(applied, one);
	}
	for (guint32 left = insn->clobbers; left; left &= left - 1) {
		one = assign(state, abi, __builtin_ctz(left), OP_VALUE_UNKNOWN);
		applied = MAX(applied, one);
	}
	return applied;
}

OpApplied op_state_apply(OpState *state, const OpMachine *machine, const OpInsn *insn)
{
	gboolean grows_up = machine->arch->abi.grows_up;
	guint sp = machine->arch->abi.sp;
	OpValue sp_before = state->regs[sp];
	OpApplied applied = apply_effects(state, machine, insn);
	gint32 depth;

	if (applied == OP_APPLIED_QUIETLY)
		return applied;
	if (insn->clobbers >> sp & 1 && tag_of(sp_before) == TAG_STACK && !grows_up)
		align_stack(state, sp, sp_before);
	else if (tag_of(state->regs[sp]) == TAG_STACK)
		state->anchor = state->unaligned = OP_VALUE_UNKNOWN;
	drop_aligned_slots(state, state->regs[sp]);
	if (!insn->effect_count || !op_state_depth(state, machine, &depth))
		return applied;
	/* What lies beyond the stack pointer is in no snapshot, and a signal overwrites it. */
	for (guint slot = 0; slot <= OP_SLOT_BASE; slot++) {
		if (grows_up ? state->slots[slot] >= depth : state->slots[slot] < depth)
			state->slots[slot] = NOWHERE;
	}
	if (applied == OP_APPLIED_SAVE && state->slots[OPW_SLOT_RETURN] == NOWHERE)
		applied = OP_APPLIED;
	return (grows_up ? depth < 0 : depth > 0) ? OP_APPLIED_OVERRUN : applied;
}

void op_state_call(OpState *state, const OpMachine *machine, guint32 clobbers)
{
	const struct opw_abi *abi = &machine->arch->abi;
	/* Short of registers, GCC for i386 takes the stack pointer back from any at hand. */
	gboolean keeps_copies =
		tag_of(state->regs[abi->sp]) == TAG_ALIGNED || machine->arch->reg_count <= 8;

	if (state->thread == OP_THREAD_CLONING)
		state->thread = OP_THREAD_UNSURE;
	forget_regs(state, clobbers & ~(1U << abi->sp));
	/* No frame depends on these, and each change to them would be carried far at a cost. */
	state->regs[OP_REG_TEMP] = OP_VALUE_UNKNOWN;
	for (guint32 left = opw_all_regs(machine->arch) & ~clobbers; left; left &= left - 1) {
		guint reg = __builtin_ctz(left), tag = tag_of(state->regs[reg]);

		if (tag == TAG_CONSTANT || (tag == TAG_STACK && !keeps_copies && reg != abi->sp &&
		                            reg != abi->frame_regs[0] && reg != abi->frame_regs[1]))
			state->regs[reg] = OP_VALUE_UNKNOWN;
	}
	if (abi->link != OPW_NO_REG)
		state->regs[abi->link] = STALE_LINK;
}

gboolean op_state_syscall(OpState *state, const OpMachine *machine)
{
	const OpSyscalls *calls = &machine->decoder->syscalls;
	OpValue value = state->regs[calls->number_reg];
	gint64 number = number_of(value);

	if (tag_of(value) != TAG_CONSTANT || !number)
		return TRUE;
	/* With no new stack, as in fork(), the child has the same callers as its parent. */
	if (number == calls->clone3 ||
	    (number == calls->clone && state->regs[calls->stack_reg] != make(TAG_CONSTANT, 0)))
		state->thread = OP_THREAD_CLONING;
	return number != calls->exit;
}
