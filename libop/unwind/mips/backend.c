/* MIPS: the order of its sources, its trampolines and its calls. */
#include "libop/unwind/mips/mips.h"

#define HAS_COMPRESSED_CODE 0x06000000 /* in e_flags: MIPS16 or microMIPS */
#define SYSCALL 0x0000000c
#define LOAD_V0(number) (0x24020000 + (number))

/* Every signal frame begins with room for the handler's arguments, and padding. */
#define SIGNAL_FRAME 24
#define SIGINFO_SIZE 128

static gboolean has_compressed_code(OpTarget *target)
{
	return (op_image_header(op_target_image(target))->e_flags & HAS_COMPRESSED_CODE) != 0;
}

static gboolean is_call(OpTarget *target, guint64 address, gboolean is_delayed, guint64 *callee)
{
	guint8 buffer[4];
	OpBytes code = op_target_read(target, address, buffer, sizeof(buffer));
	OpInsn insn = { 0 };

	if (!op_mips_decode(target, code, address, 0, &insn) || insn.flow != OP_FLOW_CALL ||
	    !(insn.flags & OP_INSN_DELAYED) != !is_delayed)
		return FALSE;
	/* The decoder would misread the code that jalx calls. */
	*callee = has_compressed_code(target) ? 0 : insn.target;
	return TRUE;
}

static gboolean follows_call(OpTarget *target, guint64 address, guint64 *callee)
{
	if (address % 2)
		return has_compressed_code(target);
	return address % 4 == 0 && (is_call(target, address - 8, TRUE, callee) ||
	                            is_call(target, address - 4, FALSE, callee));
}

/* CFI only advises the analysis of the code, because Clang leaves it out for epilogues. */
static const OpRuleSource *const tables[] = { &op_source_eh_frame, &op_source_debug_frame,
	                                      &op_source_pdr, NULL };

#define EITHER_ABI                                                                                 \
	.decode = op_mips_decode, .list_starts = op_pdr_list_starts, .tables = tables,             \
	.call_clobbers = 0x0f00fffe, .conventions = { { 0, MIPS_RA }, { 0, MIPS_T7 } },            \
	.convention_count = 2, .mcount_reg = MIPS_AT, .odd_code = OP_ODD_IS_UNSUPPORTED

static const OpDecoder o32 = {
	EITHER_ABI,
	.mcount_pops = 8,
	.syscalls = { MIPS_V0, MIPS_A1, .clone = 4120, .clone3 = 4435, .exit = 4001,
	              .result_reg = MIPS_V0 },
};

static const OpDecoder n64 = {
	EITHER_ABI,
	.syscalls = { MIPS_V0, MIPS_A1, .clone = 5055, .clone3 = 5435, .exit = 5058,
	              .result_reg = MIPS_V0 },
};

static const OpDecoder *find_decoder(OpTarget *target)
{
	return op_target_arch(target)->abi.word_size == 4 ? &o32 : &n64;
}

static void compressed_spans(OpTarget *target, G_GNUC_UNUSED void *state, guint64 start,
                             guint64 end, GArray *spans)
{
	if (has_compressed_code(target))
		op_spans_add(spans, start, end, &(struct opw_rule){ .kind = OPW_RULE_UNSUPPORTED });
}

/* In a file that has such code, it is all that the analysis of MIPS32 code could not explain. */
static const OpRuleSource compressed = { .spans = compressed_spans };

static const OpRuleSource *const sources[] = {
	&op_source_go, &op_source_trampolines, &op_source_flow, &compressed, NULL,
};

/* glibc's: nop; move gp, s1; beqz s0; move a0, zero; move a0, s0 */
#define END_OF_MAKECONTEXT                                                                         \
	{                                                                                          \
		{ 0, 0x0220e025, 0x12000007, 0x00002025, 0x02002025 }, 4, 5, .entry_at = 4         \
	}

/* An rt frame has the siginfo and the start of the ucontext before the sigcontext. */
static const OpTrampoline o32_trampolines[] = {
	{ { LOAD_V0(4119), SYSCALL }, 4, 2, .base_offset = SIGNAL_FRAME },
	{ { LOAD_V0(4193), SYSCALL }, 4, 2, .base_offset = SIGNAL_FRAME + SIGINFO_SIZE + 24 },
	END_OF_MAKECONTEXT,
	{ { 0 } },
};

static const OpTrampoline n64_trampolines[] = {
	{ { LOAD_V0(5211), SYSCALL }, 4, 2, .base_offset = SIGNAL_FRAME + SIGINFO_SIZE + 40 },
	END_OF_MAKECONTEXT,
	{ { 0 } },
};

const OpBackend op_backend_mips = { sources, o32_trampolines, follows_call, find_decoder };
const OpBackend op_backend_mips64 = { sources, n64_trampolines, follows_call, find_decoder };
