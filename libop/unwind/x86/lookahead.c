/*
 * Generated code has entries that nobody lists and returns that drop a varying number of
 * arguments, so it cannot be followed from its start. Instead it is run on symbols from the pc up
 * to a point where its frame is certain: a return, a call, or the end of a prologue.
 */
#include "libop/unwind/x86/x86.h"

#include "kernel/arch/x86/arch.h"

#define MAX_STEPS 1024
#define LONG_RUN 128 /* instructions: far more than a JIT's function runs without a frame */
#define MAX_FORKS 16
#define MAX_STORES 24
#define MAX_OFFSET (1 << 24)

enum {
	RBX = 3,
	RBP = 6,
	RSP = 7,
	R10 = 10,
	REGS = 16,
	WORD = 8
};

/* `origin` + offset, or the word that lay there at the pc. Origins past REGS are unknown values. */
typedef struct {
	gint32 offset;
	guint16 origin;
	bool is_loaded;
} Value;

typedef struct {
	gsize at;
	Value regs[OP_REG_TEMP + 1];
	guint store_count;
	struct {
		Value address;
		Value value;
	} stores[MAX_STORES]; /* a ring */
} Path;

typedef struct {
	OpBytes code;
	OpX86Dialect dialect;
	guint16 next_origin;
	gboolean may_be_frameless; /* a path has moved the stack, or has jumped out of sight */
	guint step_count;
	guint fork_count;
	guint target_count;
	gsize targets[MAX_STEPS]; /* of the jumps taken, each of which is taken once */
	Path forks[MAX_FORKS];
} Search;

static const struct opw_rule unknown = { .kind = OPW_RULE_UNKNOWN };

static Value fresh(Search *search)
{
	return (Value){ .origin = search->next_origin++ };
}

static Value plus(Search *search, Value value, gint64 offset)
{
	offset += value.offset;
	if (offset == value.offset)
		return value;
	return value.is_loaded || ABS(offset) > MAX_OFFSET ? fresh(search)
	                                                   : (Value){ offset, value.origin };
}

static Value load(Search *search, const Path *path, Value address)
{
	if (address.is_loaded)
		return fresh(search);
	for (guint age = 1; age <= MIN(path->store_count, MAX_STORES); age++) {
		guint i = (path->store_count - age) % MAX_STORES;

		if (path->stores[i].address.origin == address.origin &&
		    path->stores[i].address.offset == address.offset)
			return path->stores[i].value;
	}
	/* Locals are all that a function stores many of, and they lie below a frame record. */
	if (path->store_count > MAX_STORES && address.offset < 0)
		return fresh(search);
	address.is_loaded = true;
	return address;
}

static void apply(Search *search, Path *path, const OpEffect *effect)
{
	Value operand = plus(search, path->regs[effect->source % REGS], effect->value);

	if (effect->kind == OP_EFFECT_ADD) {
		path->regs[effect->reg] = operand;
	} else if (effect->kind == OP_EFFECT_LOAD) {
		path->regs[effect->reg] = load(search, path, operand);
	} else if (effect->kind != OP_EFFECT_STORE) {
		path->regs[effect->reg] = fresh(search);
	} else if (effect->source == RSP) {
		guint i = path->store_count++ % MAX_STORES;

		path->stores[i].address = operand.is_loaded ? fresh(search) : operand;
		path->stores[i].value =
			effect->reg < REGS ? path->regs[effect->reg] : fresh(search);
	}
}

/* The rule that finds the caller's pc and frame pointer where these values are. */
static struct opw_rule rule_for(Value pc, Value fp)
{
	struct opw_rule rule = { .kind = OPW_RULE_FRAME,
		                 .base_reg = RSP,
		                 .clobbers = 0xffff & ~(1 << RSP) };

	if (pc.is_loaded && (pc.origin == RSP || pc.origin == RBP) && pc.offset >= 0) {
		rule.base_reg = pc.origin;
		rule.base_offset = pc.offset + WORD;
		rule.flags = OPW_SAVES_RETURN;
		rule.slots[OPW_SLOT_RETURN] = -WORD;
	} else if (!pc.is_loaded && !pc.offset && pc.origin < REGS) {
		/* The stack pointer comes out too low; a caller with a frame record ignores it. */
		rule.other_reg = pc.origin;
	} else {
		return unknown;
	}

	gint32 slot = fp.offset - rule.base_offset;

	if (fp.is_loaded && fp.origin == rule.base_reg && slot == (gint16)slot) {
		rule.flags |= OPW_SAVES_FRAME0;
		rule.slots[OPW_SLOT_FRAME0] = slot;
	} else if (fp.is_loaded || fp.origin != RBP || fp.offset) {
		return unknown;
	}
	rule.clobbers &= ~(1U << RBP);
	return rule;
}

static struct opw_rule with_frame(Search *search, const Path *path)
{
	Value record = path->regs[RBP];

