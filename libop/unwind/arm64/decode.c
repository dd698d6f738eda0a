#include "libop/unwind/arm64/arm64.h"

#define SP 31 /* or the zero register, depending on the operand */
#define LINK 30
#define NOP 0xd503201f
#define AUTIA1716 0xd503219f
#define LONGEST_START 128
#define PUSH_X16_LINK 0xa9bf7bf0

static guint32 field(guint32 word, guint low, guint width)
{
	return word >> low & ((1U << width) - 1);
}

static gint64 signed_field(guint32 word, guint low, guint width)
{
	return op_sign_extend(word >> low, width);
}

static guint rd(guint32 word)
{
	return field(word, 0, 5);
}

static guint rn(guint32 word)
{
	return field(word, 5, 5);
}

static guint rm(guint32 word)
{
	return field(word, 16, 5);
}

/* For an operand in which 31 is the zero register. */
static void clobber(OpInsn *insn, guint reg)
{
	if (reg != SP)
		insn->clobbers |= 1U << reg;
}

guint32 op_arm64_read(OpTarget *target, guint64 address)
{
	guint32 word = 0;

	op_target_read(target, address, &word, sizeof(word));
	return GUINT32_FROM_LE(word);
}

gboolean op_arm64_is_call(guint32 word)
{
	/* bl; blr, with or without authentication */
	return word >> 26 == 0x25 || (word & 0xfefff000) == 0xd63f0000;
}

static void decode_move_wide(guint32 word, OpInsn *insn)
{
	guint operation = field(word, 29, 2), shift = 16 * field(word, 21, 2);
	gint64 value = (guint64)field(word, 5, 16) << shift;

	if (rd(word) == SP)
		return;
	if (value < 0 || value > G_MAXINT32)
		clobber(insn, rd(word));
	else if (operation == 2)
		op_insn_effect(insn, OP_EFFECT_SET, rd(word), 0, value);
	else if (operation == 0 && word >> 31)
		op_insn_effect(insn, OP_EFFECT_SET, rd(word), 0, ~value);
	else if (operation == 3 && shift == 16 && !(word >> 31))
		op_insn_effect(insn, OP_EFFECT_SET_HIGH, rd(word), rd(word), value >> 16);
	else
		insn->clobbers |= 1U << rd(word);
}

static void decode_immediate(guint32 word, OpInsn *insn)
{
	guint group = field(word, 23, 3);
	gboolean sets_flags = group == 4 ? field(word, 29, 2) == 3 : field(word, 29, 1);
	gboolean may_write_sp = group >= 2 && group <= 4 && !sets_flags;
	gint32 amount = field(word, 10, 12) << 12 * field(word, 22, 1);

	if (group == 5)
		decode_move_wide(word, insn);
	else if (rd(word) == SP && !may_write_sp)
		return;
	else if (group == 2 && word >> 31)
		op_insn_effect(insn, OP_EFFECT_ADD, rd(word), rn(word),
		               field(word, 30, 1) ? -amount : amount);
	else
		insn->clobbers |= 1U << rd(word);
}

static void decode_register(guint32 word, OpInsn *insn)
{
	OpEffectKind sum = field(word, 30, 1) ? OP_EFFECT_SUB_REG : OP_EFFECT_ADD_REG;
	gboolean may_write_sp = (word & 0x3f200000) == 0x0b200000; /* add, sub: extended */
	gboolean is_plain_sum = (word & 0xbfe07c00) == 0x8b206000 ||
	                        ((word & 0xbfe0fc00) == 0x8b000000 && rn(word) != SP);

	/* A conditional compare has flags where others have rd. */
	if ((word & 0x1fe00000) == 0x1a400000 || (rd(word) == SP && !may_write_sp))
		return;
	/* Signing a pointer, or checking it, changes only bits that the walker strips. */
	if ((word & 0xffff8000) == 0xdac10000)
		return;
	if (is_plain_sum && rm(word) != SP)
		op_insn_effect(insn, sum, rd(word), rn(word), rm(word));
	else if ((word & 0xffe0ffe0) == 0xaa0003e0 && rm(word) != SP) /* mov */
		op_insn_effect(insn, OP_EFFECT_ADD, rd(word), rm(word), 0);
	else
		insn->clobbers |= 1U << rd(word);
}

