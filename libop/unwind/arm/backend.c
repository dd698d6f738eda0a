/* 32-bit ARM: the order of its sources, its trampolines and its calls. */
#include "libop/unwind/arm/arm.h"

/* From the stack pointer to arm_r0, past the start of the ucontext and of its sigcontext. */
#define SIGNAL_FRAME 32
#define RT_SIGNAL_FRAME (128 + SIGNAL_FRAME) /* the siginfo comes first */

static gboolean decode(OpTarget *target, OpBytes code, guint64 address, guint mode, OpInsn *insn)
{
	guint ahead = mode == ARM_MODE_ARM ? 8 : 4;
	ArmDecoding decoding = { target, insn, address, (address + ahead) & -(guint64)4 };

	code.big_endian = code.big_endian && op_target_has_big_endian_code(target);
	if (mode != ARM_MODE_ARM)
		return op_thumb_decode(&decoding, code, mode);
	return address % 4 == 0 && op_arm_decode(&decoding, op_bytes_uint(&code, 4));
}

static gboolean follows_call(OpTarget *target, guint64 address, guint64 *callee)
{
	static const guint8 forms[][2] = { { 4, ARM_MODE_THUMB },
		                           { 2, ARM_MODE_THUMB },
		                           { 4, ARM_MODE_ARM } };
	guint calls = 0;

	for (gsize i = 0; i < G_N_ELEMENTS(forms) && address % 2 == 0; i++) {
		guint8 buffer[4], size = forms[i][0];
		OpBytes code = op_target_read(target, address - size, buffer, size);
		OpInsn insn = { 0 };

		if (op_bytes_left(&code) == size &&
		    decode(target, code, address - size, forms[i][1], &insn) && insn.size == size &&
		    insn.flow == OP_FLOW_CALL)
			*callee = calls++ || !insn.target ? 0 : insn.target + insn.target_mode;
	}
	return calls > 0;
}

/* CFI only advises the analysis of the code, because Clang leaves it out for epilogues. */
static const OpRuleSource *const tables[] = { &op_source_eh_frame, &op_source_debug_frame,
	                                      &op_source_exidx, NULL };

static const OpDecoder decoder = {
	.decode = decode,
	.list_starts = op_exidx_list_starts,
	.tables = tables,
	.stub_never_returns = op_arm_stub_never_returns,
	.call_clobbers = 0xf | 1 << ARM_IP,
	/* The PLT's header pushes lr before it jumps to the lazy binder. */
	.conventions = { { 0, ARM_LR }, { -4, OPW_NO_REG } },
	.convention_count = 2,
	.odd_code = OP_ODD_IS_MODE_1,
	.syscalls = { .number_reg = 7, .stack_reg = 1, .clone = 120, .clone3 = 435, .exit = 1 },
};

static const OpDecoder *find_decoder(G_GNUC_UNUSED OpTarget *target)
{
	return &decoder;
}

static const OpRuleSource *const sources[] = {
	&op_source_go,
	&op_source_trampolines,
	&op_source_flow,
	NULL,
};

/* Each is "mov r7, #number; svc": the C libraries' in ARM and Thumb, and the kernel's. */
static const OpTrampoline trampolines[] = {
	{ { 0xe3a07077, 0xef000000 }, 4, 2, .base_offset = SIGNAL_FRAME },
	{ { 0xe3a070ad, 0xef000000 }, 4, 2, .base_offset = RT_SIGNAL_FRAME },
	{ { 0xf04f, 0x0777, 0xdf00 }, 2, 3, .base_offset = SIGNAL_FRAME },
	{ { 0xf04f, 0x07ad, 0xdf00 }, 2, 3, .base_offset = RT_SIGNAL_FRAME },
	/* With glibc's padding, which is where a thread stands during the system call. */
	{ { 0xf04f, 0x0777, 0xdf00, 0xbf00 }, 2, 4, .base_offset = SIGNAL_FRAME },
	{ { 0xf04f, 0x07ad, 0xdf00, 0xbf00 }, 2, 4, .base_offset = RT_SIGNAL_FRAME },
	{ { 0xe3a07077, 0xef900077 }, 4, 2, .base_offset = SIGNAL_FRAME },
	{ { 0xe3a070ad, 0xef9000ad }, 4, 2, .base_offset = RT_SIGNAL_FRAME },
	{ { 0x2777, 0xdf00 }, 2, 2, .base_offset = SIGNAL_FRAME },
	{ { 0x27ad, 0xdf00 }, 2, 2, .base_offset = RT_SIGNAL_FRAME },
	/* The end of glibc's setcontext, and the start of its __startcontext. */
	{ { 0xe89ec000, 0xe320f000, 0xe1b00004 }, 4, 3, .entry_at = 8 },
	{ { 0 } },
};

const OpBackend op_backend_arm = {
	.sources = sources,
	.trampolines = trampolines,
	.follows_call = follows_call,
	.decoder = find_decoder,
};
