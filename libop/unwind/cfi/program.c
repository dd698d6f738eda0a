/* The interpreter of call frame instructions. libdw's starts over for each row that it gives. */
#include "libop/unwind/cfi/cfi.h"

#include <dwarf.h>

#define MAX_REMEMBERED 8

typedef struct {
	const struct opw_arch *arch;
	const OpCie *cie;
	OpBytes code;
	OpCfiRow row;
	guint remembered_count;
	OpCfiRow remembered[MAX_REMEMBERED];
} Program;

static guint column_of(const Program *program, guint64 reg)
{
	if (reg < OPW_REGS)
		return reg;
	return reg == program->cie->return_register ? OP_CFI_FAR_RETURN : OP_CFI_IGNORED;
}

static void set_column(Program *program, guint64 reg, OpCfiPlace place, gint64 offset,
                       guint64 other)
{
	guint column = column_of(program, reg);
	guint32 bit = column < OPW_REGS ? 1U << column : 0;
	OpCfiRow *row = &program->row;

	if (offset != (gint32)offset || other >= program->arch->reg_count)
		place = OP_CFI_LOST;
	if (place == OP_CFI_IN_REG && other == reg && !offset)
		place = OP_CFI_SAME;
	row->columns[column] = (OpCfiColumn){ offset, place, other };
	row->changed = place == OP_CFI_SAME ? row->changed & ~bit : row->changed | bit;
	row->were_live &= ~bit;
}

static void restore_column(Program *program, guint64 reg)
{
	OpCfiColumn initial = program->cie->initial.columns[column_of(program, reg)];

	set_column(program, reg, initial.place, initial.offset, initial.reg);
}

static gint64 read_factored(Program *program, gboolean is_signed)
{
	return op_bytes_leb(&program->code, is_signed) * program->cie->data_factor;
}

static OpBytes read_block(Program *program)
{
	return op_bytes_slice(&program->code, op_bytes_uleb(&program->code));
}

static void set_column_by_expression(Program *program, guint64 reg, gboolean is_value)
{
	OpCfiValue value;

	if (op_cfi_evaluate(program->arch, read_block(program), NULL, &value) != OP_CFI_EVALUATED ||
	    value.index != OPW_NO_REG || (value.is_loaded && (!is_value || value.addend)))
		set_column(program, reg, OP_CFI_LOST, 0, 0);
	else
		set_column(program, reg,
		           is_value && !value.is_loaded ? OP_CFI_IN_REG : OP_CFI_AT_REG,
		           value.offset, value.reg);
}

static void set_cfa(Program *program, guint64 reg, gint64 offset)
{
	program->row.cfa = (OpCfiValue){ .offset = offset,
		                         .reg = reg < program->arch->reg_count ? reg : OPW_NO_REG,
		                         .index = OPW_NO_REG };
	program->row.cfa_by_pc.at = program->row.cfa_by_pc.end;
	program->row.is_expression = false;
}

/* After an expression, hand-written code relies on the offset from before it, as libgcc does. */
static void set_cfa_register(Program *program, guint64 reg)
{
	set_cfa(program, reg, program->row.plain_offset);
}

static void set_cfa_offset(Program *program, gint64 offset)
{
	program->row.plain_offset = offset;
	if (!program->row.is_expression)
		program->row.cfa.offset = offset;
}

static void set_cfa_by_expression(Program *program)
{
	OpBytes expression = read_block(program);

	set_cfa(program, OPW_NO_REG, 0);
	program->row.is_expression = true;
	if (op_cfi_evaluate(program->arch, expression, NULL, &program->row.cfa) == OP_CFI_NEEDS_PC)
		program->row.cfa_by_pc = expression;
}

static gboolean run_on_register(Program *program, guint8 op)
{
	guint64 reg = op_bytes_uleb(&program->code);

	switch (op) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		set_column(program, reg, OP_CFI_AT_CFA,
		           read_factored(program, op == DW_CFA_offset_extended_sf), 0);
		return TRUE;
	case DW_CFA_GNU_negative_offset_extended:
		set_column(program, reg, OP_CFI_AT_CFA, -(guint64)read_factored(program, FALSE), 0);
		return TRUE;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		set_column(program, reg, OP_CFI_FROM_CFA,
		           read_factored(program, op == DW_CFA_val_offset_sf), 0);
		return TRUE;
	case DW_CFA_restore_extended:
		restore_column(program, reg);
		return TRUE;
	case DW_CFA_undefined:
	case DW_CFA_same_value:
		set_column(program, reg, op == DW_CFA_undefined ? OP_CFI_UNDEFINED : OP_CFI_SAME, 0,
		           0);
		return TRUE;
	case DW_CFA_register:
		set_column(program, reg, OP_CFI_IN_REG, 0, op_bytes_uleb(&program->code));
		return TRUE;
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		set_column_by_expression(program, reg, op == DW_CFA_val_expression);
		return TRUE;
	case DW_CFA_def_cfa:
		program->row.plain_offset = op_bytes_uleb(&program->code);
		set_cfa_register(program, reg);
		return TRUE;
	case DW_CFA_def_cfa_sf:
		program->row.plain_offset = read_factored(program, TRUE);
		set_cfa_register(program, reg);
		return TRUE;
	case DW_CFA_def_cfa_register:
		set_cfa_register(program, reg);
		return TRUE;
	default:
		return FALSE;
	}
}