/* A load or store of one register or two. */
typedef struct {
	guint regs[2];
	guint count;
	guint size; /* of each */
	gint32 offset;
	gboolean loads, is_vector, writes_back, is_post_indexed;
} Transfer;

static void add_transfer(guint32 word, const Transfer *transfer, OpInsn *insn)
{
	gint32 first = transfer->is_post_indexed ? 0 : transfer->offset;
	guint base = rn(word);
	/* If the base is loaded too, that has to come last. */
	gboolean backward = transfer->loads && transfer->count == 2 && transfer->regs[0] == base;

	if (transfer->writes_back && !transfer->is_post_indexed) {
		op_insn_effect(insn, OP_EFFECT_ADD, base, base, transfer->offset);
		first = 0;
	}
	for (guint step = 0; step < transfer->count; step++) {
		guint i = step ^ backward, reg = transfer->regs[i];
		gint32 at = first + (gint32)(i * transfer->size);
		gboolean is_word = !transfer->is_vector && transfer->size == 8 && reg != SP;

		if (transfer->loads && is_word)
			op_insn_effect(insn, OP_EFFECT_LOAD, reg, base, at);
		else if (transfer->loads && !transfer->is_vector)
			clobber(insn, reg);
		for (guint done = 0; !transfer->loads && done < transfer->size; done += 8)
			op_insn_effect(insn, OP_EFFECT_STORE, is_word ? reg : OPW_NO_REG, base,
			               (at + (gint32)done) & (transfer->size < 8 ? ~7 : ~0));
	}
	if (transfer->is_post_indexed)
		op_insn_effect(insn, OP_EFFECT_ADD, base, base, transfer->offset);
}

static void decode_pair(guint32 word, OpInsn *insn)
{
	guint kind = word >> 30, indexing = field(word, 23, 2);
	Transfer transfer = { .regs = { rd(word), field(word, 10, 5) },
		              .count = 2,
		              .loads = field(word, 22, 1),
		              .is_vector = field(word, 26, 1),
		              .writes_back = indexing & 1,
		              .is_post_indexed = indexing == 1 };

	transfer.size = 4 << (transfer.is_vector ? kind : kind >> 1);
	transfer.offset = signed_field(word, 15, 7) * transfer.size;
	add_transfer(word, &transfer, insn);
}

static void decode_single(guint32 word, OpInsn *insn)
{
	guint operation = field(word, 22, 2), indexing = field(word, 10, 2);
	Transfer transfer = { .regs = { rd(word) },
		              .count = 1,
		              .size = 1 << (word >> 30),
		              .is_vector = field(word, 26, 1) };

	transfer.loads = transfer.is_vector ? operation & 1 : operation != 0;
	if (transfer.is_vector && operation & 2)
		transfer.size = 16;
	if (!transfer.is_vector && transfer.size == 8 && operation == 2 &&
	    (field(word, 24, 1) || !field(word, 21, 1) || indexing == 2))
		return; /* a prefetch */
	if (field(word, 24, 1)) {
		transfer.offset = field(word, 10, 12) * transfer.size;
	} else if (!field(word, 21, 1)) {
		transfer.offset = signed_field(word, 12, 9);
		transfer.writes_back = indexing & 1;
		transfer.is_post_indexed = indexing == 1;
	} else {
		/* Indexed by a register (2), atomic (0), or authenticated with write-back (3). */
		if (!transfer.is_vector && (transfer.loads || indexing != 2))
			clobber(insn, rd(word));
		if (indexing == 3)
			insn->clobbers |= 1U << rn(word);
		return;
	}
	add_transfer(word, &transfer, insn);
}

static void decode_exclusive(guint32 word, OpInsn *insn)
{
	gboolean loads = field(word, 22, 1), is_pair = field(word, 21, 1);

	if (is_pair && (field(word, 23, 1) || !(word >> 31))) { /* cas, casp */
		clobber(insn, rm(word));
		clobber(insn, rm(word) | !field(word, 23, 1));
	} else if (loads) {
		clobber(insn, rd(word));
		clobber(insn, field(word, 10, 5));
	} else {
		clobber(insn, rm(word));
	}
}

