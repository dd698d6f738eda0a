/*
 * The one walker. It takes a single step, so that the hook's bounded loops and the daemon's plain
 * loop can both drive it. Whoever includes this file defines opw_read().
 */
#pragma once

#include "kernel/cursor.h"
#include "kernel/rule.h"

/* Reads a number of 4 or 8 bytes, in the target's byte order, from the walked thread's memory. */
OPW_INLINE bool opw_read(void *memory, u64 address, u32 size, u64 *value);

OPW_INLINE bool opw_get(const struct opw_cursor *cursor, u32 reg, u64 *value)
{
	*value = cursor->regs[reg % OPW_REGS];
	return cursor->known >> (reg % OPW_REGS) & 1;
}

/* A call has overwritten the link register, so no caller has it. */
OPW_INLINE u32 opw_link_bit(const struct opw_abi *abi)
{
	return abi->link == OPW_NO_REG ? 0 : 1U << abi->link % OPW_REGS;
}

OPW_INLINE enum opw_end opw_find_base(const struct opw_abi *abi, const struct opw_cursor *cursor,
                                      const struct opw_rule *rule, void *memory, u64 *base)
{
	u64 index = 0;

	if (!opw_get(cursor, rule->base_reg, base))
		return OPW_END_REGISTER_UNKNOWN;
	if (rule->flags & OPW_BASE_INDEXED && !opw_get(cursor, rule->other_reg, &index))
		return OPW_END_REGISTER_UNKNOWN;
	*base = (*base + rule->base_offset + index * abi->word_size) & abi->address_mask;
	if (rule->flags & OPW_BASE_LOADED) {
		if (!opw_read(memory, *base, abi->word_size, base))
			return OPW_END_STACK_UNREADABLE;
		*base = (*base + rule->base_addend) & abi->address_mask;
	}
	return OPW_WALKING;
}

/* Only a damaged register does, and it would make callers of the context's other registers. */
OPW_INLINE bool opw_leads_into_context(const struct opw_layout *layout,
                                       const struct opw_cursor *cursor, u32 reg, u64 base)
{
	return cursor->regs[reg % OPW_REGS] - base - 1 <
	       layout->regs[reg % OPW_REGS] * layout->slot_size;
}

/* Moves from a signal trampoline to the interrupted code, whose registers are all known. */
OPW_INLINE enum opw_end opw_step_signal(const struct opw_arch *arch, struct opw_cursor *cursor,
                                        const struct opw_rule *rule, void *memory)
{
	const struct opw_layout *layout = &arch->signal;
	u32 size = layout->slot_size;
	u64 base, value;
	enum opw_end end = opw_find_base(&arch->abi, cursor, rule, memory, &base);

	if (end != OPW_WALKING)
		return end;
	if (!opw_read(memory, base + layout->pc * size, size, &value))
		return OPW_END_STACK_UNREADABLE;
	cursor->pc = value & arch->abi.code_mask;
	cursor->is_caller = false;
	cursor->known = 0;
	for (u32 reg = 0; reg < OPW_REGS && reg < arch->reg_count; reg++) {
		if (layout->regs[reg] != OPW_NO_REG &&
		    opw_read(memory, base + layout->regs[reg] * size, size, &value))
			opw_cursor_set(cursor, reg, value & arch->abi.address_mask);
	}
	cursor->known &= ~rule->clobbers;
	if (opw_leads_into_context(layout, cursor, arch->abi.frame_regs[0], base))
		cursor->known &= ~(1U << arch->abi.frame_regs[0] % OPW_REGS);
	if (opw_leads_into_context(layout, cursor, arch->abi.sp, base))
		return OPW_END_BAD_FRAME;
	return OPW_WALKING;
}

/* A frame register that cannot be read matters only if a caller turns out to need it. */
OPW_INLINE void opw_restore(const struct opw_abi *abi, struct opw_cursor *cursor,
                            const struct opw_rule *rule, void *memory, u64 origin,
                            enum opw_slot slot)
{
	u32 reg = abi->frame_regs[slot] % OPW_REGS;
	u64 value;

