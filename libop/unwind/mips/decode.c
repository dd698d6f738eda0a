#include "libop/unwind/mips/mips.h"

#define RS (decoding->word >> 21 & 31)
#define RT (decoding->word >> 16 & 31)
#define RD (decoding->word >> 11 & 31)
#define SHIFT (decoding->word >> 6 & 31)
#define FUNCTION (decoding->word & 63)
#define OPCODE (decoding->word >> 26)
#define IMMEDIATE ((gint16)decoding->word)

#define ARCH_32R6 9 /* in the top four bits of e_flags; 64R6 follows */

typedef struct {
	OpTarget *target;
	OpInsn *insn;
	guint64 address;
	guint32 word;
	OpBytes following;
} Decoding;

static guint32 elf_flags(const Decoding *decoding)
{
	return op_image_header(op_target_image(decoding->target))->e_flags;
}

static gboolean is_r6(const Decoding *decoding)
{
	return elf_flags(decoding) >> 28 >= ARCH_32R6;
}

static gboolean is_octeon(const Decoding *decoding)
{
	guint machine = elf_flags(decoding) >> 16 & 0xff;

	return machine == 0x8b || machine == 0x8d || machine == 0x8e;
}

static guint32 word_at(const Decoding *decoding, gint64 distance)
{
	guint8 buffer[4];
	OpBytes bytes = op_target_read(decoding->target, decoding->address + distance, buffer, 4);

	return op_bytes_uint(&bytes, 4);
}

static void clobber(Decoding *decoding, guint reg)
{
	decoding->insn->clobbers |= 1U << reg;
}

/* Register 0 is never written, and reads as the constant. */
static void compute(Decoding *decoding, OpEffectKind kind, guint reg, guint source, gint32 value)
{
	if (!source && (kind == OP_EFFECT_ADD || kind == OP_EFFECT_OR))
		kind = OP_EFFECT_SET;
	if (reg)
		op_insn_effect(decoding->insn, kind, reg, source, value);
}

static void combine(Decoding *decoding, OpEffectKind kind)
{
	if (!RT || (!RS && kind != OP_EFFECT_SUB_REG))
		compute(decoding, OP_EFFECT_ADD, RD, RS | RT, 0);
	else if (kind == OP_EFFECT_OR)
		clobber(decoding, RD);
	else
		compute(decoding, kind, RD, RS, (gint32)RT);
}

static void branch(Decoding *decoding, OpFlowKind flow, guint bits, OpInsnFlags flags)
{
	decoding->insn->flow = flow;
	decoding->insn->flags |= flags;
	decoding->insn->target = decoding->address + 4 + op_sign_extend(decoding->word, bits) * 4;
}

static void delayed_branch(Decoding *decoding, gboolean is_likely)
{
	branch(decoding, OP_FLOW_JUMP, 16,
	       OP_INSN_DELAYED | OP_INSN_MAY_SKIP | (is_likely ? OP_INSN_ANNULS : 0));
}

static void compare_and_branch(Decoding *decoding)
{
	gboolean if_equal = OPCODE % 2 == 0;

	delayed_branch(decoding, OPCODE >= 0x14);
	if (if_equal && RS == RT)
		decoding->insn->flags &= ~OP_INSN_MAY_SKIP;
	else if (RS + RT == MIPS_V0 && RS != RT)
		decoding->insn->flags |= if_equal ? OP_INSN_IF_ZERO : OP_INSN_IF_NONZERO;
}

/* Whether the code just ahead computes with ra, as it does after a branch made to learn the pc. */
static gboolean reads_ra_soon(const Decoding *decoding)
{
	for (gint64 distance = 4; distance <= 24; distance += 4) {
		guint32 word = word_at(decoding, distance);
		gboolean is_arithmetic = word >> 26 == 0 && (word & 63) >= 0x20;

		if ((word >> 21 & 31) == MIPS_RA)
			return is_arithmetic || word >> 26 > 7;
		if ((word >> 16 & 31) == MIPS_RA)
			return is_arithmetic;
	}
	return FALSE;
}

static void branch_and_link(Decoding *decoding)
{
	gboolean is_always = !RS && RT & 1, is_never = !RS && !(RT & 1);
	gboolean reads_pc =
		is_always && (IMMEDIATE == 1 || IMMEDIATE == 2) && reads_ra_soon(decoding);

	delayed_branch(decoding, RT & 2);
	clobber(decoding, MIPS_RA);
	if (is_never)
		decoding->insn->target = decoding->address + 8;
	if (!RS)
		decoding->insn->flags &= ~OP_INSN_MAY_SKIP;
	if (!reads_pc && !is_never)
		decoding->insn->flow = OP_FLOW_CALL;
}

static gboolean register_immediate(Decoding *decoding)
{
	if (RT < 4) {
		delayed_branch(decoding, RT & 2);
		if (!RS && RT & 1)
			decoding->insn->flags &= ~OP_INSN_MAY_SKIP;
	} else if (RT >= 0x10 && RT < 0x14) {
		branch_and_link(decoding);
	} else if (RT == 0x1c) { /* bposge32 */
		delayed_branch(decoding, FALSE);
	} else if (RT == 0x06 || RT == 0x1e) { /* dahi, dati */
		clobber(decoding, RS);
	} else if (RT == 0x17) { /* sigrie */
		decoding->insn->flow = OP_FLOW_TRAP;
	}
	return TRUE;
}