static void decode_memory(guint32 word, guint64 address, OpInsn *insn)
{
	guint group = field(word, 28, 2);
	gboolean is_vector = field(word, 26, 1);

	if (group == 3) {
		decode_single(word, insn);
	} else if (group == 2) {
		decode_pair(word, insn);
	} else if (group == 1 && field(word, 24, 1)) {
		/* Memory tags, unscaled acquires, and copies that move their three operands. */
		insn->clobbers |= 1U << rn(word);
		clobber(insn, rd(word));
		clobber(insn, rm(word));
	} else if (group == 1) {
		insn->data = address + 4 * signed_field(word, 5, 19);
		insn->data_size = 4 << (is_vector ? word >> 30 : field(word, 30, 1));
		if (!is_vector)
			clobber(insn, rd(word));
	} else if (!is_vector) {
		decode_exclusive(word, insn);
	} else if (field(word, 23, 1)) {
		insn->clobbers |= 1U << rn(word);
	}
}

static gboolean begins_plt_entry(OpTarget *target, guint32 word, guint64 address)
{
	guint32 before;

	if (word == OP_ARM64_BTI_C || word == PUSH_X16_LINK) {
		guint32 next = op_arm64_read(target, address + 4);

		if (word == OP_ARM64_BTI_C && next == PUSH_X16_LINK)
			return TRUE;
		if (!op_arm64_is_stub_start(next) ||
		    !op_arm64_is_plt_load(op_arm64_read(target, address + 8)))
			return FALSE;
	} else if (!op_arm64_is_stub_start(word) ||
	           !op_arm64_is_plt_load(op_arm64_read(target, address + 4))) {
		return FALSE;
	}
	before = op_arm64_read(target, address - 4);
	return before != OP_ARM64_BTI_C && before != PUSH_X16_LINK;
}

/* glibc's _start ends by calling its main routine and abort. The stub for main follows at once. */
static gboolean begins_main_stub(OpTarget *target, guint32 word, guint64 address)
{
	guint64 entry;

	return (word == NOP || word == OP_ARM64_BTI_C) &&
	       op_arm64_read(target, address + 4) >> 26 == 5 &&
	       op_arm64_is_call(op_arm64_read(target, address - 4)) &&
	       op_arm64_is_call(op_arm64_read(target, address - 8)) &&
	       op_target_entry(target, &entry) && address - entry < LONGEST_START;
}

static OpFlowKind classify_jump(OpTarget *target, guint reg, guint64 address)
{
	guint32 before = op_arm64_read(target, address - 4);

	if (reg != 16 && reg != 17)
		return OP_FLOW_INDIRECT;
	if (before == AUTIA1716 || (before & 0xffc003ff) == 0x91000210) /* add x16, x16, #slot */
		return OP_FLOW_LEAVE;
	/* A switch adds its table's entry just before. */
	return (before & 0xff00001f) == (0x8b000000 | reg) ? OP_FLOW_INDIRECT : OP_FLOW_TAIL;
}

static void branch(OpInsn *insn, guint64 address, gint64 words, guint flags)
{
	insn->flow = OP_FLOW_JUMP;
	insn->target = address + 4 * words;
	insn->flags |= flags;
}

