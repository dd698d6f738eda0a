/* Thumb's 16-bit instructions, and its IT blocks. */
#include "libop/unwind/arm/arm.h"

#define BX_PC 0x4778
#define BIT(n) arm_bits(half, n, n)
#define LOW_REG(n) arm_bits(half, (n) + 2, n)

static void shift_add_or_move(ArmDecoding *decoding, guint half)
{
	ArmOperation add_or_sub = BIT(9) ? ARM_OP_SUB : ARM_OP_ADD;

	switch (arm_bits(half, 13, 11)) {
	case 0:
		op_insn_effect(decoding->insn,
		               arm_bits(half, 10, 6) ? OP_EFFECT_SHIFT : OP_EFFECT_ADD, LOW_REG(0),
		               LOW_REG(3), (gint32)arm_bits(half, 10, 6));
		break;
	case 3:
		(BIT(10) ? op_arm_with_constant : op_arm_with_register)(
			decoding, add_or_sub, LOW_REG(0), LOW_REG(3), LOW_REG(6));
		break;
	case 4:
		op_arm_with_constant(decoding, ARM_OP_MOV, LOW_REG(8), 0, half & 0xff);
		break;
	case 5:
		decoding->insn->flags |= OP_INSN_SETS_FLAGS;
		break;
	case 6:
	case 7:
		op_arm_with_constant(decoding, BIT(11) ? ARM_OP_SUB : ARM_OP_ADD, LOW_REG(8),
		                     LOW_REG(8), half & 0xff);
		break;
	default:
		op_arm_clobber(decoding, LOW_REG(0));
	}
}

static void data_processing(ArmDecoding *decoding, guint half)
{
	guint operation = arm_bits(half, 9, 6);

	if (operation == 8 || operation == 10 || operation == 11) {
		decoding->insn->flags |= OP_INSN_SETS_FLAGS;
	} else if (operation == 9) { /* neg */
		op_insn_effect(decoding->insn, OP_EFFECT_SET, OP_REG_TEMP, 0, 0);
		op_arm_with_register(decoding, ARM_OP_SUB, LOW_REG(0), OP_REG_TEMP, LOW_REG(3));
	} else {
		op_arm_clobber(decoding, LOW_REG(0));
	}
}

static gboolean high_registers(ArmDecoding *decoding, guint half)
{
	guint reg = BIT(7) << 3 | LOW_REG(0), other = arm_bits(half, 6, 3);

	switch (arm_bits(half, 9, 8)) {
	case 1:
		decoding->insn->flags |= OP_INSN_SETS_FLAGS;
		return TRUE;
	case 3:
		if (BIT(7))
			decoding->insn->flow = OP_FLOW_CALL;
		else if (other == ARM_PC)
			op_arm_branch(decoding, OP_FLOW_JUMP, decoding->pc, ARM_MODE_ARM);
		else
			op_arm_jump_to_register(decoding, other, OP_FLOW_TAIL);
		return LOW_REG(0) == 0;
	default:
		op_arm_with_register(decoding, BIT(9) ? ARM_OP_MOV : ARM_OP_ADD, reg, reg, other);
		return TRUE;
	}
}

static void move_word(ArmDecoding *decoding, gboolean is_load, guint reg, guint base, guint words)
{
	op_arm_transfer(decoding, &(ArmTransfer){ is_load, 4, reg, .base = base,
	                                          .offset = (gint32)words * 4 });
}

static gboolean move_many(ArmDecoding *decoding, gboolean is_load, guint base, guint32 list)
{
	gint32 size = 4 * __builtin_popcount(list);
	gboolean is_push = base == ARM_SP && !is_load;

	op_arm_transfer_many(decoding, is_load, base, list, is_push ? -size : 0,
	                     is_push ? -size : size);
	return list != 0;
}

static void compare_and_branch(ArmDecoding *decoding, guint half)
{
	op_arm_branch(decoding, OP_FLOW_JUMP,
	              decoding->address + 4 + (BIT(9) << 6 | arm_bits(half, 7, 3) << 1),
	              ARM_MODE_THUMB);
	decoding->insn->flags |= OP_INSN_MAY_SKIP;
	if (LOW_REG(0) == 0)
		decoding->insn->flags |= BIT(11) ? OP_INSN_IF_NONZERO : OP_INSN_IF_ZERO;
}

