/* From a row of CFI to the walker's rule. */
#include "libop/unwind/cfi/cfi.h"

static gboolean is_plain(const OpCfiValue *value)
{
	return !value->is_loaded && value->index == OPW_NO_REG;
}

static gboolean is_below_stack_pointer(const struct opw_abi *abi, const OpCfiRow *row,
                                       const OpCfiColumn *column)
{
	return row->cfa.reg == abi->sp && is_plain(&row->cfa) &&
	       row->cfa.offset < -(gint64)column->offset;
}

void op_cfi_observe(const struct opw_arch *arch, OpCfiRow *row)
{
	const struct opw_abi *abi = &arch->abi;

	for (guint slot = OPW_SLOT_FRAME0; slot <= OPW_SLOT_FRAME1; slot++) {
		const OpCfiColumn *column = &row->columns[abi->frame_regs[slot]];

		if (column->place != OP_CFI_AT_CFA)
			continue;
		if (!is_below_stack_pointer(abi, row, column))
			row->were_live |= 1U << abi->frame_regs[slot];
		/* longjmp and setcontext describe their buffers as if they were frames. */
		if (column->offset >= 0 && !abi->grows_up && row->cfa.reg != abi->sp &&
		    row->cfa.reg != OPW_NO_REG)
			row->off_stack |= 1U << row->cfa.reg;
	}
}

/* Gives a saved register's address as a register and an offset. */
static gboolean locate(const OpCfiRow *row, guint column, guint8 *reg, gint64 *offset)
{
	const OpCfiColumn *saved = &row->columns[column];

	*reg = saved->reg;
	*offset = saved->offset;
	if (saved->place != OP_CFI_AT_CFA)
		return saved->place == OP_CFI_AT_REG;
	*reg = row->cfa.reg;
	*offset += row->cfa.offset;
	return is_plain(&row->cfa);
}

static gboolean lies_at(const OpCfiRow *row, guint column, guint8 reg, gint64 offset)
{
	guint8 found_reg;
	gint64 found_offset;

	return locate(row, column, &found_reg, &found_offset) && found_reg == reg &&
	       found_offset == offset;
}

/* Recognizes a signal context, as a trampoline or setcontext describes it, by its layout. */
static gboolean context_rule(const struct opw_arch *arch, const OpCie *cie, const OpCfiRow *row,
                             struct opw_rule *rule)
{
	const struct opw_layout *layout = &arch->signal;
	guint sp = arch->abi.sp;
	guint32 clobbers = 0;
	guint8 reg;
	gint64 base;

	if (!layout->slot_size || !locate(row, cie->return_column, &reg, &base))
		return FALSE;
	base -= layout->pc * layout->slot_size;
	for (guint i = 0; i < arch->reg_count; i++) {
		if (!lies_at(row, i, reg, base + layout->regs[i] * layout->slot_size))
			clobbers |= 1U << i;
	}
	/* A trampoline gives the interrupted stack pointer as its CFA. */
	if (row->cfa.is_loaded && row->cfa.reg == reg && !row->cfa.addend &&
	    row->cfa.offset == base + layout->regs[sp] * layout->slot_size)
		clobbers &= ~(1U << sp);
	if (clobbers & 1U << sp || base != (gint32)base)
		return FALSE;
	*rule = (struct opw_rule){
		.kind = OPW_RULE_SIGNAL, .base_reg = reg, .base_offset = base, .clobbers = clobbers
	};
	return TRUE;
}

static gboolean set_slot(struct opw_rule *rule, enum opw_slot slot, gint64 offset)
{
	if (offset != (gint16)offset)
		return FALSE;
	rule->slots[slot] = offset;
	rule->flags |= 1 << slot;
	return TRUE;
}

/* Gives a saved register's offset from the CFA. */
static gboolean offset_from_cfa(const OpCfiRow *row, const OpCfiColumn *column, gint64 *offset)
{
	*offset = column->offset;
	if (column->place != OP_CFI_AT_REG)
		return column->place == OP_CFI_AT_CFA;
	*offset -= row->cfa.offset;
	return column->reg == row->cfa.reg && is_plain(&row->cfa);
}

static gboolean set_return(const struct opw_arch *arch, const OpCie *cie, const OpCfiRow *row,
                           struct opw_rule *rule)
{
	const OpCfiColumn *column = &row->columns[cie->return_column];
	gint64 offset;

