/* x86-64 and i386 instructions, as the flow analysis sees them. */
#include "libop/unwind/x86/x86.h"

#ifdef HAVE_ZYDIS

#include <Zydis/Zydis.h>

typedef struct {
	const struct opw_abi *abi;
	ZydisDecodedInstruction decoded;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	guint64 next;
	OpInsn *insn;
	OpBytes after;
} Instruction;

/* The DWARF number of the general register that `reg` is, or is a part of. */
static guint enclosing(const Instruction *in, ZydisRegister reg)
{
	static const guint8 from_encoding[16] = {
		0, 2, 1, 3, 7, 6, 4, 5, OPW_RUN4(8), OPW_RUN4(12)
	};
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);

	if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
		return OPW_NO_REG;
	return in->abi->word_size == 8 ? from_encoding[whole - ZYDIS_REGISTER_RAX]
	                               : whole - ZYDIS_REGISTER_RAX;
}

static gboolean is_word(const Instruction *in, const ZydisDecodedOperand *operand)
{
	return operand->size == 8 * in->abi->word_size;
}

static guint word_register(const Instruction *in, const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && is_word(in, operand)
	               ? enclosing(in, operand->reg.value)
	               : OPW_NO_REG;
}

/* The base of an operand that is a register plus a constant. */
static guint plain_base(const Instruction *in, const ZydisDecodedOperand *operand)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY ||
	    operand->mem.index != ZYDIS_REGISTER_NONE ||
	    operand->mem.segment == ZYDIS_REGISTER_FS ||
	    operand->mem.segment == ZYDIS_REGISTER_GS ||
	    in->decoded.address_width != 8 * in->abi->word_size)
		return OPW_NO_REG;
	return enclosing(in, operand->mem.base);
}

static gboolean is_small_constant(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.value.s > G_MININT32 &&
	       operand->imm.value.s <= G_MAXINT32;
}

static void clobber_memory(const Instruction *in, const ZydisDecodedOperand *operand)
{
	guint base = plain_base(in, operand);
	gint64 word = in->abi->word_size, start = operand->mem.disp.value;
	gint64 end = start + MIN(operand->size / 8, 64);

	for (gint64 at = start & -word; base != OPW_NO_REG && at < end; at += word)
		op_insn_effect(in->insn, OP_EFFECT_STORE, OPW_NO_REG, base, at);
}

static void clobber_outputs(const Instruction *in)
{
	for (guint i = 0; i < in->decoded.operand_count; i++) {
		const ZydisDecodedOperand *operand = &in->operands[i];

		if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
			clobber_memory(in, operand);
		else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		         enclosing(in, operand->reg.value) != OPW_NO_REG)
			in->insn->clobbers |= 1U << enclosing(in, operand->reg.value) % OPW_REGS;
	}
}

static void push(const Instruction *in, guint reg)
{
	op_insn_effect(in->insn, OP_EFFECT_STORE, reg, in->abi->sp, -in->abi->word_size);
	op_insn_effect(in->insn, OP_EFFECT_ADD, in->abi->sp, in->abi->sp, -in->abi->word_size);
}

static void pop(const Instruction *in, guint reg)
{
	op_insn_effect(in->insn, OP_EFFECT_LOAD, reg, in->abi->sp, 0);
	if (reg != in->abi->sp)
		op_insn_effect(in->insn, OP_EFFECT_ADD, in->abi->sp, in->abi->sp,
		               in->abi->word_size);
}

static gboolean describe_stack(const Instruction *in)
{
	guint reg = word_register(in, &in->operands[0]);

	if (in->decoded.operand_width != 8 * in->abi->word_size)
		return FALSE;
	switch (in->decoded.mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
		push(in, reg);
		return TRUE;
	case ZYDIS_MNEMONIC_PUSHFD:
	case ZYDIS_MNEMONIC_PUSHFQ:
		push(in, OPW_NO_REG);
		return TRUE;
	case ZYDIS_MNEMONIC_POP:
		pop(in, reg == OPW_NO_REG ? OP_REG_TEMP : reg);
		if (in->operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY)
			clobber_memory(in, &in->operands[0]);
		return TRUE;
	case ZYDIS_MNEMONIC_POPFD:
	case ZYDIS_MNEMONIC_POPFQ:
		pop(in, OP_REG_TEMP);
		return TRUE;
	case ZYDIS_MNEMONIC_LEAVE:
		op_insn_effect(in->insn, OP_EFFECT_ADD, in->abi->sp, in->abi->frame_regs[0], 0);
		pop(in, in->abi->frame_regs[0]);
		return TRUE;
	default:
		return FALSE;
	}
}

