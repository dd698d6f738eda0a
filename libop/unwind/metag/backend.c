/* Meta: its sources, its calls, and the kernel's interrupt frames. */
#include "libop/unwind/metag/metag.h"

static gboolean is_call(OpTarget *target, guint64 address)
{
	guint8 buffer[4];
	OpBytes code = op_target_read(target, address, buffer, sizeof(buffer));
	OpInsn insn = { 0 };

	return address % 4 == 0 && op_metag_decode(target, code, address, 0, &insn) &&
	       insn.flow == OP_FLOW_CALL;
}

static gboolean follows_call(OpTarget *target, guint64 address, G_GNUC_UNUSED guint64 *callee)
{
	return is_call(target, address - 4);
}

/* Every interrupt and system call enters Linux through this function. */
static void *open_interrupts(OpTarget *target)
{
	GElf_Sym entry;

	return op_image_find_symbol(op_target_image(target), "___TBIBoingVec", &entry)
	               ? g_memdup2(&entry, sizeof(entry))
	               : NULL;
}

/* At its calls, the frame pointer is known to point at the interrupted registers. */
static void interrupt_spans(OpTarget *target, void *state, guint64 start, guint64 end,
                            GArray *spans)
{
	static const struct opw_rule unknown = { .kind = OPW_RULE_UNKNOWN };
	static const struct opw_rule interrupt = { .kind = OPW_RULE_SIGNAL,
		                                   .base_reg = OP_METAG_FRAME_POINTER };
	const GElf_Sym *entry = state;

	end = MIN(end, entry->st_value + entry->st_size);
	for (guint64 at = MAX(start, entry->st_value) & ~3ULL; at < end; at += 4)
		op_spans_add(spans, at, at + 4, is_call(target, at) ? &interrupt : &unknown);
}

static const OpDecoder *find_decoder(G_GNUC_UNUSED OpTarget *target)
{
	/* A callee preserves D0.5 to D1.7 and the four address registers. */
	static const OpDecoder decoder = {
		.decode = op_metag_decode,
		.call_clobbers = 0x03ff,
		.conventions = { { 0, OP_METAG_RETURN_POINTER } },
		.convention_count = 1,
		/* The number goes in D1Re0, and the second argument in D0Ar2. */
		.syscalls = { .number_reg = 1, .stack_reg = 6, .clone = 220, .exit = 93 },
	};

	return &decoder;
}

static const OpRuleSource interrupts = { .open = open_interrupts,
	                                 .free = g_free,
	                                 .spans = interrupt_spans };

/* CFI is left out: its register numbers could not be checked against any compiler's. */
const OpBackend op_backend_metag = {
	.sources = (const OpRuleSource *const[]){ &interrupts, &op_source_flow, NULL },
	.follows_call = follows_call,
	.decoder = find_decoder,
};
