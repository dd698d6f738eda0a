/* The code that GCC and Clang put around a switch's table, which lies just after its jump. */
#include "libop/unwind/arm/arm.h"

#define LOOK_BACK 32 /* bytes */
#define MAX_BRANCHES 4096

static guint32 before(const ArmDecoding *decoding, guint distance, guint size)
{
	return op_arm_code(decoding->target, decoding->address - distance, size);
}

static guint32 wide_before(const ArmDecoding *decoding, guint distance)
{
	return before(decoding, distance, 2) << 16 | before(decoding, distance - 2, 2);
}

static void use_table(ArmDecoding *decoding, OpJumpTable table)
{
	if (table.entry_size || table.count) {
		decoding->insn->flow = OP_FLOW_TABLE;
		decoding->insn->table = table;
	}
}

static guint arm_case_count(const ArmDecoding *decoding, guint index_reg)
{
	for (guint distance = 4; distance <= LOOK_BACK; distance += 4) {
		guint32 word = before(decoding, distance, 4);

		if ((word & 0xfffff000) == (0xe3500000 | index_reg << 16)) /* cmp */
			return arm_rotate(word & 0xff, 2 * arm_bits(word, 11, 8)) + 1;
	}
	return 0;
}

/* Whether an adr has just pointed `reg` at the word after this instruction. */
static gboolean arm_points_behind(const ArmDecoding *decoding, guint reg)
{
	for (guint distance = 4; distance <= LOOK_BACK; distance += 4) {
		if (before(decoding, distance, 4) == (0xe28f0000 | reg << 12 | (distance - 4)))
			return TRUE;
	}
	return FALSE;
}

/* Whether `reg` has just come from an array of words, as in a computed goto. */
static gboolean arm_loads_from_table(const ArmDecoding *decoding, guint reg)
{
	for (guint distance = 4; distance <= LOOK_BACK; distance += 4) {
		if ((before(decoding, distance, 4) & 0x0ff0fff0) == (0x07900100 | reg << 12))
			return TRUE;
	}
	return FALSE;
}

static guint count_arm_branches(const ArmDecoding *decoding, guint limit)
{
	guint count = 0;

	while (count < MIN(limit, MAX_BRANCHES) &&
	       op_arm_code(decoding->target, decoding->pc + 4 * count, 4) >> 24 == 0xea)
		count++;
	return count;
}

void op_arm_refine_jump(ArmDecoding *decoding, guint32 word)
{
	guint base = arm_bits(word, 19, 16), index = arm_bits(word, 3, 0);
	guint32 previous = before(decoding, 4, 4);
	gboolean follows_table_load = (previous & 0x0ff00ff0) == 0x07900100;
	guint64 behind = decoding->address + 4;

	if ((previous & 0x0fffffff) == 0x01a0e00f) { /* mov lr, pc: a call before ARMv5 */
		decoding->insn->flow = OP_FLOW_CALL;
		decoding->insn->effect_count = 0;
	} else if ((word & 0x0ffffff0) == 0x008ff100) { /* add pc, pc, index, lsl #2 */
		guint count = arm_case_count(decoding, index);

		/* GCC lets the last case stand in for its own branch. */
		if (count && count_arm_branches(decoding, count) + 1 >= count)
			use_table(decoding,
			          (OpJumpTable){ decoding->pc, decoding->pc, count, .shift = 2 });
	} else if ((word & 0x0ff0fff0) == 0x0790f100) { /* ldr pc, [base, index, lsl #2] */
		if (base == ARM_PC || arm_points_behind(decoding, base))
			use_table(decoding, (OpJumpTable){ base == ARM_PC ? decoding->pc : behind,
			                                   0, arm_case_count(decoding, index), 4 });
	} else if ((word & 0x0ff0fff0) == 0x0080f000) { /* add pc, base, index */
		if (arm_points_behind(decoding, base) || arm_points_behind(decoding, index))
			use_table(decoding,
			          (OpJumpTable){ behind, behind,
			                         follows_table_load
			                                 ? arm_case_count(decoding, previous & 15)
			                                 : 0,
			                         4, .is_signed = TRUE });
	} else if (decoding->insn->flow == OP_FLOW_TAIL && arm_loads_from_table(decoding, index)) {
		decoding->insn->flow = OP_FLOW_INDIRECT;
	}
}

