/* The ARM instruction set. */
#include "libop/unwind/arm/arm.h"

#define BIT(n) arm_bits(word, n, n)
#define RN arm_bits(word, 19, 16)
#define RD arm_bits(word, 15, 12)
#define RM arm_bits(word, 3, 0)

static gboolean data_processing(ArmDecoding *decoding, guint32 word)
{
	static const ArmOperation operations[16] = {
		[2] = ARM_OP_SUB,  [4] = ARM_OP_ADD,  [12] = ARM_OP_ORR,
		[13] = ARM_OP_MOV, [15] = ARM_OP_MVN,
	};
	ArmOperation operation = operations[arm_bits(word, 24, 21)];

	if (BIT(20))
		decoding->insn->flags |= OP_INSN_SETS_FLAGS;
	if (arm_bits(word, 24, 23) == 2) /* a comparison */
		return RD == 0;
	if (BIT(25))
		op_arm_with_constant(decoding, operation, RD, RN,
		                     arm_rotate(word & 0xff, 2 * arm_bits(word, 11, 8)));
	else
		op_arm_with_register(decoding, arm_bits(word, 11, 4) ? ARM_OP_OTHER : operation, RD,
		                     RN, RM);
	return RN == 0 || (operation != ARM_OP_MOV && operation != ARM_OP_MVN);
}

static ArmTransfer addressing(guint32 word, gboolean is_indexed, gint32 offset)
{
	return (ArmTransfer){ .is_load = BIT(20),
		              .reg = RD,
		              .base = RN,
		              .offset = BIT(23) ? offset : -offset,
		              .is_indexed = is_indexed,
		              .is_post = !BIT(24),
		              .writes_back = !BIT(24) || BIT(21) };
}

static gboolean multiply_or_extra_transfer(ArmDecoding *decoding, guint32 word)
{
	ArmTransfer transfer = addressing(word, !BIT(22), arm_bits(word, 11, 8) << 4 | RM);
	guint kind = arm_bits(word, 6, 5);

	if (kind == 0 && BIT(24)) { /* swaps and exclusives */
		op_arm_clobber(decoding, RD);
		if (arm_bits(word, 23, 20) == 0xb)
			op_arm_clobber(decoding, RD | 1);
	} else if (kind == 0) {
		op_arm_clobber(decoding, RN);
		if (BIT(23) || arm_bits(word, 23, 21) == 2)
			op_arm_clobber(decoding, RD);
		decoding->insn->flags |= BIT(20) ? OP_INSN_SETS_FLAGS : 0;
	} else if (BIT(20) || kind == 1) {
		transfer.size = kind == 2 ? 1 : 2;
		op_arm_transfer(decoding, &transfer);
		return RD != ARM_PC;
	} else {
		transfer.is_load = kind == 2;
		transfer.size = 8;
		transfer.second_reg = RD | 1;
		op_arm_transfer(decoding, &transfer);
		return RD % 2 == 0 && RD != ARM_LR;
	}
	return TRUE;
}

static void miscellaneous(ArmDecoding *decoding, guint32 word)
{
	if ((word & 0x0ffffff0) == 0x012fff10) {
		op_arm_jump_to_register(decoding, RM, OP_FLOW_TAIL);
	} else if ((word & 0x0ffffff0) == 0x012fff30) {
		decoding->insn->flow = OP_FLOW_CALL;
	} else if (arm_bits(word, 7, 4) == 7) { /* bkpt, or a call to a monitor */
		decoding->insn->flow = arm_bits(word, 22, 21) == 1 ? OP_FLOW_TRAP : OP_FLOW_NEXT;
	} else if (BIT(7)) { /* multiplies of halfwords */
		op_arm_clobber(decoding, RN);
		if (arm_bits(word, 22, 21) == 2)
			op_arm_clobber(decoding, RD);
	} else {
		op_arm_clobber(decoding, RD);
	}
}

static void move_wide_or_hint(ArmDecoding *decoding, guint32 word)
{
	if (!BIT(21))
		op_insn_effect(decoding->insn, BIT(22) ? OP_EFFECT_SET_HIGH : OP_EFFECT_SET,
		               RD == ARM_PC ? OP_REG_TEMP : RD, RD, RN << 12 | (word & 0xfff));
}

static void media(ArmDecoding *decoding, guint32 word)
{
	guint kind = arm_bits(word, 24, 20);

	if (kind == 0x1f && arm_bits(word, 7, 5) == 7) {
		decoding->insn->flow = OP_FLOW_TRAP;
		return;
	}
	if (kind >= 0x10 && kind <= 0x18) /* multiplies and divides */
		op_arm_clobber(decoding, RN);
	if (kind < 0x10 || kind > 0x18 || kind == 0x14)
		op_arm_clobber(decoding, RD);
}

