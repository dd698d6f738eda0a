/* From a state to the rule that expresses it. */
#include "libop/unwind/flow/value.h"

/* The walker knows the stack pointer in every frame, the frame registers in most. */
static guint find_base(const OpState *state, const struct opw_arch *arch)
{
	const guint8 preferred[] = { arch->abi.sp, arch->abi.frame_regs[0],
		                     arch->abi.frame_regs[1] };

	for (guint i = 0; i < G_N_ELEMENTS(preferred) + arch->reg_count; i++) {
		guint reg =
			i < G_N_ELEMENTS(preferred) ? preferred[i] : i - G_N_ELEMENTS(preferred);

		if (tag_of(state->regs[reg]) == TAG_STACK)
			return reg;
	}
	return OPW_NO_REG;
}

static guint find_return_reg(const OpState *state, const struct opw_arch *arch)
{
	if (op_state_holds(state, arch->abi.link) == OP_HOLDS_RETURN)
		return arch->abi.link;
	for (guint reg = 0; reg < arch->reg_count; reg++) {
		if (state->regs[reg] == RETURN_ADDRESS)
			return reg;
	}
	return OPW_NO_REG;
}

static gint64 slot_origin(const OpState *state, const struct opw_rule *rule)
{
	return rule->flags & OPW_FRAME_SLOTS_FROM_REG && !(rule->flags & OPW_BASE_LOADED)
	               ? number_of(state->regs[rule->base_reg])
	               : 0;
}

static gboolean use_slot(const OpState *state, guint slot, struct opw_rule *rule)
{
	gint64 offset = state->slots[slot] - slot_origin(state, rule);

	if (offset != (gint16)offset)
		return FALSE;
	rule->slots[slot] = offset;
	rule->flags |= 1 << slot;
	return TRUE;
}

static gboolean use_anchor(const OpState *state, const struct opw_abi *abi, struct opw_rule *rule)
{
	guint reg = tag_of(state->regs[abi->sp]) == TAG_ALIGNED ? abi->sp : abi->frame_regs[0];
	gint64 offset = number_of(state->anchor_address) - number_of(state->regs[reg]);
	gint64 addend = -number_of(state->anchor);

	if (!state->anchor || tag_of(state->regs[reg]) != TAG_ALIGNED ||
	    (reg == abi->sp && offset < 0) || addend != (gint16)addend)
		return FALSE;
	rule->base_reg = reg;
	rule->base_offset = offset;
	rule->base_addend = addend;
	rule->flags |= OPW_BASE_LOADED;
	return TRUE;
}

/* GCC saves the frame registers after it aligns the stack, at no fixed distance from the base. */
static void use_aligned_slots(const OpState *state, const struct opw_abi *abi,
                              struct opw_rule *rule)
{
	if (!(rule->flags & OPW_BASE_LOADED) || rule->flags & (OPW_SAVES_FRAME0 | OPW_SAVES_FRAME1))
		return;
	for (guint slot = 0; slot < OPW_SLOT_RETURN; slot++) {
		OpValue address = state->aligned_slots[slot];
		gint64 offset = number_of(address) - number_of(state->regs[rule->base_reg]);
		guint32 bit = 1U << abi->frame_regs[slot];

		if (!address || !(rule->clobbers & bit) || offset != (gint16)offset)
			continue;
		rule->slots[slot] = offset;
		rule->flags |= 1 << slot | OPW_FRAME_SLOTS_FROM_REG;
		rule->clobbers &= ~bit;
	}
}

guint32 op_untracked_regs(const struct opw_arch *arch)
{
	const struct opw_abi *abi = &arch->abi;

	return opw_all_regs(arch) &
	       ~(1U << abi->sp % OPW_REGS | 1U << abi->frame_regs[0] % OPW_REGS |
	         1U << abi->frame_regs[1] % OPW_REGS);
}

gboolean op_state_rule(const OpState *state, const OpMachine *machine, struct opw_rule *rule)
{
	const struct opw_arch *arch = machine->arch;
	struct opw_rule frame = { .kind = OPW_RULE_FRAME, .base_reg = find_base(state, arch) };

	*rule = (struct opw_rule){ .kind = OPW_RULE_UNKNOWN };
	if (state->thread == OP_THREAD_ENTRY) {
		rule->kind = OPW_RULE_ENTRY;
		return TRUE;
	}
	/* GCC for arm64 saves registers below the variables, however large those are. */
	if (state->slots[OPW_SLOT_RETURN] < G_MININT16 &&
	    state->slots[OPW_SLOT_RETURN] != NOWHERE && frame.base_reg != OPW_NO_REG &&
	    !state->anchor)
		frame.flags |= OPW_FRAME_SLOTS_FROM_REG;
	if (!use_slot(state, OPW_SLOT_RETURN, &frame))
		frame.other_reg = find_return_reg(state, arch);
	if (!use_anchor(state, &arch->abi, &frame) && frame.base_reg != OPW_NO_REG)
		frame.base_offset = -number_of(state->regs[frame.base_reg]);
	if (state->thread == OP_THREAD_CLONING &&
	    (frame.flags & OPW_SAVES_RETURN || frame.other_reg == arch->abi.link) &&
	    frame.other_reg != OPW_NO_REG) {
		frame.flags |= OPW_ENTRY_IF_ZERO;
		frame.other_reg = machine->decoder->syscalls.result_reg;
	} else if (state->thread != OP_THREAD_CALLED) {
		return FALSE;
	}
	if (frame.base_reg == OPW_NO_REG || frame.other_reg == OPW_NO_REG)
		return FALSE;
	frame.clobbers = op_untracked_regs(arch);
	/* A caller relies on a scratch register only if its callee's summary leaves that alone. */
	if (machine->decoder->summarize)
		frame.clobbers &= ~machine->decoder->call_clobbers;
	/* The register comes first: Clang pushes untouched registers to make room for variables. */
	for (guint slot = 0; slot < OPW_SLOT_RETURN; slot++) {
		guint reg = arch->abi.frame_regs[slot];

		if (state->regs[reg] != CALLERS(slot) && !use_slot(state, slot, &frame))
			frame.clobbers |= 1U << reg;
	}
	use_aligned_slots(state, &arch->abi, &frame);
	*rule = frame;
	return TRUE;
}

gboolean op_state_obeys(const OpState *state, const struct opw_rule *rule)
{
	if (rule->kind != OPW_RULE_FRAME || state->thread != OP_THREAD_CALLED)
		return rule->kind == OPW_RULE_ENTRY && state->thread == OP_THREAD_ENTRY;
	if (rule->flags & OPW_BASE_LOADED
	            ? state->anchor != make(TAG_STACK, -rule->base_addend) ||
	                      state->anchor_address !=
	                              add(state->regs[rule->base_reg], rule->base_offset)
	            : state->regs[rule->base_reg] != make(TAG_STACK, -(gint64)rule->base_offset))
		return FALSE;
	if (rule->flags & OPW_SAVES_RETURN)
		return state->slots[OPW_SLOT_RETURN] ==
		       slot_origin(state, rule) + rule->slots[OPW_SLOT_RETURN];
	return state->regs[rule->other_reg] == RETURN_ADDRESS;
}
