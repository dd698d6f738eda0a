/* Runs DWARF expressions on symbols in place of registers, as far as a rule can express them. */
#include "libop/unwind/cfi/cfi.h"

#include <dwarf.h>

#define DEPTH 8
#define MAX_SIZE 64

typedef struct {
	OpCfiValue value;
	bool is_pc; /* a constant of which only the bits within a page survive loading */
} Operand;

typedef struct {
	const struct opw_arch *arch;
	Operand stack[DEPTH];
	guint depth;
} Machine;

static Operand constant(guint64 number)
{
	return (Operand){ { .offset = number, .reg = OPW_NO_REG, .index = OPW_NO_REG } };
}

static gboolean is_constant(const Operand *operand)
{
	return operand->value.reg == OPW_NO_REG && operand->value.index == OPW_NO_REG;
}

static gboolean is_bare_register(const OpCfiValue *value)
{
	return value->reg != OPW_NO_REG && value->index == OPW_NO_REG && !value->is_loaded &&
	       !value->offset;
}

static gboolean push(Machine *machine, Operand operand)
{
	if (machine->depth == DEPTH)
		return FALSE;
	machine->stack[machine->depth++] = operand;
	return TRUE;
}

static gboolean push_register(Machine *machine, guint64 reg, gint64 offset)
{
	Operand operand = constant(offset);

	operand.value.reg = reg;
	return reg < machine->arch->reg_count && push(machine, operand);
}

static gboolean fold(guint8 op, Operand *left, const Operand *right)
{
	guint64 a = left->value.offset, b = right->value.offset;

	if (left->is_pc && (op != DW_OP_and || b >= OP_CFI_PC_PERIOD))
		return FALSE;
	switch (op) {
	case DW_OP_and:
		*left = constant(a & b);
		return TRUE;
	case DW_OP_ge:
		*left = constant((gint64)a >= (gint64)b);
		return TRUE;
	case DW_OP_lt:
		*left = constant((gint64)a < (gint64)b);
		return TRUE;
	case DW_OP_shl:
		*left = constant(b < 64 ? a << b : 0);
		return TRUE;
	case DW_OP_mul:
		*left = constant(a * b);
		return TRUE;
	default:
		return FALSE;
	}
}

static gboolean add(OpCfiValue *sum, const OpCfiValue *term)
{
	gint64 *number = sum->is_loaded ? &sum->addend : &sum->offset;

	if (term->is_loaded || term->reg != OPW_NO_REG)
		return FALSE;
	if (term->index != OPW_NO_REG) {
		if (sum->is_loaded || sum->index != OPW_NO_REG)
			return FALSE;
		sum->index = term->index;
	}
	*number = (guint64)*number + term->offset;
	return TRUE;
}

static gboolean combine(Machine *machine, guint8 op)
{
	if (machine->depth < 2)
		return FALSE;

	Operand right = machine->stack[--machine->depth];
	Operand *left = &machine->stack[machine->depth - 1];
	gint64 word = machine->arch->abi.word_size;

	if (right.is_pc)
		return FALSE;
	if (op == DW_OP_plus)
		return add(&left->value, &right.value);
	if (!is_constant(&right))
		return FALSE;
	if (op == DW_OP_minus)
		return add(&left->value, &(OpCfiValue){ -(guint64)right.value.offset, 0, OPW_NO_REG,
		                                        OPW_NO_REG });
	if (is_constant(left))
		return fold(op, left, &right);
	if (op != DW_OP_mul || right.value.offset != word || !is_bare_register(&left->value))
		return FALSE;
	left->value.index = left->value.reg;
	left->value.reg = OPW_NO_REG;
	return TRUE;
}

static gboolean load(Machine *machine)
{
	OpCfiValue *top = machine->depth ? &machine->stack[machine->depth - 1].value : NULL;

	if (!top || top->is_loaded || top->reg == OPW_NO_REG)
		return FALSE;
	top->is_loaded = true;
	return TRUE;
}

static gboolean step(Machine *machine, guint8 op, OpBytes *code)
{
	guint64 reg;

	switch (op) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return push(machine, constant(op - DW_OP_lit0));
	case DW_OP_const1u ... DW_OP_const8s: {
		guint size = 1 << (op - DW_OP_const1u) / 2;

		return push(machine,
		            constant((op - DW_OP_const1u) % 2 ? (guint64)op_bytes_int(code, size)
		                                              : op_bytes_uint(code, size)));
	}
	case DW_OP_constu:
	case DW_OP_consts:
		return push(machine, constant(op_bytes_leb(code, op == DW_OP_consts)));
	case DW_OP_breg0 ... DW_OP_breg31:
		return push_register(machine, op - DW_OP_breg0, op_bytes_sleb(code));
	case DW_OP_bregx:
		reg = op_bytes_uleb(code);
		return push_register(machine, reg, op_bytes_sleb(code));
	case DW_OP_plus_uconst:
		return push(machine, constant(op_bytes_uleb(code))) && combine(machine, DW_OP_plus);
	case DW_OP_deref:
		return load(machine);
	case DW_OP_nop:
		return TRUE;
	default:
		return combine(machine, op);
	}
}

OpCfiOutcome op_cfi_evaluate(const struct opw_arch *arch, OpBytes expression, const guint64 *pc,
                             OpCfiValue *value)
{
	Machine machine = { arch };

	if (op_bytes_left(&expression) > MAX_SIZE)
		return OP_CFI_INEXPRESSIBLE;
	while (op_bytes_left(&expression)) {
		guint8 op = op_bytes_uint(&expression, 1);
		gboolean done;

		/* On x86, whose PLTs need it, the pc has the number after the last register's. */
		if (op == DW_OP_breg0 + arch->reg_count && arch->abi.link == OPW_NO_REG) {
			if (!pc)
				return OP_CFI_NEEDS_PC;

			Operand operand = constant(*pc + op_bytes_sleb(&expression));

			operand.is_pc = true;
			done = push(&machine, operand);
		} else {
			done = step(&machine, op, &expression);
		}
		if (!done)
			return OP_CFI_INEXPRESSIBLE;
	}
	if (expression.overrun || !machine.depth ||
	    machine.stack[machine.depth - 1].value.reg == OPW_NO_REG)
		return OP_CFI_INEXPRESSIBLE;
	*value = machine.stack[machine.depth - 1].value;
	return OP_CFI_EVALUATED;
}
