/* What the x86 sources share. */
#pragma once

#include "libop/unwind/flow/decoder.h"

#define OP_X86_MAX_INSN 15

/* Decodes the instruction that `code` begins with. Always fails in a build without Zydis. */
gboolean op_x86_decode(const struct opw_arch *arch, OpBytes code, guint64 address, OpInsn *insn);

/* The registers that an instruction changes. */
static inline guint32 op_x86_written(const OpInsn *insn)
{
	guint32 written = insn->clobbers;

	for (guint i = 0; i < insn->effect_count; i++) {
		if (insn->effects[i].kind != OP_EFFECT_STORE && insn->effects[i].reg < OPW_REGS)
			written |= 1U << insn->effects[i].reg;
	}
	return written;
}

/* Finds how many bytes an instruction puts on the stack. Returns FALSE if that is no constant. */
static inline gboolean op_x86_pushed_by(const struct opw_abi *abi, const OpInsn *insn,
                                        gint32 *pushed)
{
	*pushed = 0;
	for (const OpEffect *effect = insn->effects; effect < insn->effects + insn->effect_count;
	     effect++) {
		if (effect->kind == OP_EFFECT_STORE || effect->reg != abi->sp)
			continue;
		if (effect->kind != OP_EFFECT_ADD || effect->source != abi->sp)
			return FALSE;
		*pushed -= effect->value;
	}
	return !(insn->clobbers >> abi->sp & 1);
}

/* The rule of code that has `depth` bytes on the stack, its return address included. */
static inline struct opw_rule op_x86_frameless_rule(const struct opw_abi *abi, gint32 depth)
{
	return (struct opw_rule){ .kind = OPW_RULE_FRAME,
		                  .flags = OPW_SAVES_RETURN,
		                  .base_reg = abi->sp,
		                  .base_offset = depth,
		                  .slots[OPW_SLOT_RETURN] = -abi->word_size };
}

/* See OpDecoder.summarize. */
gboolean op_x86_summarize(OpTarget *target, guint64 callee, guint32 *changed);
/* See OpDecoder.popped_by. */
guint op_x86_popped_by(OpTarget *target, guint64 callee);

/* Which compiler's habits generated code follows. */
typedef enum {
	OP_X86_JIT,
	OP_X86_V8_BUILTIN,
} OpX86Dialect;

/* The rule at `offset` in x86-64 code that keeps frame records, from what the code does next. */
struct opw_rule op_x86_look_ahead(OpBytes code, gsize offset, OpX86Dialect dialect);

const OpDecoder *op_x86_decoder(OpTarget *target);

extern const OpRuleSource op_source_x86_libc;
extern const OpRuleSource op_source_x86_mistakes;
extern const OpRuleSource op_source_x86_plt;
extern const OpRuleSource op_source_x86_popped;
extern const OpRuleSource op_source_x86_v8;