static gboolean describe_move(const Instruction *in)
{
	const ZydisDecodedOperand *to = &in->operands[0], *from = &in->operands[1];
	guint reg = word_register(in, to), source = word_register(in, from);

	if (reg != OPW_NO_REG && source != OPW_NO_REG)
		op_insn_effect(in->insn, OP_EFFECT_ADD, reg, source, 0);
	else if (reg != OPW_NO_REG && plain_base(in, from) != OPW_NO_REG)
		op_insn_effect(in->insn, OP_EFFECT_LOAD, reg, plain_base(in, from),
		               from->mem.disp.value);
	else if (source != OPW_NO_REG && plain_base(in, to) != OPW_NO_REG)
		op_insn_effect(in->insn, OP_EFFECT_STORE, source, plain_base(in, to),
		               to->mem.disp.value);
	else if (to->type == ZYDIS_OPERAND_TYPE_REGISTER && is_small_constant(from) &&
	         (reg != OPW_NO_REG || (to->size == 32 && from->imm.value.s >= 0)))
		op_insn_effect(in->insn, OP_EFFECT_SET, enclosing(in, to->reg.value), 0,
		               from->imm.value.s);
	else
		return FALSE;
	return TRUE;
}

static gboolean describe_arithmetic(const Instruction *in)
{
	const ZydisDecodedOperand *from = &in->operands[1];
	guint reg = word_register(in, &in->operands[0]), source = word_register(in, from);
	gboolean adds = in->decoded.mnemonic == ZYDIS_MNEMONIC_ADD;

	if (reg == OPW_NO_REG)
		return FALSE;
	if (plain_base(in, from) != OPW_NO_REG && in->decoded.mnemonic == ZYDIS_MNEMONIC_LEA)
		op_insn_effect(in->insn, OP_EFFECT_ADD, reg, plain_base(in, from),
		               from->mem.disp.value);
	else if (is_small_constant(from))
		op_insn_effect(in->insn, OP_EFFECT_ADD, reg, reg,
		               adds ? from->imm.value.s : -from->imm.value.s);
	else if (source != OPW_NO_REG)
		op_insn_effect(in->insn, adds ? OP_EFFECT_ADD_REG : OP_EFFECT_SUB_REG, reg, reg,
		               source);
	else
		return FALSE;
	return TRUE;
}

/* Assemblers pad i386 code with moves of a register to itself. */
static gboolean is_idle(const OpInsn *insn)
{
	const OpEffect *effect = &insn->effects[0];

	return insn->effect_count == 1 && effect->kind == OP_EFFECT_ADD &&
	       effect->reg == effect->source && !effect->value;
}

static gboolean describe_data(const Instruction *in)
{
	switch (in->decoded.mnemonic) {
	case ZYDIS_MNEMONIC_NOP:
		in->insn->flags |= OP_INSN_PADDING;
		return TRUE;
	case ZYDIS_MNEMONIC_MOV:
		return describe_move(in);
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_LEA:
		return describe_arithmetic(in);
	default:
		return describe_stack(in);
	}
}

static gboolean find_target(const Instruction *in)
{
	const ZydisDecodedOperand *operand = &in->operands[0];

	if (operand->type != ZYDIS_OPERAND_TYPE_IMMEDIATE || !operand->imm.is_relative)
		return FALSE;
	in->insn->target = (in->next + operand->imm.value.s) & in->abi->address_mask;
	return TRUE;
}

static OpFlowKind describe_jump(const Instruction *in)
{
	const ZydisDecodedOperand *operand = &in->operands[0];

	if (find_target(in))
		return OP_FLOW_JUMP;
	in->insn->target_reg = word_register(in, operand);
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
	                       operand->mem.index == ZYDIS_REGISTER_NONE &&
	                       plain_base(in, operand) != in->abi->sp
	               ? OP_FLOW_TAIL
	               : OP_FLOW_INDIRECT;
}

static OpFlowKind describe_branch(const Instruction *in)
{
	in->insn->flags |= OP_INSN_MAY_SKIP;
	if (in->decoded.mnemonic == ZYDIS_MNEMONIC_JZ)
		in->insn->flags |= OP_INSN_IF_ZERO;
	else if (in->decoded.mnemonic == ZYDIS_MNEMONIC_JNZ)
		in->insn->flags |= OP_INSN_IF_NONZERO;
	clobber_outputs(in);
	return find_target(in) ? OP_FLOW_JUMP : OP_FLOW_NEXT;
}

