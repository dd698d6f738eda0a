/* AArch64: the order of its sources, its trampoline and its calls. */
#include "libop/unwind/arm64/arm64.h"

static gboolean follows_call(OpTarget *target, guint64 address)
{
	return address % 4 == 0 && op_arm64_is_call(op_arm64_read(target, address - 4));
}

static void *open_flow(OpTarget *target)
{
	static const OpDecoder decoder = {
		.decode = op_arm64_decode,
		.call_clobbers = 0x0007ffff,
		/* The PLT pushes x16 and x30 for the lazy binder. */
		.conventions = { { 0, 30 }, { -16, OPW_NO_REG, 8 } },
		.convention_count = 2,
		.syscalls = { .number_reg = 8,
		              .stack_reg = 1,
		              .clone = 220,
		              .clone3 = 435,
		              .exit = 93 },
	};

	return op_flow_open(target, &decoder);
}

static const OpRuleSource flow = OP_FLOW_SOURCE(open_flow);

const OpBackend op_backend_arm64 = {
	/* The code comes before CFI, which Clang leaves out for epilogues. */
	.sources =
		(const OpRuleSource *const[]){ &op_source_go, &op_source_trampolines, &flow,
	                                       &op_source_eh_frame, &op_source_debug_frame, NULL },
	.follows_call = follows_call,
	/* mov x8, #139; svc #0. The siginfo, 176 bytes of ucontext and the fault address come
	   first. */
	.trampolines =
		(const OpTrampoline[]){
			{ { 0xd2801168, 0xd4000001 }, 4, 2, .base_offset = 128 + 176 + 8 },
			{ { 0 } } },
};
