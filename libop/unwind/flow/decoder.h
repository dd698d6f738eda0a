/*
 * What an instruction set tells the flow analysis, which turns machine code into rules.
 *
 * The analysis follows control flow from a function's entry, and tracks which registers hold the
 * frame's base plus a constant, and where the return address and the two frame registers are.
 * In a stripped file it supposes that a function begins in each gap, and believes that only if
 * every return then finds the stack pointer and the return address as they were on entry.
 * So a decoder must report every write to a register, and may leave anything else out.
 */
#pragma once

#include "libop/unwind/source.h"

/* Registers have their DWARF numbers. This one is the decoder's own, for one instruction. */
#define OP_REG_TEMP OPW_REGS

typedef enum {
	OP_EFFECT_SET,      /* reg = value */
	OP_EFFECT_ADD,      /* reg = source + value */
	OP_EFFECT_ADD_REG,  /* reg = source + the register numbered `value` */
	OP_EFFECT_SUB_REG,  /* reg = source - the register numbered `value` */
	OP_EFFECT_OR,       /* reg = source | value */
	OP_EFFECT_SHIFT,    /* reg = source << value */
	OP_EFFECT_SET_HIGH, /* reg = (source & 0xffff) | value << 16 */
	OP_EFFECT_LOAD,     /* reg = the word at source + value */
	OP_EFFECT_STORE,    /* the word at source + value = reg, or anything if reg is OPW_NO_REG */
} OpEffectKind;

typedef struct {
	guint8 kind;
	guint8 reg;
	guint8 source;
	gint32 value;
} OpEffect;

/* Where control goes after the effects. */
typedef enum {
	OP_FLOW_NEXT,
	OP_FLOW_JUMP,     /* to `target` */
	OP_FLOW_CALL,     /* to `target`, or 0 if unknown; report no effects of the call itself */
	OP_FLOW_RETURN,   /* to `target_reg`; the effects have popped the address */
	OP_FLOW_TABLE,    /* to each entry of `table` */
	OP_FLOW_INDIRECT, /* to `target_reg`: a switch, a computed goto or a tail call */
	OP_FLOW_TAIL,     /* the same, in a form that compilers use for tail calls */
	OP_FLOW_LEAVE,    /* certainly to another function, as from a PLT stub or a veneer */
	OP_FLOW_SYSCALL,
	OP_FLOW_TRAP, /* nowhere */
} OpFlowKind;

typedef enum {
	OP_INSN_MAY_SKIP = 1 << 0,   /* a conditional branch: its effects happen either way */
	OP_INSN_DELAYED = 1 << 1,    /* the next instruction runs before control moves */
	OP_INSN_ANNULS = 1 << 2,     /* but only if the branch is taken */
	OP_INSN_SETS_FLAGS = 1 << 3, /* matters only with a `predicate` */
	OP_INSN_PADDING = 1 << 4,    /* what linkers and assemblers put between functions */
	OP_INSN_BEGINS = 1 << 5,     /* is certainly the first instruction of a function or stub */
	OP_INSN_IF_ZERO = 1 << 6,    /* after a system call, would branch if the result is 0 */
	OP_INSN_IF_NONZERO = 1 << 7,
	OP_INSN_UNLIKELY =
		1 << 8, /* as a function's first; the bytes may be code of another mode */
	OP_INSN_NEEDS_FLAGS = 1 << 9, /* cannot come before an OP_INSN_SETS_FLAGS in a function */
} OpInsnFlags;

/* Entry i leads to base + (entry << shift). A table that follows its jump is data. */
typedef struct {
	guint64 address;
	guint64 base;
	guint32 count;     /* 0: the table ends where the first code that it leads to begins */
	guint8 entry_size; /* 0: the entries are themselves instructions, of 1 << shift bytes */
	guint8 shift;
	gboolean is_signed;
} OpJumpTable;

#define OP_MAX_EFFECTS 20