	if (offset_from_cfa(row, column, &offset))
		return (offset < 0 || arch->abi.grows_up) &&
		       set_slot(rule, OPW_SLOT_RETURN, offset);
	if (rule->flags & OPW_BASE_INDEXED)
		return FALSE;
	if (column->place == OP_CFI_SAME) {
		rule->other_reg = cie->return_column;
		return cie->return_column < arch->reg_count;
	}
	rule->other_reg = column->reg;
	return column->place == OP_CFI_IN_REG && !column->offset;
}

static void set_frame_slots(const struct opw_abi *abi, const OpCfiRow *row, struct opw_rule *rule)
{
	for (guint slot = OPW_SLOT_FRAME0; slot <= OPW_SLOT_FRAME1; slot++) {
		guint32 bit = 1U << abi->frame_regs[slot];
		const OpCfiColumn *column = &row->columns[abi->frame_regs[slot]];
		gboolean from_reg = rule->flags & OPW_FRAME_SLOTS_FROM_REG;
		gint64 offset;

		if (!(row->changed & bit))
			continue;
		if (offset_from_cfa(row, column, &offset)) {
			/* x86 CFI omits that a pop restores; snapshots begin above it. */
			if ((abi->link == OPW_NO_REG && row->were_live & bit &&
			     is_below_stack_pointer(abi, row, column)) ||
			    (!from_reg && set_slot(rule, slot, offset)))
				rule->clobbers &= ~bit;
		} else if (column->place == OP_CFI_AT_REG && column->reg == rule->base_reg &&
		           (from_reg || !(rule->flags & OPW_SAVES_FRAME0)) &&
		           set_slot(rule, slot, column->offset)) {
			rule->flags |= OPW_FRAME_SLOTS_FROM_REG;
			rule->clobbers &= ~bit;
		}
	}
}

static gboolean frame_rule(const struct opw_arch *arch, const OpCie *cie, const OpCfiRow *row,
                           struct opw_rule *rule)
{
	const struct opw_abi *abi = &arch->abi;
	const OpCfiColumn *sp = &row->columns[abi->sp];
	OpCfiValue base = row->cfa;

	/*
	 * longjmp describes the frame that it will jump to, which is not its caller. An APCS frame
	 * saves a stack pointer too, but one that equals its CFA.
	 */
	if (sp->place == OP_CFI_IN_REG || (sp->place == OP_CFI_FROM_CFA && sp->offset) ||
	    row->off_stack & 1U << base.reg)
		return FALSE;
	if (base.addend != (gint16)base.addend ||
	    (base.reg == abi->sp && is_plain(&base) && base.offset < 0 && !abi->grows_up))
		return FALSE;

	*rule = (struct opw_rule){ .kind = OPW_RULE_FRAME,
		                   .base_reg = base.reg,
		                   .base_offset = base.offset,
		                   .base_addend = base.addend,
		                   .flags = base.is_loaded ? OPW_BASE_LOADED : 0 };
	if (base.index != OPW_NO_REG) {
		rule->flags |= OPW_BASE_INDEXED;
		rule->other_reg = base.index;
	}
	rule->clobbers = row->changed & opw_all_regs(arch) & ~(1U << abi->sp);
	set_frame_slots(abi, row, rule);
	return set_return(arch, cie, row, rule);
}

gboolean op_cfi_rule(const struct opw_arch *arch, const OpCie *cie, const OpCfiRow *row,
                     struct opw_rule *rule)
{
	gboolean has_cfa = row->cfa.reg != OPW_NO_REG && row->cfa.offset == (gint32)row->cfa.offset;

	if (row->columns[cie->return_column].place == OP_CFI_UNDEFINED && !cie->is_signal) {
		*rule = (struct opw_rule){ .kind = OPW_RULE_ENTRY };
		return TRUE;
	}
	if (has_cfa && (cie->is_signal || row->changed & 1U << arch->abi.sp) &&
	    context_rule(arch, cie, row, rule))
		return TRUE;
	if (cie->is_signal)
		return FALSE;
	if (has_cfa && frame_rule(arch, cie, row, rule))
		return TRUE;
	/* On x86, such rows are mostly mistakes in hand-written CFI, and the code can tell. */
	*rule = (struct opw_rule){ .kind = OPW_RULE_UNSUPPORTED };
	return arch->abi.link != OPW_NO_REG;
}
