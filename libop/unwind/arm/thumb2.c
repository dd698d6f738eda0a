/* Thumb's 32-bit instructions. The first halfword is the high half of `word`. */
#include "libop/unwind/arm/arm.h"

#define BIT(n) arm_bits(word, n, n)
#define RN arm_bits(word, 19, 16)
#define RT arm_bits(word, 15, 12)
#define RD arm_bits(word, 11, 8)
#define RM arm_bits(word, 3, 0)

static gboolean block_transfer(ArmDecoding *decoding, guint32 word)
{
	gint32 size = 4 * __builtin_popcount(word & 0xffff);
	gint32 step = BIT(23) ? size : -size;

	op_arm_transfer_many(decoding, BIT(20), RN, word & 0xffff, MIN(step, 0),
	                     BIT(21) ? step : 0);
	return BIT(24) != BIT(23) && size && RN != ARM_PC && !BIT(ARM_SP);
}

static void table_branch(ArmDecoding *decoding, guint32 word)
{
	guint64 table = decoding->address + 4;

	decoding->insn->flow = RN == ARM_PC ? OP_FLOW_TABLE : OP_FLOW_INDIRECT;
	decoding->insn->table = (OpJumpTable){ table, table, op_thumb_case_count(decoding, RM),
		                               .entry_size = 1 + BIT(4), .shift = 1 };
}

static gboolean dual_or_exclusive(ArmDecoding *decoding, guint32 word)
{
	gint32 offset = 4 * (gint32)(word & 0xff);

	if (BIT(24) || BIT(21)) {
		op_arm_transfer(decoding,
		                &(ArmTransfer){ BIT(20), 8, RT, RD, RN, BIT(23) ? offset : -offset,
		                                .is_post = !BIT(24), .writes_back = BIT(21) });
		return RT != ARM_PC && RD != ARM_PC;
	}
	if (BIT(23) && BIT(20) && arm_bits(word, 15, 5) == 0x780) {
		table_branch(decoding, word);
	} else if (BIT(20)) {
		op_arm_clobber(decoding, RT);
		op_arm_clobber(decoding, RD);
	} else {
		op_arm_clobber(decoding, BIT(23) ? RM : RD);
	}
	return TRUE;
}

/* Returns FALSE for a comparison, which has no result. */
static gboolean find_operation(ArmDecoding *decoding, guint32 word, ArmOperation *operation)
{
	static const ArmOperation operations[16] = {
		[2] = ARM_OP_ORR, [8] = ARM_OP_ADD, [13] = ARM_OP_SUB
	};
	guint code = arm_bits(word, 24, 21);

	*operation = operations[code];
	if (RN == ARM_PC && (code == 2 || code == 3))
		*operation = code == 2 ? ARM_OP_MOV : ARM_OP_MVN;
	if (BIT(20))
		decoding->insn->flags |= OP_INSN_SETS_FLAGS;
	return RD != ARM_PC;
}

static gboolean shifted_register(ArmDecoding *decoding, guint32 word)
{
	ArmOperation operation;

	if (!find_operation(decoding, word, &operation))
		return BIT(20);
	op_arm_with_register(decoding, word & 0x70f0 ? ARM_OP_OTHER : operation, RD, RN, RM);
	return !BIT(15);
}

static guint32 immediate12(guint32 word)
{
	return BIT(26) << 11 | arm_bits(word, 14, 12) << 8 | (word & 0xff);
}

static gboolean modified_immediate(ArmDecoding *decoding, guint32 word)
{
	static const guint32 repeats[] = { 1, 0x00010001, 0x01000100, 0x01010101 };
	guint32 code = immediate12(word);
	ArmOperation operation;

	if (!find_operation(decoding, word, &operation))
		return BIT(20);
	op_arm_with_constant(decoding, operation, RD, RN,
	                     code < 0x400 ? (code & 0xff) * repeats[code >> 8]
	                                  : arm_rotate(0x80 | (code & 0x7f), code >> 7));
	return TRUE;
}