/* Arrives zeroed up to `table`, with both modes set to the current one and no `target_reg`. */
typedef struct {
	guint8 size;
	guint8 flow;       /* OpFlowKind */
	guint16 flags;     /* OpInsnFlags */
	guint8 predicate;  /* 0, or the whole instruction runs only if this holds; p ^ 1 is not-p */
	guint8 target_reg; /* or OPW_NO_REG */
	guint8 effect_count;
	guint16 next_mode; /* the decoder's state for the next instruction */
	guint16 target_mode;
	guint16 data_size; /* of the literal that it reads from among the code */
	guint32 clobbers;  /* registers that hold something unknown after the effects */
	guint64 data;
	guint64 target;
	OpJumpTable table;
	OpEffect effects[OP_MAX_EFFECTS]; /* applied in order */
} OpInsn;

static inline void op_insn_effect(OpInsn *insn, OpEffectKind kind, guint reg, guint source,
                                  gint32 value)
{
	if (insn->effect_count < OP_MAX_EFFECTS)
		insn->effects[insn->effect_count++] = (OpEffect){ kind, reg, source, value };
}

/* How things stand at a function's first instruction. */
typedef struct {
	gint8 sp_offset;      /* the stack pointer minus the base: -8 on x86-64 */
	guint8 return_reg;    /* OPW_NO_REG: the return address is at the stack pointer */
	guint8 return_offset; /* or this far above it */
} OpConvention;

/* What an odd function address stands for. */
typedef enum {
	OP_ODD_IS_PLAIN,
	OP_ODD_IS_MODE_1,      /* code that is decoded in mode 1, where other code has mode 0 */
	OP_ODD_IS_UNSUPPORTED, /* an instruction set with no decoder */
} OpOddCode;

/* The system calls that matter: 0 stands for none. */
typedef struct {
	guint8 number_reg;
	guint8 stack_reg; /* the argument of clone that gives the new stack */
	guint16 clone;
	guint16 clone3;
	guint16 exit;
	guint8 result_reg;
} OpSyscalls;

struct OpDecoder {
	/*
	 * Returns FALSE for what is no instruction. `code` begins at `address` and has 16 bytes or
	 * more, unless the segment ends; op_target_read() gives any others.
	 */
	gboolean (*decode)(OpTarget *target, OpBytes code, guint64 address, guint mode,
	                   OpInsn *insn);
	/* Optional: appends addresses (guint64) at which the image's tables say functions begin. */
	void (*list_starts)(OpTarget *target, GArray *starts);
	/* Optional, where instructions have any length: whether a function ends just before. */
	gboolean (*follows_end)(OpTarget *target, guint64 address);
	/* Optional: if the callee is seen to return, gives all the registers that it can change. */
	gboolean (*summarize)(OpTarget *target, guint64 callee, guint32 *changed);
	/* Optional: how many bytes of its arguments the callee is seen to pop as it returns. */
	guint (*popped_by)(OpTarget *target, guint64 callee);
	/*
	 * Optional: whether the stub at `address` leads to an import that is known not to return.
	 * It is for compilers whose functions can begin with no sign; giving it makes callees be
	 * examined too.
	 */
	gboolean (*stub_never_returns)(OpTarget *target, guint64 address);
	/*
	 * Optional, and ends with NULL: tables whose rules hold at calls, but may not in prologues
	 * and epilogues. They suggest states for code that nothing leads to, and serve for callers
	 * where the analysis fails.
	 */
	const OpRuleSource *const *tables;
	guint32 call_clobbers;       /* the registers that a callee need not preserve */
	OpConvention conventions[2]; /* the ABI's, then that of the lazy binder if it differs */
	guint8 convention_count;
	guint8 mcount_reg;  /* if not 0: a call made with the return address here is one that -pg
	                       adds */
	guint8 mcount_pops; /* which takes this many bytes off the stack, and restores the link */
	OpOddCode odd_code;
	OpSyscalls syscalls;
};

/* The `clobbers` of a rule that follows only the stack pointer and the frame registers. */
guint32 op_untracked_regs(const struct opw_arch *arch);

/* The analysis, with the decoder of the image's backend. Code that it did not reach is a gap. */
extern const OpRuleSource op_source_flow;
