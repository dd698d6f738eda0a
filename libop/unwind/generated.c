#include "libop/unwind/generated.h"

#include "libop/unwind/x86/x86.h"

#define MAX_PREAMBLE 64

static const struct opw_rule unknown = { .kind = OPW_RULE_UNKNOWN };

struct opw_rule op_generated_caller_rule(const struct opw_arch *arch)
{
	const struct opw_abi *abi = &arch->abi;
	gint word = abi->word_size;
	guint32 kept = 1U << abi->sp | 1U << abi->frame_regs[0];

	if (abi->link != OPW_NO_REG && !g_str_equal(arch->name, "arm64"))
		return unknown;
	return (struct opw_rule){
		.kind = OPW_RULE_FRAME,
		.flags = OPW_SAVES_RETURN | OPW_SAVES_FRAME0,
		.base_reg = abi->frame_regs[0],
		.base_offset = 2 * word,
		.slots = { [OPW_SLOT_FRAME0] = -2 * word, [OPW_SLOT_RETURN] = -word },
		.clobbers = opw_all_regs(arch) & ~kept,
	};
}

/* V8's baseline code has a call build its frame, so a call ahead does not prove a frame. */
static gboolean precedes_frame(const struct opw_arch *arch, OpBytes code, gsize offset)
{
	guint32 frame = 1U << arch->abi.sp | 1U << arch->abi.frame_regs[0];
	gsize at = 0;
	OpInsn insn;

	for (; at < offset && offset < MAX_PREAMBLE; at += insn.size) {
		if (!op_x86_decode(arch, code, at, &insn) || op_x86_written(&insn) & frame ||
		    (insn.flow != OP_FLOW_NEXT && !(insn.flags & OP_INSN_MAY_SKIP)))
			return FALSE;
		op_bytes_take(&code, insn.size);
	}
	return at == offset;
}

struct opw_rule op_generated_top_rule(const struct opw_arch *arch, OpBytes code, gsize offset,
                                      gboolean begins_function)
{
	if (!g_str_equal(arch->name, "x86-64") || offset >= op_bytes_left(&code))
		return unknown;
	if (begins_function && precedes_frame(arch, code, offset))
		return op_x86_frameless_rule(&arch->abi, arch->abi.word_size);
	return op_x86_look_ahead(code, offset, OP_X86_JIT);
}
