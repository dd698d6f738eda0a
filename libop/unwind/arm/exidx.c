/*
 * .ARM.exidx, the tables of ARM's exception-handling ABI. They describe a function only where it
 * can throw, which is at its calls, and the linker merges the entries of neighbours that agree.
 */
#include "libop/unwind/arm/arm.h"

#define ENTRY_SIZE 8
#define CANNOT_UNWIND 1
#define COMPACT 0x80000000U
#define FINISH 0xb0
#define MAX_WORDS 16
#define MAX_ENTRIES (1 << 20)
#define NOT_SAVED G_MININT64

/* The virtual stack pointer is base_reg + offset; saved registers lie at base_reg + saved[]. */
typedef struct {
	guint base_reg;
	gint64 offset;
	gint64 saved[16];
} Frame;

static guint64 read_place(OpTarget *target, guint64 address)
{
	return (address + op_sign_extend(op_arm_data(target, address), 31)) & G_MAXUINT32;
}

static void *exidx_open(OpTarget *target)
{
	return (void *)op_image_segment(op_target_image(target), PT_ARM_EXIDX);
}

static guint entry_count(const GElf_Phdr *table)
{
	return MIN(table->p_filesz / ENTRY_SIZE, MAX_ENTRIES);
}

static guint64 entry_address(const GElf_Phdr *table, guint index)
{
	return table->p_vaddr + (guint64)index * ENTRY_SIZE;
}

static guint64 entry_start(OpTarget *target, const GElf_Phdr *table, guint index)
{
	return read_place(target, entry_address(table, index)) & ~(guint64)1;
}

/* Copies an entry's instructions, most significant byte first. */
static OpBytes read_instructions(OpTarget *target, guint64 entry, guint32 words[MAX_WORDS])
{
	guint64 address = entry + 4;
	guint32 first = op_arm_data(target, address);
	guint count = 1, skip = 1;

	if (first == CANNOT_UNWIND)
		return op_bytes(NULL, 0, FALSE);
	if (!(first & COMPACT)) {
		address = read_place(target, address);
		first = op_arm_data(target, address);
	}
	if (!(first & COMPACT)) { /* the GNU personality routines share this layout */
		address += 4;
		count += op_arm_data(target, address) >> 24;
	} else if (first >> 24 != COMPACT >> 24) {
		count += arm_bits(first, 23, 16);
		skip = 2;
	}
	if (count > MAX_WORDS || first >> 24 > (COMPACT >> 24) + 2)
		return op_bytes(NULL, 0, FALSE);
	for (guint i = 0; i < count; i++)
		words[i] = GUINT32_TO_BE(op_arm_data(target, address + 4 * i));
	return op_bytes((guint8 *)words + skip, 4 * count - skip, TRUE);
}

static gboolean pop(Frame *frame, guint32 list)
{
	for (guint32 rest = list; rest; rest &= rest - 1, frame->offset += 4)
		frame->saved[__builtin_ctz(rest)] = frame->offset;
	return list && !(list & (1U << ARM_SP | 1U << ARM_PC));
}

static gboolean switch_base(Frame *frame, guint reg)
{
	for (guint i = 0; i < G_N_ELEMENTS(frame->saved); i++) {
		if (frame->saved[i] != NOT_SAVED)
			return FALSE;
	}
	frame->base_reg = reg;
	frame->offset = 0;
	return reg != ARM_SP && reg != ARM_PC;
}

