#include "libop/unwind/metag/metag.h"

#define NOP 0xa0fffffe
#define PC OP_REG_TEMP /* a write to the pc goes here, and becomes a jump */
#define FIRST_ADDRESS_REG 16

typedef enum {
	UNIT_D0 = 1,
	UNIT_D1,
	UNIT_A0,
	UNIT_A1,
	UNIT_PC,
} Unit;

static guint32 bits(guint32 word, guint high, guint low)
{
	return word << (31 - high) >> (31 - high + low);
}

static gint32 signed_bits(guint32 word, guint high, guint low)
{
	return op_sign_extend(word >> low, high - low + 1);
}

/* Where a unit has two bits, 0 stands for A1. */
static Unit short_unit(guint32 word, guint low)
{
	return bits(word, low + 1, low) ?: UNIT_A1;
}

/* Returns OPW_NO_REG for the registers that no frame depends on: global, control, FPU. */
static guint reg_of(Unit unit, guint number)
{
	if ((unit == UNIT_D0 || unit == UNIT_D1) && number < 8)
		return 2 * number + unit - UNIT_D0;
	if ((unit == UNIT_A0 || unit == UNIT_A1) && number < 2)
		return FIRST_ADDRESS_REG + 2 * number + unit - UNIT_A0;
	return unit == UNIT_PC && number == 0 ? PC : OPW_NO_REG;
}

/* The register of the same number in the twin unit, which holds a pair's second word. */
static guint twin_of(guint reg)
{
	return reg < PC ? reg ^ 1 : OPW_NO_REG;
}

static void clobber(OpInsn *insn, guint reg)
{
	if (reg == PC)
		insn->flow = OP_FLOW_INDIRECT;
	else if (reg < OPW_REGS)
		insn->clobbers |= 1U << reg;
}

static void assign(OpInsn *insn, OpEffectKind kind, guint reg, guint source, gint32 value)
{
	if (reg == OPW_NO_REG || source >= PC) {
		clobber(insn, reg);
	} else if (reg == PC && kind == OP_EFFECT_ADD && value == 0) {
		insn->flow = source == OP_METAG_RETURN_POINTER ? OP_FLOW_RETURN : OP_FLOW_INDIRECT;
		insn->target_reg = source;
	} else {
		op_insn_effect(insn, kind, reg, source, value);
		if (reg == PC) {
			insn->flow = OP_FLOW_TAIL;
			insn->target_reg = PC;
		}
	}
}

/* Conditions 1 to 14 come in opposite pairs. 0 is always. */
static void set_condition(OpInsn *insn, guint32 word)
{
	guint condition = bits(word, 4, 1);

	insn->predicate = condition ? condition + 1 : 0;
}

static guint second_operand(Unit unit, guint32 word)
{
	static const Unit others[][4] = {
		[UNIT_D0] = { UNIT_A1, UNIT_D1, 0, UNIT_A0 },
		[UNIT_D1] = { UNIT_A1, UNIT_D0, 0, UNIT_A0 },
		[UNIT_A0] = { UNIT_A1, UNIT_D0, 0, UNIT_D1 },
		[UNIT_A1] = { UNIT_D1, UNIT_D0, 0, UNIT_A0 },
	};

	if (word & 1)
		return reg_of(others[unit][bits(word, 13, 12)], bits(word, 11, 9));
	return reg_of(unit, bits(word, 13, 9));
}

/* reg = reg + a 16-bit number, or that number alone. */
static void decode_long_sum(guint32 word, Unit unit, gboolean subtracts, OpInsn *insn)
{
	guint32 value = word & 2 ? (guint32)signed_bits(word, 18, 3) : bits(word, 18, 3);
	guint number = bits(word, 23, 19), reg = reg_of(unit, number);

	value <<= word & 1 ? 16 : 0;
	value = subtracts ? -value : value;
	if (unit >= UNIT_A0 && number >= 16) /* relative to the pc */
		clobber(insn, reg_of(unit, number - 16));
	else
		assign(insn, word & 4 ? OP_EFFECT_SET : OP_EFFECT_ADD, reg, reg, value);
}

