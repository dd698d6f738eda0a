/* x86-64 and i386: the order of their sources, their trampolines and their calls. */
#include "libop/unwind/x86/x86.h"

#define LONGEST_CALL 7 /* without prefixes */

/* The length of "ff /2" with this ModRM byte, which the SIB byte `next` may follow. */
static guint indirect_call_length(guint8 modrm, guint8 next)
{
	guint mod = modrm >> 6, rm = modrm & 7;
	guint base = rm == 4 ? next & 7 : rm;

	if ((modrm >> 3 & 7) != 2)
		return 0;
	if (mod == 3)
		return 2;
	return 2 + (rm == 4) + (mod == 1) + 4 * (mod == 2 || (mod == 0 && base == 5));
}

static gboolean follows_call(OpTarget *target, guint64 address, guint64 *callee)
{
	guint8 code[LONGEST_CALL + 1] = { 0 };
	const guint8 *end = code + LONGEST_CALL;
	guint64 low, high;

	if (!op_target_code_range(target, address - 1, &low, &high))
		return FALSE;

	gsize size = MIN(address - low, LONGEST_CALL);
	OpBytes read = op_target_read(target, address - size, code + LONGEST_CALL - size, size);
	OpBytes distance = op_bytes(end - 4, 4, FALSE);
	guint64 direct =
		(address + op_bytes_int(&distance, 4)) & op_target_arch(target)->abi.address_mask;

	/* A file that has been cut short says nothing against a caller. */
	if (op_bytes_left(&read) < size)
		return TRUE;
	for (guint length = 2; length <= LONGEST_CALL; length++) {
		const guint8 *call = end - length;

		if (call[0] == 0xff && indirect_call_length(call[1], call[2]) == length)
			return TRUE;
	}
	if (end[-5] != 0xe8 || !op_target_code_range(target, direct, &low, &high))
		return FALSE;
	/* A call into itself is one that the dynamic linker completes. */
	*callee = address - direct < 5 ? 0 : direct;
	return TRUE;
}

static OpCallFit seems_to_jump(OpBytes code, guint64 address, guint64 start, guint64 end)
{
	OpCallFit fit = OP_CALL_STRAYS;

	for (const guint8 *at = code.at; code.end - at >= 2; at++) {
		guint8 before = at > code.at ? at[-1] : 0;

		/* After another 0xff, that byte is most likely the end of a negative number. */
		if (*at == 0xff && (at[1] >> 3 & 7) == 4 && before != 0xff) {
			fit = OP_CALL_MAY_LEAD;
		} else if ((*at == 0xe9 || (before == 0x0f && *at >> 4 == 8)) &&
		           code.end - at >= 5) {
			OpBytes distance = op_bytes(at + 1, 4, FALSE);

			if (address + (at + 5 - code.at) + op_bytes_int(&distance, 4) - start <
			    end - start)
				return OP_CALL_LEADS;
		}
	}
	return fit;
}

static void late_trampoline_spans(OpTarget *target, G_GNUC_UNUSED void *state, guint64 start,
                                  guint64 end, GArray *spans)
{
	op_target_spans(target, &op_source_trampolines, start, end, spans);
}

/* The tables leave a gap after most functions. Only one that a walk meets is worth reading. */
static const OpRuleSource late_trampolines = { .is_slow = TRUE, .spans = late_trampoline_spans };

static const OpRuleSource *const sources[] = {
	&op_source_go,
	&op_source_x86_libc,
	&op_source_x86_mistakes,
	&op_source_x86_popped,
	&op_source_eh_frame,
	&op_source_debug_frame,
	&late_trampolines,
	&op_source_x86_plt,
	&op_source_x86_v8,
	&op_source_flow,
	NULL,
};

/* The handler has returned, so the stack pointer is at the ucontext, or at i386's arguments. */
const OpBackend op_backend_x86_64 = {
	.sources = sources,
	.follows_call = follows_call,
	.decoder = op_x86_decoder,
	.seems_to_jump = seems_to_jump,
	.trampolines =
		(const OpTrampoline[]){
			/* mov $15, %rax or %eax; syscall */
			{ { 0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05 }, 1, 9, .base_offset = 40 },
			{ { 0xb8, 15, 0, 0, 0, 0x0f, 0x05 }, 1, 7, .base_offset = 40 },
			{ { 0 } },
		},
};

const OpBackend op_backend_i386 = {
	.sources = sources,
	.follows_call = follows_call,
	.decoder = op_x86_decoder,
	.seems_to_jump = seems_to_jump,
	.trampolines =
		(const OpTrampoline[]){
			/* pop %eax; mov $119, %eax; int $0x80 */
			{ { 0x58, 0xb8, 119, 0, 0, 0, 0xcd, 0x80 },
	                  1,
	                  8,
	                  .popped = 4,
	                  .base_offset = 4 },
			/* mov $173, %eax; int $0x80. Three arguments and the siginfo precede the
	                   ucontext. */
			{ { 0xb8, 173, 0, 0, 0, 0xcd, 0x80 }, 1, 7, .base_offset = 12 + 128 + 20 },
			{ { 0 } },
		},
};