static gboolean miscellaneous(ArmDecoding *decoding, guint half)
{
	switch (arm_bits(half, 11, 8)) {
	case 0x0:
		op_arm_with_constant(decoding, BIT(7) ? ARM_OP_SUB : ARM_OP_ADD, ARM_SP, ARM_SP,
		                     4 * (half & 0x7f));
		return TRUE;
	case 0x2: /* extends */
	case 0xa: /* reverses */
		op_arm_clobber(decoding, LOW_REG(0));
		return TRUE;
	case 0x4:
	case 0x5:
		return move_many(decoding, FALSE, ARM_SP, (half & 0xff) | BIT(8) << ARM_LR);
	case 0xc:
	case 0xd:
		return move_many(decoding, TRUE, ARM_SP, (half & 0xff) | BIT(8) << ARM_PC);
	case 0x6: /* setend, cps */
		return TRUE;
	case 0x7:
	case 0x8:
		return FALSE;
	case 0xe:
		decoding->insn->flow = OP_FLOW_TRAP;
		return TRUE;
	case 0xf:
		if (half & 0xf)
			decoding->insn->next_mode = ARM_MODE_THUMB | (half & 0xff) << 8;
		return TRUE;
	default:
		compare_and_branch(decoding, half);
		return TRUE;
	}
}

static void conditional_branch(ArmDecoding *decoding, guint half)
{
	guint condition = arm_bits(half, 11, 8);

	if (condition >= 14) {
		decoding->insn->flow = condition == 14 ? OP_FLOW_TRAP : OP_FLOW_SYSCALL;
		return;
	}
	op_arm_condition(decoding, condition);
	op_arm_branch(decoding, OP_FLOW_JUMP, decoding->address + 4 + op_sign_extend(half, 8) * 2,
	              ARM_MODE_THUMB);
}

static gboolean decode_narrow(ArmDecoding *decoding, guint half)
{
	switch (half >> 12) {
	case 0x4:
		if (BIT(11))
			move_word(decoding, TRUE, LOW_REG(8), ARM_PC, half & 0xff);
		else if (BIT(10))
			return high_registers(decoding, half);
		else
			data_processing(decoding, half);
		break;
	case 0x5:
		if (arm_bits(half, 11, 9) >= 3)
			op_arm_clobber(decoding, LOW_REG(0));
		break;
	case 0x6:
		move_word(decoding, BIT(11), LOW_REG(0), LOW_REG(3), arm_bits(half, 10, 6));
		break;
	case 0x7:
	case 0x8:
		if (BIT(11))
			op_arm_clobber(decoding, LOW_REG(0));
		break;
	case 0x9:
		move_word(decoding, BIT(11), LOW_REG(8), ARM_SP, half & 0xff);
		break;
	case 0xa:
		op_arm_with_constant(decoding, ARM_OP_ADD, LOW_REG(8), BIT(11) ? ARM_SP : ARM_PC,
		                     4 * (half & 0xff));
		break;
	case 0xb:
		return miscellaneous(decoding, half);
	case 0xc:
		return move_many(decoding, BIT(11), LOW_REG(8), half & 0xff);
	case 0xd:
		conditional_branch(decoding, half);
		break;
	case 0xe:
		op_arm_branch(decoding, OP_FLOW_JUMP,
		              decoding->address + 4 + op_sign_extend(half, 11) * 2, ARM_MODE_THUMB);
		break;
	default:
		shift_add_or_move(decoding, half);
	}
	return TRUE;
}

static gboolean is_padding(guint32 word)
{
	/* Zeros, three kinds of nop, and lld's filler. */
	return word == 0 || word == 0xbf00 || word == 0x46c0 || word == 0xf3af8000 ||
	       word == 0xd4d4;
}

gboolean op_thumb_decode(ArmDecoding *decoding, OpBytes code, guint mode)
{
	OpInsn *insn = decoding->insn;
	guint32 word = op_bytes_uint(&code, 2);
	guint it_state = mode >> 8;

	insn->size = word >= 0xe800 ? 4 : 2;
	insn->next_mode = insn->target_mode = ARM_MODE_THUMB;
	if (insn->size == 4)
		word = word << 16 | op_bytes_uint(&code, 2);
	if (it_state)
		op_arm_condition(decoding, it_state >> 4);
	if (it_state & 7)
		insn->next_mode |= ((it_state & 0xe0) | (it_state << 1 & 0x1f)) << 8;
	if (word == BX_PC &&
	    op_arm_code(decoding->target, decoding->address + 4, 4) >> 12 == ARM_ADD_IP_PC)
		insn->flags |= OP_INSN_BEGINS; /* Thumb's way into a PLT entry */
	if (is_padding(word))
		insn->flags |= OP_INSN_PADDING;
	if (!(insn->size == 4 ? op_thumb_decode_wide : decode_narrow)(decoding, word))
		return FALSE;
	if (insn->flow == OP_FLOW_INDIRECT || insn->flow == OP_FLOW_TAIL ||
	    insn->target_reg == ARM_LR)
		op_thumb_refine_jump(decoding, word);
	/* Only the last instruction of an IT block may branch. */
	return !(it_state & 7) || insn->flow == OP_FLOW_NEXT || insn->flow >= OP_FLOW_SYSCALL;
}
