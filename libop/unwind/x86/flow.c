/* The flow analysis, for x86 code without CFI: musl, crt's stubs and hand-written assembly. */
#include "libop/unwind/x86/x86.h"

#define MAX_PADDING 31

/* i386 code calls "mov (%esp),%REG; ret" for its address, with no frame and outside the ABI. */
static void inline_pc_thunk(OpTarget *target, OpInsn *insn)
{
	guint8 buffer[4];
	OpBytes callee = op_target_read(target, insn->target, buffer, sizeof(buffer));
	guint32 code = op_bytes_uint(&callee, sizeof(buffer));

	if ((code & 0xffffc7ff) != 0xc324048b)
		return;
	insn->flow = OP_FLOW_NEXT;
	insn->clobbers = 1U << (code >> 11 & 7);
}

/* musl sets the number of a system call with "xor %eax,%eax; mov $N,%al". */
static void join_short_constant(OpBytes code, OpInsn *insn)
{
	guint32 pair = op_bytes_uint(&code, 4);

	if ((pair & 0xffffff) != 0xb0c031)
		return;
	insn->size = 4;
	insn->clobbers = 0;
	op_insn_effect(insn, OP_EFFECT_SET, 0, 0, pair >> 24);
}

static gboolean decode(OpTarget *target, OpBytes code, guint64 address, G_GNUC_UNUSED guint mode,
                       OpInsn *insn)
{
	const struct opw_arch *arch = op_target_arch(target);

	if (!op_x86_decode(arch, code, address, insn))
		return FALSE;
	join_short_constant(code, insn);
	if (insn->flow == OP_FLOW_CALL && insn->target && arch->abi.word_size == 4)
		inline_pc_thunk(target, insn);
	return TRUE;
}

/* Whether a return and then nothing but padding come before `address`. */
static gboolean follows_end(OpTarget *target, guint64 address)
{
	guint8 buffer[MAX_PADDING + 1];
	gsize reach = address % 16 ? 1 : sizeof(buffer);
	OpBytes before = op_target_read(target, address - reach, buffer, reach);
	const guint8 *ret = memrchr(before.at, 0xc3, op_bytes_left(&before));
	OpInsn insn;

	if (!ret || op_bytes_left(&before) < reach)
		return FALSE;
	for (before.at = ret + 1; op_bytes_left(&before); op_bytes_take(&before, insn.size)) {
		if (!op_x86_decode(op_target_arch(target), before, 0, &insn) ||
		    !(insn.flags & OP_INSN_PADDING))
			return FALSE;
	}
	/* Without padding, the byte could be an operand. A saved register's push bears it out. */
	before = op_target_read(target, address, buffer, 2);

	guint next = op_bytes_uint(&before, 2);

	return reach > 1 || (next & 0xff) == 0x53 || (next & 0xff) == 0x55 ||
	       (next & 0xfcff) == 0x5441;
}

static const OpDecoder decoder_64 = {
	.decode = decode,
	.follows_end = follows_end,
	.summarize = op_x86_summarize,
	.call_clobbers = 0x0f37, /* all but rbx, rbp, rsp and r12 to r15 */
	.conventions = { { -8, OPW_NO_REG } },
	.convention_count = 1,
	.syscalls = { .number_reg = 0, .stack_reg = 4, .clone = 56, .clone3 = 435, .exit = 60 },
};

static const OpDecoder decoder_32 = {
	.decode = decode,
	.follows_end = follows_end,
	.summarize = op_x86_summarize,
	.popped_by = op_x86_popped_by,
	.call_clobbers = 0x07, /* eax, ecx and edx */
	.conventions = { { -4, OPW_NO_REG } },
	.convention_count = 1,
	.syscalls = { .number_reg = 0, .stack_reg = 1, .clone = 120, .clone3 = 435, .exit = 1 },
};

const OpDecoder *op_x86_decoder(OpTarget *target)
{
	return op_target_arch(target)->abi.word_size == 8 ? &decoder_64 : &decoder_32;
}