static gboolean single_transfer(ArmDecoding *decoding, guint32 word)
{
	ArmTransfer transfer = addressing(word, BIT(25), word & 0xfff);

	transfer.size = BIT(22) ? 1 : 4;
	op_arm_transfer(decoding, &transfer);
	return !BIT(22) || RD != ARM_PC;
}

static gboolean block_transfer(ArmDecoding *decoding, guint32 word)
{
	gint32 size = 4 * __builtin_popcount(word & 0xffff);
	gint32 first = BIT(23) ? 4 * (gint32)BIT(24) : 4 * !BIT(24) - size;

	op_arm_transfer_many(decoding, BIT(20), RN, word & 0xffff, first,
	                     BIT(21) ? (BIT(23) ? size : -size) : 0);
	/* The forms that reach another mode's registers have no place in a function. */
	return size && RN != ARM_PC && !BIT(22);
}

static guint64 branch_target(const ArmDecoding *decoding, guint32 word)
{
	return decoding->pc + op_sign_extend(word, 24) * 4;
}

static gboolean unconditional(ArmDecoding *decoding, guint32 word)
{
	guint kind = arm_bits(word, 27, 24);

	if (kind == 0xa || kind == 0xb)
		op_arm_branch(decoding, OP_FLOW_CALL, branch_target(decoding, word) + 2 * BIT(24),
		              ARM_MODE_THUMB);
	else if (kind == 4 && !BIT(20))
		op_arm_vector_transfer(decoding, word);
	else if (kind >= 0xc)
		return kind != 0xf && op_arm_coprocessor(decoding, word);
	else if (kind >= 4 && kind <= 7) /* preloads and barriers */
		return RD == ARM_PC;
	else if (kind == 1) /* cps, setend */
		return arm_bits(word, 23, 20) == 0 && arm_bits(word, 15, 10) == 0;
	return kind != 0 && kind != 8 && kind != 9;
}

static guint8 flags_of(const ArmDecoding *decoding, guint32 word)
{
	guint32 next;

	switch (word) {
	case 0:
	case 0xd4d4d4d4: /* lld's filler */
	case 0xe1a00000:
	case 0xe320f000:
		return OP_INSN_PADDING;
	case 0xe52de004: /* push {lr}, which also begins the PLT's header */
		next = op_arm_code(decoding->target, decoding->address + 4, 4);
		if (next == 0xe59fe004)
			next = op_arm_code(decoding->target, decoding->address + 8, 4);
		return next == 0xe08fe00e || next >> 8 == 0xe28fe6 ? OP_INSN_BEGINS : 0;
	default:
		/* add ip, pc, #n << 20 or #n << 28: a PLT entry */
		return word >> 8 == 0xe28fc6 || word >> 4 == 0xe28fc20 ? OP_INSN_BEGINS : 0;
	}
}

static gboolean conditional(ArmDecoding *decoding, guint32 word)
{
	gboolean is_special = (word & 0x01900000) == 0x01000000;

	switch (arm_bits(word, 27, 25)) {
	case 0:
		if (BIT(7) && BIT(4))
			return multiply_or_extra_transfer(decoding, word);
		if (!is_special)
			return data_processing(decoding, word);
		miscellaneous(decoding, word);
		return TRUE;
	case 1:
		if (!is_special)
			return data_processing(decoding, word);
		move_wide_or_hint(decoding, word);
		return TRUE;
	case 2:
	case 3:
		if (!BIT(25) || !BIT(4))
			return single_transfer(decoding, word);
		media(decoding, word);
		return TRUE;
	case 4:
		return block_transfer(decoding, word);
	case 5:
		op_arm_branch(decoding, BIT(24) ? OP_FLOW_CALL : OP_FLOW_JUMP,
		              branch_target(decoding, word), ARM_MODE_ARM);
		return TRUE;
	default:
		if (arm_bits(word, 27, 24) != 0xf)
			return op_arm_coprocessor(decoding, word);
		decoding->insn->flow = OP_FLOW_SYSCALL;
		return TRUE;
	}
}

gboolean op_arm_decode(ArmDecoding *decoding, guint32 word)
{
	OpInsn *insn = decoding->insn;

	insn->size = 4;
	if (arm_bits(word, 31, 28) != 0xe)
		insn->flags |= OP_INSN_UNLIKELY;
	if (arm_bits(word, 31, 28) == 0xf)
		return unconditional(decoding, word);
	op_arm_condition(decoding, arm_bits(word, 31, 28));
	if (insn->predicate)
		insn->flags |= OP_INSN_NEEDS_FLAGS;
	insn->flags |= flags_of(decoding, word);
	if (!conditional(decoding, word))
		return FALSE;
	if (insn->flow >= OP_FLOW_RETURN && insn->flow <= OP_FLOW_LEAVE)
		op_arm_refine_jump(decoding, word);
	return TRUE;
}