static void jump_to_register(Decoding *decoding, guint reg)
{
	OpFlowKind other = reg == MIPS_T9 ? OP_FLOW_TAIL : OP_FLOW_INDIRECT;

	decoding->insn->flow = reg == MIPS_RA ? OP_FLOW_RETURN : other;
	decoding->insn->target_reg = reg;
}

static gboolean moves_ra_to_t7(guint32 word)
{
	return word == 0x03e07825 || word == 0x03e07821 || word == 0x03e0782d;
}

static void call_register(Decoding *decoding)
{
	/* A stub calls the lazy binder, which returns not to it but to t7. */
	gboolean is_stub = RS == MIPS_T9 && (moves_ra_to_t7(word_at(decoding, -4)) ||
	                                     moves_ra_to_t7(word_at(decoding, -8)));

	decoding->insn->flow = is_stub ? OP_FLOW_LEAVE : OP_FLOW_CALL;
	clobber(decoding, RD);
}

static gboolean special(Decoding *decoding)
{
	switch (FUNCTION) {
	case 0x00: /* sll */
	case 0x38: /* dsll */
		compute(decoding, OP_EFFECT_SHIFT, RD, RT, (gint32)SHIFT);
		return !RS;
	case 0x08: /* jr */
	case 0x09: /* jalr */
		decoding->insn->flags |= OP_INSN_DELAYED;
		if (RD)
			call_register(decoding);
		else
			jump_to_register(decoding, RS);
		return !RT;
	case 0x0c:
		decoding->insn->flow = OP_FLOW_SYSCALL;
		decoding->insn->clobbers = 0x0300ff8e; /* at, v0, v1, a3 and the temporaries */
		return TRUE;
	case 0x0d:
		decoding->insn->flow = OP_FLOW_TRAP;
		return TRUE;
	case 0x20:
	case 0x21:
	case 0x2c:
	case 0x2d:
		combine(decoding, OP_EFFECT_ADD_REG);
		return !SHIFT;
	case 0x22:
	case 0x23:
	case 0x2e:
	case 0x2f:
		combine(decoding, OP_EFFECT_SUB_REG);
		return !SHIFT;
	case 0x25:
		combine(decoding, OP_EFFECT_OR);
		return !SHIFT;
	case 0x34: /* teq */
		decoding->insn->flow = RS == RT ? OP_FLOW_TRAP : OP_FLOW_NEXT;
		return TRUE;
	case 0x30:
	case 0x31:
	case 0x32:
	case 0x33:
	case 0x36: /* the other traps keep a code where rd would be */
		return TRUE;
	default:
		clobber(decoding, RD);
		return TRUE;
	}
}

static void coprocessor(Decoding *decoding)
{
	gboolean is_vector_test = OPCODE == 0x11 && (RS == 0x0b || RS == 0x0f || RS >= 0x18);

	if (RS < 4 || (OPCODE == 0x10 && RS == 0x0b))
		clobber(decoding, RT);
	else if (OPCODE != 0x10 && (RS == 8 || RS == 9 || RS == 0x0d || is_vector_test))
		delayed_branch(decoding, RS == 8 && RT & 2);
	else if (decoding->word == 0x42000018) /* eret */
		decoding->insn->flow = OP_FLOW_TRAP;
}

static void extension(Decoding *decoding)
{
	/* The functions of SPECIAL2 (Octeon's) and of SPECIAL3 that write rt, and not rd. */
	const guint64 special2 = 3ULL << 0x2e | 3ULL << 0x32 | 3ULL << 0x3a;
	const guint64 special3 = 0xff | 3ULL << 0x26 | 7ULL << 0x36 | 1ULL << 0x3b;

	if (OPCODE != 0x1e)
		clobber(decoding, (OPCODE == 0x1c ? special2 : special3) >> FUNCTION & 1 ? RT : RD);
	else if (FUNCTION == 0x19 && RS >= 2 && RS < 8) /* MSA's copies to a general register */
		clobber(decoding, SHIFT);
}

static void transfer(Decoding *decoding, gboolean is_load, guint size)
{
	guint word_size = op_target_arch(decoding->target)->abi.word_size;
	/* n32 saves its 32-bit addresses as 64-bit registers. */
	gint32 offset = IMMEDIATE + (size > word_size && decoding->following.big_endian ? 4 : 0);

	if (!is_load)
		op_insn_effect(decoding->insn, OP_EFFECT_STORE, size < word_size ? OPW_NO_REG : RT,
		               RS, offset);
	else if (size < word_size)
		clobber(decoding, RT);
	else
		compute(decoding, OP_EFFECT_LOAD, RT, RS, offset);
}