static gboolean is_branch_if_higher(const ArmDecoding *decoding, guint distance)
{
	return before(decoding, distance, 2) >> 8 == 0xd8 ||
	       (wide_before(decoding, distance) & 0xfbc0d000) == 0xf2008000;
}

guint op_thumb_case_count(const ArmDecoding *decoding, guint index_reg)
{
	gboolean is_checked = FALSE;

	for (guint distance = 2; distance <= LOOK_BACK; distance += 2) {
		guint32 word = wide_before(decoding, distance);

		if (is_checked && index_reg < 8 && word >> 24 == (0x28 | index_reg))
			return arm_bits(word, 23, 16) + 1;
		if (is_checked && (word & 0xffffff00) == (0xf1b00f00 | index_reg << 16))
			return (word & 0xff) + 1;
		is_checked |= is_branch_if_higher(decoding, distance);
	}
	return 0;
}

/* Whether an adr has just computed `table`. */
static gboolean thumb_points_at(const ArmDecoding *decoding, guint64 table)
{
	for (guint distance = 2; distance <= LOOK_BACK; distance += 2) {
		guint32 word = wide_before(decoding, distance);
		guint64 offset = table - ((decoding->address - distance + 4) & -(guint64)4);

		if ((word >> 16 & 0xf8ff) == (0xa000 | offset / 4) ||
		    (word & 0xfffff0ff) == (0xf20f0000 | offset))
			return TRUE;
	}
	return FALSE;
}

static guint count_thumb_branches(const ArmDecoding *decoding, guint64 table)
{
	guint count = 0;

	for (; count < MAX_BRANCHES; count++, table += 4) {
		if ((op_arm_code(decoding->target, table, 2) & 0xf800) != 0xf000 ||
		    (op_arm_code(decoding->target, table + 2, 2) & 0xd000) != 0x9000)
			break;
	}
	return count;
}

static gboolean is_table_load(guint32 word)
{
	return (word & 0xfff00ff0) == 0xf8500020; /* ldr reg, [base, index, lsl #2] */
}

/* GCC's computed goto sets the Thumb bit first, which its tail calls have no need to. */
static gboolean sets_thumb_bit(const ArmDecoding *decoding, guint reg)
{
	for (guint distance = 4; distance <= LOOK_BACK; distance += 2) {
		if ((wide_before(decoding, distance) & 0xffe0ffff) == (0xf0400001 | reg << 8))
			return TRUE;
	}
	return FALSE;
}

void op_thumb_refine_jump(ArmDecoding *decoding, guint32 word)
{
	OpInsn *insn = decoding->insn;
	guint64 table = (decoding->address + insn->size + 3) & -(guint64)4;
	gboolean follows_add = before(decoding, 2, 2) >> 8 == 0x44;

	if (insn->flow == OP_FLOW_RETURN && !follows_add)
		return;
	if (!thumb_points_at(decoding, table)) {
		if (insn->flow == OP_FLOW_TAIL && sets_thumb_bit(decoding, insn->target_reg))
			insn->flow = OP_FLOW_INDIRECT;
	} else if (is_table_load(word)) {
		use_table(decoding,
		          (OpJumpTable){ table, 0, op_thumb_case_count(decoding, word & 15), 4 });
	} else if (follows_add && is_table_load(wide_before(decoding, 6))) {
		use_table(decoding, (OpJumpTable){ table, table,
		                                   op_thumb_case_count(
							   decoding, wide_before(decoding, 6) & 15),
		                                   4, .is_signed = TRUE });
	} else {
		insn->flow = OP_FLOW_INDIRECT;
		use_table(decoding,
		          (OpJumpTable){ table, table, count_thumb_branches(decoding, table),
		                         .shift = 2 });
	}
}
