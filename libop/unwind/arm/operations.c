#include "libop/unwind/arm/arm.h"

#define CONDITION_ALWAYS 14

guint32 op_arm_code(OpTarget *target, guint64 address, guint size)
{
	guint8 buffer[4];
	OpBytes bytes = op_target_read(target, address, buffer, size);

	bytes.big_endian = op_target_has_big_endian_code(target);
	return op_bytes_uint(&bytes, size);
}

guint32 op_arm_data(OpTarget *target, guint64 address)
{
	guint8 buffer[4];
	OpBytes bytes = op_target_read(target, address, buffer, sizeof(buffer));

	return op_bytes_uint(&bytes, 4);
}

void op_arm_condition(ArmDecoding *decoding, guint condition)
{
	static const guint8 tests_zero[16] = { OP_INSN_IF_ZERO, OP_INSN_IF_NONZERO };

	decoding->insn->predicate = condition < CONDITION_ALWAYS ? 2 + condition : 0;
	decoding->insn->flags |= tests_zero[condition];
}

void op_arm_branch(ArmDecoding *decoding, OpFlowKind flow, guint64 target, guint mode)
{
	decoding->insn->flow = flow;
	decoding->insn->target = target & G_MAXUINT32;
	decoding->insn->target_mode = mode;
}

void op_arm_jump_to_register(ArmDecoding *decoding, guint reg, OpFlowKind otherwise)
{
	decoding->insn->flow = reg == ARM_LR ? OP_FLOW_RETURN : otherwise;
	decoding->insn->target_reg = reg;
}

void op_arm_clobber(ArmDecoding *decoding, guint reg)
{
	decoding->insn->clobbers |= 1U << reg;
}

/* Returns the register that stands for `reg` as a destination: a write to pc is a jump. */
static guint destination(ArmDecoding *decoding, guint reg)
{
	if (reg != ARM_PC)
		return reg;
	op_arm_jump_to_register(decoding, OP_REG_TEMP, OP_FLOW_INDIRECT);
	return OP_REG_TEMP;
}

static void write_unknown(ArmDecoding *decoding, guint reg)
{
	if (destination(decoding, reg) == reg)
		op_arm_clobber(decoding, reg);
}

void op_arm_with_constant(ArmDecoding *decoding, ArmOperation operation, guint reg, guint source,
                          guint32 constant)
{
	static const OpEffectKind kinds[] = {
		[ARM_OP_MOV] = OP_EFFECT_SET, [ARM_OP_MVN] = OP_EFFECT_SET,
		[ARM_OP_ADD] = OP_EFFECT_ADD, [ARM_OP_SUB] = OP_EFFECT_ADD,
		[ARM_OP_ORR] = OP_EFFECT_OR,
	};

	if (operation == ARM_OP_MVN)
		constant = ~constant;
	else if (operation == ARM_OP_SUB)
		constant = -constant;
	if (operation == ARM_OP_OTHER)
		write_unknown(decoding, reg);
	else
		op_insn_effect(decoding->insn, kinds[operation], destination(decoding, reg), source,
		               (gint32)constant);
}

void op_arm_with_register(ArmDecoding *decoding, ArmOperation operation, guint reg, guint source,
                          guint other)
{
	if (operation == ARM_OP_MOV && reg == ARM_PC)
		op_arm_jump_to_register(decoding, other, OP_FLOW_INDIRECT);
	else if (operation == ARM_OP_MOV)
		op_insn_effect(decoding->insn, OP_EFFECT_ADD, reg, other, 0);
	else if (operation == ARM_OP_ADD || operation == ARM_OP_SUB)
		op_insn_effect(decoding->insn,
		               operation == ARM_OP_ADD ? OP_EFFECT_ADD_REG : OP_EFFECT_SUB_REG,
		               destination(decoding, reg), source, (gint32)other);
	else
		write_unknown(decoding, reg);
}

static void load_literal(ArmDecoding *decoding, const ArmTransfer *transfer)
{
	OpInsn *insn = decoding->insn;

	insn->data = decoding->pc + transfer->offset;
	insn->data_size = transfer->size;
	if (transfer->reg == ARM_PC) {
		insn->flow = OP_FLOW_LEAVE;
	} else if (transfer->size == 4) {
		op_insn_effect(insn, OP_EFFECT_SET, transfer->reg, 0,
		               (gint32)op_arm_data(decoding->target, insn->data));
	} else {
		op_arm_clobber(decoding, transfer->reg);
		if (transfer->size == 8)
			op_arm_clobber(decoding, transfer->second_reg);
	}
}