static OpFlowKind describe_interrupt(const Instruction *in)
{
	const guint32 rax = 1 << 0, rcx_and_r11 = 1 << 2 | 1 << 11;

	if (in->decoded.mnemonic == ZYDIS_MNEMONIC_INT3)
		in->insn->flags |= OP_INSN_PADDING;
	if (in->decoded.mnemonic == ZYDIS_MNEMONIC_SYSCALL && in->abi->word_size == 8)
		in->insn->clobbers = rax | rcx_and_r11;
	else if (in->decoded.mnemonic == ZYDIS_MNEMONIC_INT && in->operands[0].imm.value.u == 0x80)
		in->insn->clobbers = rax;
	return in->insn->clobbers ? OP_FLOW_SYSCALL : OP_FLOW_TRAP;
}

/*
 * i386 code learns its address by calling the next instruction, which pops the word or works on it
 * at (%esp). Anything else there begins a function, called by the last instruction of another.
 */
static gboolean takes_own_address(const Instruction *in)
{
	const guint8 *next = in->after.at;
	gsize left = op_bytes_left(&in->after);

	return in->abi->word_size == 4 && in->insn->target == in->next &&
	       ((left >= 1 && (next[0] & 0xf8) == 0x58) ||
	        (left >= 3 && (next[1] & 0xc7) == 0x04 && next[2] == 0x24 &&
	         (next[0] < 0x40 || (next[0] & 0xf0) == 0x80)));
}

static OpFlowKind describe(const Instruction *in)
{
	if (in->decoded.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
	    in->decoded.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED ||
	    in->decoded.mnemonic == ZYDIS_MNEMONIC_UD2 ||
	    in->decoded.mnemonic == ZYDIS_MNEMONIC_UD1)
		return OP_FLOW_TRAP;
	switch (in->decoded.meta.category) {
	case ZYDIS_CATEGORY_CALL:
		if (!find_target(in) || !takes_own_address(in))
			return OP_FLOW_CALL;
		push(in, OPW_NO_REG);
		return OP_FLOW_NEXT;
	case ZYDIS_CATEGORY_RET:
		if (in->decoded.mnemonic != ZYDIS_MNEMONIC_RET)
			return OP_FLOW_TRAP;
		pop(in, OP_REG_TEMP);
		in->insn->target_reg = OP_REG_TEMP;
		return OP_FLOW_RETURN;
	case ZYDIS_CATEGORY_UNCOND_BR:
		return in->decoded.mnemonic == ZYDIS_MNEMONIC_JMP ? describe_jump(in)
		                                                  : OP_FLOW_NEXT;
	case ZYDIS_CATEGORY_COND_BR:
		return describe_branch(in);
	case ZYDIS_CATEGORY_INTERRUPT:
	case ZYDIS_CATEGORY_SYSCALL:
		return describe_interrupt(in);
	default:
		if (!describe_data(in))
			clobber_outputs(in);
		if (is_idle(in->insn))
			in->insn->flags |= OP_INSN_PADDING;
		return OP_FLOW_NEXT;
	}
}

gboolean op_x86_decode(const struct opw_arch *arch, OpBytes code, guint64 address, OpInsn *insn)
{
	gboolean is_wide = arch->abi.word_size == 8;
	ZydisDecoder decoder;
	Instruction in;

	ZydisDecoderInit(&decoder,
	                 is_wide ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LONG_COMPAT_32,
	                 is_wide ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code.at, op_bytes_left(&code), &in.decoded,
	                                       in.operands)))
		return FALSE;
	in.abi = &arch->abi;
	in.next = address + in.decoded.length;
	in.after = code;
	op_bytes_take(&in.after, in.decoded.length);
	in.insn = insn;
	memset(insn, 0, offsetof(OpInsn, effects));
	insn->size = in.decoded.length;
	insn->target_reg = OPW_NO_REG;
	insn->flow = describe(&in);
	return TRUE;
}

#else

gboolean op_x86_decode(G_GNUC_UNUSED const struct opw_arch *arch, G_GNUC_UNUSED OpBytes code,
                       G_GNUC_UNUSED guint64 address, G_GNUC_UNUSED OpInsn *insn)
{
	return FALSE;
}

#endif