	return rule_for(load(search, path, plus(search, record, WORD)), load(search, path, record));
}

static struct opw_rule without_frame(Search *search, const Path *path)
{
	return rule_for(load(search, path, path->regs[RSP]), path->regs[RBP]);
}

/* V8's bytecode handlers use their caller's frame; other code uses only its own. */
static gboolean uses_own_frame(const Search *search, const OpInsn *insn)
{
	const OpEffect *effect = &insn->effects[0];

	return search->dialect == OP_X86_JIT && insn->effect_count && effect->source == RBP &&
	       effect->value < 0 &&
	       (effect->kind == OP_EFFECT_LOAD || effect->kind == OP_EFFECT_STORE);
}

/* An indirect jump ends a path. Some are known to leave the function, and one to stay. */
static struct opw_rule at_indirect_jump(Search *search, const Path *path, const OpInsn *insn,
                                        const guint8 *code)
{
	/* V8 goes through r10 to the cases of a switch. */
	if (search->dialect == OP_X86_V8_BUILTIN)
		return insn->flow == OP_FLOW_TAIL ||
		                       (insn->target_reg < REGS && insn->target_reg != R10)
		               ? without_frame(search, path)
		               : unknown;
	/* HotSpot's stubs enter the method in rbx; its interpreter dispatches on (%r10,%rbx,8). */
	if (insn->flow == OP_FLOW_TAIL && code[0] == 0xff && (code[1] & 7) == RBX)
		return without_frame(search, path);
	if (insn->size == 4 && memcmp(code, "\x41\xff\x24\xda", 4) == 0)
		return with_frame(search, path);
	return unknown;
}

static void fork_to(Search *search, const Path *path, guint64 target)
{
	if (target >= op_bytes_left(&search->code) || search->fork_count == MAX_FORKS)
		return;
	for (guint i = 0; i < search->target_count; i++) {
		if (search->targets[i] == target)
			return;
	}
	search->targets[search->target_count++] = target;
	search->forks[search->fork_count] = *path;
	search->forks[search->fork_count++].at = target;
}

static struct opw_rule follow(Search *search, Path *path)
{
	gboolean sets_frame = FALSE;
	OpInsn insn;

	while (search->step_count++ < MAX_STEPS) {
		OpBytes code = search->code;

		op_bytes_take(&code, path->at);
		if (!op_x86_decode(&opw_arch_x86_64, code, path->at, &insn) ||
		    insn.flow == OP_FLOW_TRAP)
			break;

		const OpEffect *first = &insn.effects[0];
		gboolean adds_to_rbp =
			insn.effect_count && first->kind == OP_EFFECT_ADD && first->reg == RBP;

		/* HotSpot sets rbp in two steps. */
		if (insn.flow == OP_FLOW_CALL || uses_own_frame(search, &insn) ||
		    (sets_frame && !adds_to_rbp))
			return with_frame(search, path);
		if (insn.flow == OP_FLOW_RETURN)
			return without_frame(search, path);
		search->may_be_frameless |= insn.target_reg < REGS || insn.flow == OP_FLOW_TAIL ||
		                            op_x86_written(&insn) & (1U << RSP | 1U << RBP);
		if (insn.flow == OP_FLOW_INDIRECT || insn.flow == OP_FLOW_TAIL)
			return at_indirect_jump(search, path, &insn, code.at);

		sets_frame = adds_to_rbp && (first->source == RSP || first->source == RBP);
		for (guint i = 0; i < insn.effect_count; i++)
			apply(search, path, &insn.effects[i]);
		for (gint reg = -1; (reg = g_bit_nth_lsf(insn.clobbers, reg)) >= 0;)
			path->regs[reg] = fresh(search);
		path->at += insn.size;
		if (insn.flow == OP_FLOW_JUMP) {
			fork_to(search, path, insn.target);
			if (!(insn.flags & OP_INSN_MAY_SKIP))
				break;
		}
	}
	return unknown;
}

struct opw_rule op_x86_look_ahead(OpBytes code, gsize offset, OpX86Dialect dialect)
{
	struct opw_rule rule = unknown;
	Search search; /* its arrays are too large to clear each time */
	Path path = { 0 };

	memset(&search, 0, offsetof(Search, targets));
	search.code = code;
	search.dialect = dialect;
	for (guint reg = 0; reg <= OP_REG_TEMP; reg++)
		path.regs[reg] = fresh(&search);
	fork_to(&search, &path, offset);
	while (search.fork_count && rule.kind == OPW_RULE_UNKNOWN) {
		path = search.forks[--search.fork_count];
		rule = follow(&search, &path);
	}
	if (rule.kind == OPW_RULE_UNKNOWN && dialect == OP_X86_JIT &&
	    search.step_count >= LONG_RUN && !search.may_be_frameless)
		return rule_for((Value){ WORD, RBP, true }, (Value){ 0, RBP, true });
	return rule;
}