/* Opcodes 0 to 6 and 8: sums, logic, shifts and products. Only sums keep a known value. */
static void decode_arithmetic(guint32 word, OpInsn *insn)
{
	guint opcode = word >> 28;
	gboolean is_sum = opcode <= 1 || opcode == 8, is_immediate = bits(word, 25, 25);
	gboolean subtracts = opcode == 8 ? bits(word, 27, 27) : opcode == 1;
	Unit unit = (opcode == 8 ? UNIT_A0 : UNIT_D0) + bits(word, 24, 24), to = unit;
	guint source = reg_of(unit, bits(word, 18, 14)), other = second_operand(unit, word), reg;

	if (opcode != 8 && bits(word, 27, 27))
		insn->flags |= OP_INSN_SETS_FLAGS;
	if (bits(word, 26, 26)) {
		/* These forms have room for a condition, for another unit, or for both. */
		gboolean has_both = !is_immediate && opcode != 5 && opcode != 6;

		if (has_both)
			to = bits(word, 8, 5);
		if (!has_both && bits(word, 5, 5))
			to = bits(word, 4, 1);
		else
			set_condition(insn, word);
	}
	reg = reg_of(to, bits(word, 23, 19));
	if (is_sum && is_immediate && bits(word, 26, 26))
		assign(insn, OP_EFFECT_ADD, reg, source, bits(word, 13, 6) * (subtracts ? -1 : 1));
	else if (is_sum && is_immediate)
		decode_long_sum(word, unit, subtracts, insn);
	else if (is_sum && !bits(word, 26, 26) && word & 4)
		assign(insn, OP_EFFECT_ADD, reg, subtracts ? OPW_NO_REG : other, 0);
	else if (is_sum && other != OPW_NO_REG)
		assign(insn, subtracts ? OP_EFFECT_SUB_REG : OP_EFFECT_ADD_REG, reg, source, other);
	else
		clobber(insn, reg);
}

static void transfer(OpInsn *insn, gboolean loads, guint size, guint reg, guint base, gint32 offset)
{
	guint regs[] = { reg, twin_of(reg) };
	guint count = size == 8 ? 2 : 1;

	for (guint step = 0; step < count; step++) {
		/* If the base is loaded too, that has to come last. */
		guint i = count == 2 && reg == base ? 1 - step : step;

		if (loads)
			assign(insn, OP_EFFECT_LOAD, regs[i], size < 4 ? OPW_NO_REG : base,
			       offset + 4 * i);
		else if (base != OPW_NO_REG)
			op_insn_effect(insn, OP_EFFECT_STORE,
			               size < 4 || regs[i] == PC ? OPW_NO_REG : regs[i], base,
			               (offset + 4 * i) & ~3);
	}
}

/* MGET and MSET always advance their base. */
static void decode_multiple(guint32 word, gboolean loads, OpInsn *insn)
{
	guint base = reg_of(short_unit(word, 5), bits(word, 18, 14));
	guint list = bits(word, 13, 7) << 1 | 1, size = bits(word, 24, 24) ? 8 : 4, done = 0;
	gboolean is_fpu = bits(word, 26, 25) == 3;

	if (is_fpu && word & 6) /* moves between the FPU and data registers */
		insn->clobbers |= loads ? 0xffff : 0;
	for (guint i = 0; list >> i && !(word & 6); i++) {
		if (!(list >> i & 1))
			continue;
		if (!is_fpu)
			transfer(insn, loads, size,
			         reg_of(short_unit(word, 3), bits(word, 23, 19) + i), base, done);
		done += size;
	}
	if (done)
		assign(insn, OP_EFFECT_ADD, base, base, done);
}

static gboolean decode_get_or_set(guint32 word, OpInsn *insn)
{
	gboolean loads = word >> 28 == 0xc, updates = bits(word, 7, 7), afterward = word & 1;
	guint size = 1 << (2 * bits(word, 26, 26) + bits(word, 24, 24));
	guint base = reg_of(short_unit(word, 5), bits(word, 18, 14));
	guint reg = reg_of(bits(word, 4, 1), bits(word, 23, 19));
	gint32 offset = signed_bits(word, 13, 8) * (gint32)size;

	if (bits(word, 27, 27)) {
		/* Between the two lie the read pipeline's instructions. */
		if (bits(word, 26, 25) == 1 || bits(word, 26, 25) == 2)
			return FALSE;
		decode_multiple(word, loads, insn);
	} else if (bits(word, 25, 25)) {
		transfer(insn, loads, size, reg, base, updates && afterward ? 0 : offset);
		if (updates)
			assign(insn, OP_EFFECT_ADD, base, base, offset);
	} else {
		transfer(insn, loads, size, reg, OPW_NO_REG, 0);
		if (updates)
			clobber(insn, base);
	}
	return TRUE;
}