/* Runs one instruction that leaves the location as it is. */
static gboolean run(Program *program, guint8 op)
{
	switch (op) {
	case DW_CFA_offset ... DW_CFA_offset + 63:
		set_column(program, op & 63, OP_CFI_AT_CFA, read_factored(program, FALSE), 0);
		return TRUE;
	case DW_CFA_restore ... DW_CFA_restore + 63:
		restore_column(program, op & 63);
		return TRUE;
	case DW_CFA_def_cfa_offset:
		set_cfa_offset(program, op_bytes_uleb(&program->code));
		return TRUE;
	case DW_CFA_def_cfa_offset_sf:
		set_cfa_offset(program, read_factored(program, TRUE));
		return TRUE;
	case DW_CFA_def_cfa_expression:
		set_cfa_by_expression(program);
		return TRUE;
	case DW_CFA_remember_state:
		if (program->remembered_count == MAX_REMEMBERED)
			return FALSE;
		program->remembered[program->remembered_count++] = program->row;
		return TRUE;
	case DW_CFA_restore_state:
		if (!program->remembered_count)
			return FALSE;
		program->row = program->remembered[--program->remembered_count];
		return TRUE;
	case DW_CFA_GNU_args_size:
		op_bytes_uleb(&program->code);
		return TRUE;
	case DW_CFA_nop:
	case DW_CFA_AARCH64_negate_ra_state: /* the walker strips every return address */
		return TRUE;
	default:
		return run_on_register(program, op);
	}
}

/* Runs up to the next advance, and gives its distance. The last row has no end. */
static gboolean run_row(Program *program, guint64 *distance)
{
	OpBytes *code = &program->code;

	while (code->at < code->end) {
		guint8 op = *code->at++;

		if (op >> 6 == DW_CFA_advance_loc >> 6) {
			*distance = (op & 63) * program->cie->code_factor;
			return TRUE;
		}
		if (op >= DW_CFA_advance_loc1 && op <= DW_CFA_advance_loc4) {
			*distance = op_bytes_uint(code, 1 << (op - DW_CFA_advance_loc1)) *
			            program->cie->code_factor;
			return !code->overrun;
		}
		if (!run(program, op))
			return FALSE;
	}
	*distance = G_MAXUINT64;
	return !code->overrun;
}

gboolean op_cfi_run_cie(const struct opw_arch *arch, OpBytes instructions, OpCie *cie)
{
	Program program = { arch, cie, instructions };
	guint64 distance;

	set_cfa(&program, OPW_NO_REG, 0);
	if (!run_row(&program, &distance) || distance != G_MAXUINT64 ||
	    op_bytes_left(&program.row.cfa_by_pc))
		return FALSE;
	cie->initial = program.row;
	return TRUE;
}

/* The rules of a PLT repeat with each entry, so only the first is worked out. */
static void add_rows_by_pc(Program *program, guint64 start, guint64 end, GArray *spans)
{
	g_autoptr(GArray) first = g_array_new(FALSE, FALSE, sizeof(OpSpan));
	OpCfiRow *row = &program->row;
	struct opw_rule rule;

	for (guint64 pc = start; pc < end && pc - start < OP_CFI_PC_PERIOD; pc++) {
		row->cfa.reg = OPW_NO_REG;
		op_cfi_evaluate(program->arch, row->cfa_by_pc, &pc, &row->cfa);
		if (op_cfi_rule(program->arch, program->cie, row, &rule))
			op_spans_add(first, pc, pc + 1, &rule);
	}
	for (guint64 shift = 0; shift < end - start; shift += OP_CFI_PC_PERIOD) {
		for (guint i = 0; i < first->len; i++) {
			const OpSpan *span = &g_array_index(first, OpSpan, i);

			op_spans_add(spans, span->start + shift, MIN(span->end + shift, end),
			             &span->rule);
		}
	}
}

static void add_row(Program *program, guint64 start, guint64 end, GArray *spans)
{
	OpCfiRow *row = &program->row;
	struct opw_rule rule;

	if (!op_bytes_left(&row->cfa_by_pc)) {
		if (op_cfi_rule(program->arch, program->cie, row, &rule))
			op_spans_add(spans, start, end, &rule);
		return;
	}
	add_rows_by_pc(program, start, end, spans);
}

void op_cfi_run_fde(const struct opw_arch *arch, const OpFde *fde, guint64 start, guint64 end,
                    GArray *spans)
{
	Program program; /* the remembered rows are too many to clear for each function */
	guint64 distance;

	program.arch = arch;
	program.cie = fde->cie;
	program.code = fde->instructions;
	program.row = fde->cie->initial;
	program.remembered_count = 0;
	end = MIN(end, fde->end);
	for (guint64 pc = fde->start; pc < end && run_row(&program, &distance); pc += distance) {
		distance = MIN(distance, end - pc);
		op_cfi_observe(arch, &program.row);
		if (distance && pc + distance > start)
			add_row(&program, MAX(pc, start), pc + distance, spans);
	}
}