	if (!(rule->flags & 1 << slot))
		return;
	if (opw_read(memory, origin + rule->slots[slot], abi->word_size, &value))
		opw_cursor_set(cursor, reg, value);
	else
		cursor->known &= ~(1U << reg);
}

OPW_INLINE bool opw_is_beyond(const struct opw_abi *abi, u64 address, u64 sp)
{
	return abi->grows_up ? address > sp : address < sp;
}

/* Moves to the caller by an OPW_RULE_FRAME. The cursor changes only on OPW_WALKING. */
OPW_INLINE enum opw_end opw_step_frame(const struct opw_abi *abi, struct opw_cursor *cursor,
                                       const struct opw_rule *rule, void *memory)
{
	u64 base, origin, pc, sp = cursor->regs[abi->sp % OPW_REGS];
	enum opw_end end = opw_find_base(abi, cursor, rule, memory, &base);

	if (end != OPW_WALKING)
		return end;
	if (rule->flags & OPW_ENTRY_IF_ZERO && opw_get(cursor, rule->other_reg, &pc) && !pc)
		return OPW_END_ENTRY;
	/* Within a stack, every step moves outward or uses up a register, so it cannot loop. */
	if (opw_is_beyond(abi, base, sp) && !(rule->flags & OPW_SWITCHES_STACK))
		return OPW_END_BAD_FRAME;
	/* A damaged frame pointer that leads back into a callee could skip true callers. */
	origin = cursor->regs[rule->base_reg % OPW_REGS];
	if (opw_is_beyond(abi, origin, sp) && cursor->is_caller &&
	    !(rule->flags & OPW_SWITCHES_STACK))
		return OPW_END_BAD_FRAME;
	if (!(rule->flags & OPW_FRAME_SLOTS_FROM_REG))
		origin = base;
	if (rule->flags & OPW_SAVES_RETURN) {
		u64 from = rule->flags & (OPW_BASE_LOADED | OPW_BASE_INDEXED) ? base : origin;

		if (base == sp)
			return OPW_END_BAD_FRAME;
		if (!opw_read(memory, from + rule->slots[OPW_SLOT_RETURN], abi->word_size, &pc))
			return OPW_END_STACK_UNREADABLE;
	} else if (!opw_get(cursor, rule->flags & OPW_ENTRY_IF_ZERO ? abi->link : rule->other_reg,
	                    &pc)) {
		return OPW_END_REGISTER_UNKNOWN;
	}
	pc &= abi->code_mask;
	if (pc < abi->call_back)
		return OPW_END_BAD_FRAME;

	cursor->pc = pc - abi->call_back;
	cursor->is_caller = true;
	opw_cursor_set(cursor, abi->sp, base);
	cursor->known &= ~(rule->clobbers | opw_link_bit(abi));
	if (!(rule->flags & OPW_SAVES_RETURN))
		cursor->known &= ~(1U << rule->other_reg % OPW_REGS);
	opw_restore(abi, cursor, rule, memory, origin, OPW_SLOT_FRAME1);
	opw_restore(abi, cursor, rule, memory, origin, OPW_SLOT_FRAME0);
	return OPW_WALKING;
}

/*
 * Where the cursor's rule is looked up. For a caller that is the byte before the return address,
 * because a delay slot can change the frame between the call and the callee.
 */
OPW_INLINE u64 opw_rule_pc(const struct opw_abi *abi, const struct opw_cursor *cursor)
{
	return cursor->pc + (u64)cursor->is_caller * (abi->call_back - 1);
}

/* The pc that stands for the cursor's frame. No call leads to a signal trampoline. */
OPW_INLINE u64 opw_frame_pc(const struct opw_abi *abi, const struct opw_cursor *cursor,
                            const struct opw_rule *rule)
{
	return cursor->pc +
	       (cursor->is_caller && rule->kind == OPW_RULE_SIGNAL ? abi->call_back : 0);
}

/* How a walk ends at a rule that is neither a frame nor a signal. */
OPW_INLINE enum opw_end opw_end_at(const struct opw_rule *rule)
{
	if (rule->kind == OPW_RULE_ENTRY)
		return OPW_END_ENTRY;
	return rule->kind == OPW_RULE_UNSUPPORTED ? OPW_END_UNSUPPORTED : OPW_END_NO_RULE;
}