static void decode_move_or_swap(guint32 word, OpInsn *insn)
{
	guint source = reg_of(bits(word, 13, 10), bits(word, 23, 19));
	guint reg = reg_of(bits(word, 8, 5), bits(word, 18, 14));

	if (bits(word, 13, 10) == 0xf) { /* RTI, RTH */
		insn->flow = OP_FLOW_TRAP;
		return;
	}
	set_condition(insn, word);
	if (!bits(word, 9, 9)) {
		assign(insn, OP_EFFECT_ADD, reg, word & 1 ? OPW_NO_REG : source, 0);
	} else if (MAX(reg, source) == PC && MIN(reg, source) == OP_METAG_RETURN_POINTER) {
		insn->flow = OP_FLOW_CALL;
	} else {
		clobber(insn, reg);
		clobber(insn, source);
	}
}

/* A call that links through another register is some runtime's private convention. */
static gboolean call(OpInsn *insn, guint link, guint64 target)
{
	insn->flow = OP_FLOW_CALL;
	insn->target = target;
	return link == OP_METAG_RETURN_POINTER;
}

static gboolean decode_other(guint32 word, guint64 address, OpInsn *insn)
{
	guint32 near = address + 4 * signed_bits(word, 23, 5);
	guint number = bits(word, 23, 19), size = 1 << bits(word, 2, 1);

	switch (bits(word, 27, 24)) {
	case 0x0:
		if (word == NOP) {
			insn->flags |= OP_INSN_PADDING;
			break;
		}
		insn->flow = OP_FLOW_JUMP;
		insn->target = near;
		insn->flags |= bits(word, 4, 0) ? OP_INSN_MAY_SKIP : 0;
		break;
	case 0x3:
		decode_move_or_swap(word, insn);
		break;
	case 0x5: /* SET and GET with a long offset */
	case 0x7:
		transfer(insn, bits(word, 25, 25), size, reg_of(short_unit(word, 3), number),
		         reg_of(short_unit(word, 5), word & 1),
		         signed_bits(word, 18, 7) * (gint32)size);
		break;
	case 0xa: /* sign and byte-order changes, of a register or a pair */
		clobber(insn, reg_of(UNIT_D0, number));
		clobber(insn, reg_of(UNIT_D1, number));
		insn->flags |= OP_INSN_SETS_FLAGS;
		break;
	case 0xb:
		return call(insn, reg_of(short_unit(word, 3), word & 7), near);
	case 0xc:
		if (word & 4)
			return call(insn, reg_of(short_unit(word, 0), number), 0);
		insn->flow = OP_FLOW_TAIL;
		break;
	case 0xd: /* linked loads and cache reads */
		if (bits(word, 7, 7))
			transfer(insn, TRUE, size == 8 || word & 1 ? 8 : 4,
			         reg_of(short_unit(word, 3), number), OPW_NO_REG, 0);
		break;
	case 0xf: /* SWITCH, the system call */
		insn->flow = OP_FLOW_SYSCALL;
		clobber(insn, reg_of(UNIT_D0, 0));
		break;
	case 0x1: /* from the read pipeline */
	case 0x2:
		return FALSE;
	default: /* conditional stores, prefetches, locks, control registers, the I-cache */
		break;
	}
	return TRUE;
}

gboolean op_metag_decode(G_GNUC_UNUSED OpTarget *target, OpBytes code, guint64 address,
                         G_GNUC_UNUSED guint mode, OpInsn *insn)
{
	guint32 word = op_bytes_uint(&code, 4);

	insn->size = 4;
	if (code.overrun)
		return FALSE;
	switch (word >> 28) {
	case 0x7: /* comparisons; with a destination: MIN, MAX, ABS and the like */
		insn->flags |= OP_INSN_SETS_FLAGS;
		if (bits(word, 27, 25) == 0 && bits(word, 8, 1))
			clobber(insn, reg_of(UNIT_D0 + bits(word, 24, 24), bits(word, 23, 19)));
		return TRUE;
	case 0xa:
		return decode_other(word, address, insn);
	case 0xb:
	case 0xc:
		return decode_get_or_set(word, insn);
	case 0xf: /* the FPU */
		insn->flags |= OP_INSN_SETS_FLAGS;
		return TRUE;
	case 0x9: /* DSP and block transfers, which compilers do not emit */
	case 0xd:
	case 0xe:
		return FALSE;
	default:
		decode_arithmetic(word, insn);
		return TRUE;
	}
}