/* Returns FALSE for an instruction that refuses to unwind, or that no rule can express. */
static gboolean run_instruction(Frame *frame, guint code, OpBytes *rest)
{
	if (code < 0x80)
		frame->offset += (code & 0x40 ? -4 : 4) * (gint64)((code & 0x3f) + 1);
	else if (code < 0x90)
		return pop(frame, (code & 0xf) << 12 | op_bytes_uint(rest, 1) << 4);
	else if (code < 0xa0)
		return switch_base(frame, code & 0xf);
	else if (code < 0xb0)
		return pop(frame, ((2U << (code & 7)) - 1) << 4 | (code & 8 ? 1U << ARM_LR : 0));
	else if (code == 0xb1)
		return pop(frame, op_bytes_uint(rest, 1) & 0xf);
	else if (code == 0xb2)
		frame->offset += 0x204 + 4 * (gint64)(op_bytes_uleb(rest) & G_MAXUINT32);
	else if (code == 0xb3 || code == 0xc8 || code == 0xc9) /* a range of VFP registers */
		frame->offset += 8 * ((op_bytes_uint(rest, 1) & 0xf) + 1) + (code == 0xb3 ? 4 : 0);
	else if (code >> 3 == 0xb8 >> 3 || code >> 3 == 0xd0 >> 3) /* from d8 on */
		frame->offset += 8 * ((code & 7) + 1) + (code < 0xd0 ? 4 : 0);
	else
		return code == FINISH;
	return TRUE;
}

static gboolean find_rule(OpTarget *target, guint64 entry, struct opw_rule *rule)
{
	const struct opw_abi *abi = &op_target_arch(target)->abi;
	const guint regs[OPW_SLOTS] = { abi->frame_regs[0], abi->frame_regs[1], ARM_LR };
	guint32 words[MAX_WORDS];
	OpBytes instructions = read_instructions(target, entry, words);
	Frame frame = { ARM_SP };

	for (guint i = 0; i < G_N_ELEMENTS(frame.saved); i++)
		frame.saved[i] = NOT_SAVED;
	for (guint code = 0; code != FINISH && op_bytes_left(&instructions);) {
		code = op_bytes_uint(&instructions, 1);
		if (!run_instruction(&frame, code, &instructions))
			return FALSE;
	}
	*rule = (struct opw_rule){ .kind = OPW_RULE_FRAME,
		                   .base_reg = frame.base_reg,
		                   .base_offset = frame.offset,
		                   .clobbers = op_untracked_regs(op_target_arch(target)) };
	for (guint slot = 0; slot < OPW_SLOTS; slot++) {
		if (frame.saved[regs[slot]] == NOT_SAVED)
			continue;
		rule->slots[slot] = frame.saved[regs[slot]] - frame.offset;
		rule->flags |= 1 << slot;
		if (rule->slots[slot] != frame.saved[regs[slot]] - frame.offset)
			return FALSE;
	}
	return !instructions.overrun && rule->base_offset == frame.offset &&
	       rule->flags & OPW_SAVES_RETURN;
}

static void exidx_spans(OpTarget *target, void *state, guint64 start, guint64 end, GArray *spans)
{
	const GElf_Phdr *table = state;
	guint count = entry_count(table), index = 0;
	struct opw_rule rule;

	for (guint high = count; high - index > 1;) {
		guint middle = index + (high - index) / 2;

		*(entry_start(target, table, middle) <= start ? &index : &high) = middle;
	}
	for (; index < count; index++) {
		guint64 from = entry_start(target, table, index);
		guint64 to = index + 1 < count ? entry_start(target, table, index + 1) : end;

		if (from >= end || to < from)
			break;
		if (find_rule(target, entry_address(table, index), &rule))
			op_spans_add(spans, from, to, &rule);
	}
}

const OpRuleSource op_source_exidx = { .open = exidx_open, .spans = exidx_spans };

/* An entry that cannot unwind may be the linker's, at the end of some other code. */
void op_exidx_list_starts(OpTarget *target, GArray *starts)
{
	const GElf_Phdr *table = op_target_state(target, &op_source_exidx);

	for (guint index = 0; table && index < entry_count(table); index++) {
		guint32 data = op_arm_data(target, entry_address(table, index) + 4);
		guint64 start = entry_start(target, table, index);

		if (!data)
			break;
		if (data != CANNOT_UNWIND)
			g_array_append_val(starts, start);
	}
}