static void move_word(ArmDecoding *decoding, gboolean is_load, guint reg, guint base, gint32 offset)
{
	op_insn_effect(decoding->insn, is_load ? OP_EFFECT_LOAD : OP_EFFECT_STORE,
	               is_load ? destination(decoding, reg) : reg, base, offset);
}

static void write_back(ArmDecoding *decoding, guint base, gint32 step)
{
	if (base != ARM_PC)
		op_insn_effect(decoding->insn, OP_EFFECT_ADD, base, base, step);
}

void op_arm_transfer(ArmDecoding *decoding, const ArmTransfer *transfer)
{
	gint32 offset = transfer->is_post ? 0 : transfer->offset;
	guint base = transfer->base;

	if (transfer->is_load && base == ARM_PC && !transfer->is_indexed) {
		load_literal(decoding, transfer);
		return;
	}
	if (transfer->is_indexed || transfer->size < 4) {
		if (transfer->is_load)
			write_unknown(decoding, transfer->reg);
		if (transfer->is_load && transfer->size == 8)
			op_arm_clobber(decoding, transfer->second_reg);
	} else if (transfer->size == 4) {
		move_word(decoding, transfer->is_load, transfer->reg, base, offset);
	} else {
		op_insn_effect(decoding->insn, OP_EFFECT_ADD, OP_REG_TEMP, base, offset);
		move_word(decoding, transfer->is_load, transfer->reg, OP_REG_TEMP, 0);
		move_word(decoding, transfer->is_load, transfer->second_reg, OP_REG_TEMP, 4);
	}
	if (transfer->writes_back && transfer->is_indexed)
		op_arm_clobber(decoding, base);
	else if (transfer->writes_back)
		write_back(decoding, base, transfer->offset);
	if (decoding->insn->flow == OP_FLOW_NEXT || !transfer->writes_back)
		return;
	/* A pop, or the last instruction of a PLT entry. */
	if (base == ARM_SP)
		decoding->insn->flow = OP_FLOW_RETURN;
	else if (!transfer->is_post && (base == ARM_IP || base == ARM_LR))
		decoding->insn->flow = OP_FLOW_LEAVE;
}

void op_arm_transfer_many(ArmDecoding *decoding, gboolean is_load, guint base, guint32 list,
                          gint32 first, gint32 step)
{
	gboolean loads_base = is_load && list >> base & 1;

	/* The base may be among the loaded registers; pc, which also uses the copy, is last. */
	op_insn_effect(decoding->insn, OP_EFFECT_ADD, OP_REG_TEMP, base, first);
	for (gint32 offset = 0; list; list &= list - 1, offset += 4)
		move_word(decoding, is_load, __builtin_ctz(list), OP_REG_TEMP, offset);
	if (step && !loads_base)
		write_back(decoding, base, step);
	if (decoding->insn->flow != OP_FLOW_NEXT && (base == ARM_SP || base == ARM_FP))
		decoding->insn->flow = OP_FLOW_RETURN;
}

gboolean op_arm_coprocessor(ArmDecoding *decoding, guint32 word)
{
	guint base = arm_bits(word, 19, 16), reg = arm_bits(word, 15, 12);
	gint32 offset = arm_bits(word, 7, 0) * (arm_bits(word, 23, 23) ? 4 : -4);
	gboolean is_load = arm_bits(word, 20, 20);

	if (arm_bits(word, 25, 24) == 2) {
		if (is_load && arm_bits(word, 4, 4) && reg == ARM_PC)
			decoding->insn->flags |= OP_INSN_SETS_FLAGS;
		else if (is_load && arm_bits(word, 4, 4))
			op_arm_clobber(decoding, reg);
	} else if (arm_bits(word, 25, 25)) { /* Thumb's vector operations */
		return TRUE;
	} else if (arm_bits(word, 24, 21) == 2) {
		decoding->insn->clobbers |= is_load ? 1U << base | 1U << reg : 0;
	} else if (arm_bits(word, 21, 21)) {
		write_back(decoding, base, offset);
	} else if (base == ARM_PC && is_load) {
		decoding->insn->data = decoding->pc + offset;
		decoding->insn->data_size = arm_bits(word, 8, 8) ? 8 : 4;
	}
	return arm_bits(word, 11, 8) < 3 || arm_bits(word, 11, 8) > 7; /* no such units exist */
}

void op_arm_vector_transfer(ArmDecoding *decoding, guint32 word)
{
	if (arm_bits(word, 3, 0) != ARM_PC)
		op_arm_clobber(decoding, arm_bits(word, 19, 16));
}