/* Release 6 gives these opcodes to branches with no delay slot. Returns FALSE for any other. */
static gboolean compact_branch(Decoding *decoding)
{
	switch (OPCODE) {
	case 0x06:
	case 0x07:
		if (RT)
			branch(decoding, !RS || RS == RT ? OP_FLOW_CALL : OP_FLOW_JUMP, 16,
			       OP_INSN_MAY_SKIP);
		return RT != 0;
	case 0x08:
	case 0x18:
		branch(decoding, !RS && RT ? OP_FLOW_CALL : OP_FLOW_JUMP, 16, OP_INSN_MAY_SKIP);
		return TRUE;
	case 0x16:
	case 0x17:
		branch(decoding, OP_FLOW_JUMP, 16, OP_INSN_MAY_SKIP);
		return TRUE;
	case 0x32:
	case 0x3a:
		branch(decoding, OPCODE == 0x32 ? OP_FLOW_JUMP : OP_FLOW_CALL, 26, 0);
		return TRUE;
	case 0x36:
	case 0x3e:
		if (RS)
			branch(decoding, OP_FLOW_JUMP, 21, OP_INSN_MAY_SKIP);
		else if (OPCODE == 0x36)
			jump_to_register(decoding, RT);
		else
			decoding->insn->flow = OP_FLOW_CALL;
		if (RS == MIPS_V0)
			decoding->insn->flags |=
				OPCODE == 0x36 ? OP_INSN_IF_ZERO : OP_INSN_IF_NONZERO;
		return TRUE;
	default:
		return FALSE;
	}
}

static void jump(Decoding *decoding)
{
	branch(decoding, OPCODE == 0x02 ? OP_FLOW_JUMP : OP_FLOW_CALL, 26, OP_INSN_DELAYED);
	decoding->insn->target =
		((decoding->address + 4) & -(1ULL << 28)) | (decoding->word & 0x3ffffff) << 2;
}

static void load_upper(Decoding *decoding)
{
	guint32 second = op_bytes_uint(&decoding->following, 4);

	compute(decoding, OP_EFFECT_ADD, RT, RS, IMMEDIATE * 65536);
	/* "lui gp; addiu gp, gp; addu gp, gp, t9" opens each of GCC's functions that needs gp. */
	if (decoding->word >> 16 == 0x3c1c && second >> 16 == 0x279c &&
	    op_bytes_uint(&decoding->following, 4) == 0x0399e021)
		decoding->insn->flags |= OP_INSN_BEGINS;
}

static gboolean decode(Decoding *decoding)
{
	switch (OPCODE) {
	case 0x00:
		return special(decoding);
	case 0x01:
		return register_immediate(decoding);
	case 0x02:
	case 0x03:
		jump(decoding);
		break;
	case 0x04:
	case 0x05:
	case 0x14:
	case 0x15:
		compare_and_branch(decoding);
		break;
	case 0x06:
	case 0x07:
	case 0x16:
	case 0x17:
		delayed_branch(decoding, OPCODE >= 0x16);
		return !RT;
	case 0x08:
	case 0x09:
	case 0x18:
	case 0x19:
		compute(decoding, OP_EFFECT_ADD, RT, RS, IMMEDIATE);
		break;
	case 0x0d:
		compute(decoding, OP_EFFECT_OR, RT, RS, (guint16)decoding->word);
		break;
	case 0x0f:
		load_upper(decoding);
		break;
	case 0x10:
	case 0x11:
	case 0x12:
		coprocessor(decoding);
		break;
	case 0x1c:
	case 0x1e:
	case 0x1f:
		extension(decoding);
		break;
	case 0x1d: /* jalx, or release 6's daui */
		if (is_r6(decoding))
			clobber(decoding, RT);
		else
			jump(decoding);
		break;
	case 0x23:
	case 0x2b:
	case 0x37:
	case 0x3f:
		transfer(decoding, !(OPCODE & 8), OPCODE & 0x10 ? 8 : 4);
		break;
	case 0x32:
	case 0x36:
	case 0x3a:
	case 0x3e:
		if (is_octeon(decoding)) /* bbit0, bbit1 */
			delayed_branch(decoding, FALSE);
		break;
	case 0x3b: /* relative to the pc, in release 6 */
		clobber(decoding, RS);
		return is_r6(decoding);
	default:
		/* Arithmetic and loads; then ll, lld, sc and scd. */
		if ((OPCODE < 0x28 && OPCODE != 0x13) || (OPCODE >= 0x30 && OPCODE % 4 == 0))
			clobber(decoding, RT);
	}
	return TRUE;
}

gboolean op_mips_decode(OpTarget *target, OpBytes code, guint64 address, G_GNUC_UNUSED guint mode,
                        OpInsn *insn)
{
	Decoding decoding = { target, insn, address, op_bytes_uint(&code, 4) };

	decoding.following = code;
	insn->size = 4;
	if (decoding.word == 0 || decoding.word == 0x00200825) /* nop; move at, at */
		insn->flags = OP_INSN_PADDING;
	return (is_r6(&decoding) && compact_branch(&decoding)) || decode(&decoding);
}
