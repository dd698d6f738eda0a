/* AArch64: the order of its sources, its trampoline and its calls. */
#include "libop/unwind/arm64/arm64.h"

#define BL 0x25

static gboolean follows_call(OpTarget *target, guint64 address, guint64 *callee)
{
	guint32 word = op_arm64_read(target, address - 4);

	if (word >> 26 == BL)
		*callee = address - 4 + op_sign_extend(word, 26) * 4;
	return address % 4 == 0 && op_arm64_is_call(word);
}

/* A PLT entry is "adrp x16, page; ldr x17, [x16, #slot]", perhaps after a bti. */
static gboolean stub_never_returns(OpTarget *target, guint64 address)
{
	guint32 page, load;

	if (op_arm64_read(target, address) == OP_ARM64_BTI_C)
		address += 4;
	page = op_arm64_read(target, address);
	load = op_arm64_read(target, address + 4);
	return op_arm64_is_stub_start(page) && op_arm64_is_plt_load(load) &&
	       op_import_never_returns(
		       target,
		       (address & -(guint64)4096) +
			       op_sign_extend((page >> 5 & 0x7ffff) << 2 | (page >> 29 & 3), 21) *
				       4096 +
			       (guint64)(load >> 10 & 0xfff) * 8);
}

static const OpRuleSource *const tables[] = { &op_source_eh_frame, &op_source_debug_frame, NULL };

static const OpDecoder *find_decoder(G_GNUC_UNUSED OpTarget *target)
{
	static const OpDecoder decoder = {
		.decode = op_arm64_decode,
		.stub_never_returns = stub_never_returns,
		.tables = tables,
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

	return &decoder;
}

/* Clang's CFI leaves out epilogues, so a frame that it describes may be gone. The rest holds. */
static void frameless_spans(OpTarget *target, G_GNUC_UNUSED void *state, guint64 start, guint64 end,
                            GArray *spans)
{
	op_target_spans(target, &op_source_eh_frame, start, end, spans);
	for (guint i = 0; i < spans->len; i++) {
		struct opw_rule *rule = &g_array_index(spans, OpSpan, i).rule;

		if (rule->kind == OPW_RULE_FRAME && rule->base_offset)
			*rule = (struct opw_rule){ .kind = OPW_RULE_UNKNOWN };
	}
}

static const OpRuleSource frameless = { .spans = frameless_spans };

const OpBackend op_backend_arm64 = {
	.sources = (const OpRuleSource *const[]){ &op_source_go, &op_source_trampolines,
	                                          &op_source_flow, &frameless, NULL },
	.follows_call = follows_call,
	.decoder = find_decoder,
	/* mov x8, #139; svc #0. The siginfo, 176 bytes of ucontext and the fault address come
	   first. */
	.trampolines =
		(const OpTrampoline[]){
			{ { 0xd2801168, 0xd4000001 }, 4, 2, .base_offset = 128 + 176 + 8 },
			{ { 0 } } },
};