static gboolean plain_immediate(ArmDecoding *decoding, guint32 word)
{
	guint kind = arm_bits(word, 24, 20);

	if (RD == ARM_PC)
		return FALSE;
	if (kind == 0 || kind == 10)
		op_arm_with_constant(decoding, kind ? ARM_OP_SUB : ARM_OP_ADD, RD, RN,
		                     immediate12(word));
	else if (kind == 4 || kind == 12)
		op_insn_effect(decoding->insn, kind == 4 ? OP_EFFECT_SET : OP_EFFECT_SET_HIGH, RD,
		               RD, (gint32)(RN << 12 | immediate12(word)));
	else
		op_arm_clobber(decoding, RD);
	return !BIT(20);
}

static gboolean branch_or_control(ArmDecoding *decoding, guint32 word)
{
	guint32 sign = BIT(26), low = arm_bits(word, 10, 0) << 1;
	gint64 far = op_sign_extend(sign << 24 | !(BIT(13) ^ sign) << 23 | !(BIT(11) ^ sign) << 22 |
	                                    arm_bits(word, 25, 16) << 12 | low,
	                            25);
	gint64 near = op_sign_extend(sign << 20 | BIT(11) << 19 | BIT(13) << 18 |
	                                     arm_bits(word, 21, 16) << 12 | low,
	                             21);

	if (BIT(12)) {
		op_arm_branch(decoding, BIT(14) ? OP_FLOW_CALL : OP_FLOW_JUMP,
		              decoding->address + 4 + far, ARM_MODE_THUMB);
	} else if (BIT(14)) {
		op_arm_branch(decoding, OP_FLOW_CALL, decoding->pc + far, ARM_MODE_ARM);
		return !BIT(0);
	} else if (arm_bits(word, 25, 23) != 7) {
		op_arm_condition(decoding, arm_bits(word, 25, 22));
		op_arm_branch(decoding, OP_FLOW_JUMP, decoding->address + 4 + near, ARM_MODE_THUMB);
	} else if (arm_bits(word, 26, 20) == 0x7f || arm_bits(word, 26, 20) == 0x3d) {
		decoding->insn->flow = OP_FLOW_TRAP; /* udf, or a return from an exception */
	} else if (arm_bits(word, 26, 21) == 0x1f) { /* mrs */
		op_arm_clobber(decoding, RD);
	}
	return TRUE;
}

static gboolean single_transfer(ArmDecoding *decoding, guint32 word)
{
	ArmTransfer transfer = { BIT(20), 1 << arm_bits(word, 22, 21), RT, .base = RN };

	if (RN == ARM_PC || BIT(23)) {
		transfer.offset = (gint32)(word & 0xfff) * (BIT(23) ? 1 : -1);
	} else if (BIT(11)) {
		transfer.offset = (gint32)(word & 0xff) * (BIT(9) ? 1 : -1);
		transfer.is_post = !BIT(10);
		transfer.writes_back = BIT(8);
	} else if (arm_bits(word, 10, 6)) {
		return FALSE;
	} else {
		transfer.is_indexed = TRUE;
	}
	if (transfer.size == 8 || (transfer.size == 4 && BIT(24)))
		return FALSE;
	if (RT != ARM_PC || transfer.size == 4) /* otherwise it preloads */
		op_arm_transfer(decoding, &transfer);
	return TRUE;
}

gboolean op_thumb_decode_wide(ArmDecoding *decoding, guint32 word)
{
	switch (arm_bits(word, 28, 25)) {
	case 0x4:
		return (BIT(22) ? dual_or_exclusive : block_transfer)(decoding, word);
	case 0x5:
		return shifted_register(decoding, word);
	case 0x8:
	case 0x9:
	case 0xa:
	case 0xb:
		if (BIT(15))
			return branch_or_control(decoding, word);
		return (BIT(25) ? plain_immediate : modified_immediate)(decoding, word);
	case 0xc:
		if (!BIT(24) || BIT(20))
			return single_transfer(decoding, word);
		op_arm_vector_transfer(decoding, word);
		return TRUE;
	case 0xd: /* operations on registers, and multiplies */
		op_arm_clobber(decoding, RD);
		if (arm_bits(word, 24, 23) == 3)
			op_arm_clobber(decoding, RT);
		if (arm_bits(word, 24, 23) == 0 && BIT(20))
			decoding->insn->flags |= OP_INSN_SETS_FLAGS;
		return BIT(24) || RT == ARM_PC;
	default:
		return op_arm_coprocessor(decoding, word);
	}
}