static void decode_control(OpTarget *target, guint32 word, guint64 address, OpInsn *insn)
{
	static const guint8 on_result[] = { OP_INSN_IF_ZERO, OP_INSN_IF_NONZERO };

	if (field(word, 26, 5) == 5) {
		branch(insn, address, signed_field(word, 0, 26), 0);
		insn->flow = word >> 31 ? OP_FLOW_CALL : OP_FLOW_JUMP;
	} else if (field(word, 25, 6) == 0x1a) { /* cbz, cbnz */
		branch(insn, address, signed_field(word, 5, 19),
		       OP_INSN_MAY_SKIP | (rd(word) == 0 ? on_result[field(word, 24, 1)] : 0));
	} else if (field(word, 25, 6) == 0x1b) { /* tbz, tbnz */
		branch(insn, address, signed_field(word, 5, 14), OP_INSN_MAY_SKIP);
	} else if (word >> 24 == 0x54) {
		branch(insn, address, signed_field(word, 5, 19),
		       OP_INSN_MAY_SKIP | (field(word, 1, 3) == 0 ? on_result[word & 1] : 0));
	} else if (op_arm64_is_call(word)) {
		insn->flow = OP_FLOW_CALL;
		insn->target_reg = rn(word);
	} else if ((word & 0xfffff000) == 0xd65f0000) {
		insn->flow = OP_FLOW_RETURN;
		/* By way of a copy, since a jump to the link register itself could be a switch. */
		op_insn_effect(insn, OP_EFFECT_ADD, OP_REG_TEMP,
		               field(word, 11, 1) ? LINK : rn(word), 0);
		insn->target_reg = OP_REG_TEMP;
	} else if ((word & 0xfefff000) == 0xd61f0000) {
		insn->flow = classify_jump(target, rn(word), address);
		insn->target_reg = rn(word);
	} else if ((word & 0xffe0001c) == 0xd4000000) { /* svc, hvc, smc */
		insn->flow = OP_FLOW_SYSCALL;
		clobber(insn, 0);
	} else if (word >> 24 != 0xd5) { /* brk, hlt, eret */
		insn->flow = OP_FLOW_TRAP;
	} else if (field(word, 21, 1)) { /* mrs */
		clobber(insn, rd(word));
	} else if (word == NOP) {
		insn->flags |= OP_INSN_PADDING;
	}
}

/* Of floating-point, SIMD and SVE instructions, only these write a general register. */
static void decode_vector(guint32 word, OpInsn *insn)
{
	static const guint32 writers[][2] = {
		{ 0x5f22fc00, 0x1e200000 }, /* fcvt to an integer */
		{ 0x5f27fc00, 0x1e260000 }, /* fmov, fjcvtzs */
		{ 0x5f260000, 0x1e000000 }, /* fcvt to fixed point */
		{ 0xbfe0ec00, 0x0e002c00 }, /* smov, umov */
		{ 0xffe0f000, 0x04a05000 }, /* rdvl */
		{ 0xff20e000, 0x0420e000 }, /* cnt, inc and dec by elements */
		{ 0xff38c200, 0x25208000 }, /* cntp */
		{ 0xff38f800, 0x25288800 }, /* inc and dec by a predicate */
		{ 0xff2ee000, 0x0520a000 }, /* last, clast */
	};

	if ((word & 0xffa0f000) == 0x04205000) /* addvl, addpl */
		insn->clobbers |= 1U << rd(word);
	for (gsize i = 0; i < G_N_ELEMENTS(writers); i++) {
		if ((word & writers[i][0]) == writers[i][1])
			clobber(insn, rd(word));
	}
}

gboolean op_arm64_decode(OpTarget *target, OpBytes code, guint64 address, G_GNUC_UNUSED guint mode,
                         OpInsn *insn)
{
	guint32 word;
	guint group;

	code.big_endian = FALSE;
	word = op_bytes_uint(&code, 4);
	group = field(word, 25, 4);
	insn->size = 4;
	if (code.overrun)
		return FALSE;
	if (begins_plt_entry(target, word, address))
		insn->flags |= OP_INSN_BEGINS;
	if (begins_main_stub(target, word, address)) {
		insn->flags |= OP_INSN_BEGINS;
	} else if (word >> 16 == 0) { /* udf */
		insn->flow = OP_FLOW_TRAP;
		insn->flags |= OP_INSN_PADDING;
	} else if (group >> 1 == 4) {
		decode_immediate(word, insn);
	} else if (group >> 1 == 5) {
		decode_control(target, word, address, insn);
	} else if ((group & 5) == 4) {
		decode_memory(word, address, insn);
	} else if ((group & 7) == 5) {
		decode_register(word, insn);
	} else if ((group & 7) == 7 || group == 2) {
		decode_vector(word, insn);
	} else {
		return FALSE;
	}
	return TRUE;
}
