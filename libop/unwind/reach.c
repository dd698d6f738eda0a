/*
 * Follows jumps from a call's target, through tail calls, until it has seen all the code that can
 * run in that frame. A jump through a register may lead anywhere, and so settles nothing.
 */
#include "libop/unwind/reach.h"

#include "libop/base/sort.h"
#include "libop/unwind/flow/marks.h"
#include "libop/unwind/flow/reader.h"

#define MAX_INSNS 4096
#define MAX_SLOW_INSNS 256 /* where a table has settled the usual cases */
#define MAX_THUNK 20       /* bytes that a retpoline calls across */
#define MAX_LITERALS 128   /* bytes between two stretches of code that count as one */

typedef struct {
	guint64 start;
	guint64 end;
} Stretch;

typedef struct {
	guint64 address;
	guint mode;
} Place;

typedef struct {
	const OpBackend *backend;
	OpInsnReader reader;
	OpMarks seen;
	GArray *waiting;   /* Place */
	GArray *stretches; /* Stretch */
	Stretch goal;      /* the search stops when it comes here; may be empty */
} Search;

static gboolean holds(const Stretch *stretch, guint64 address)
{
	return address >= stretch->start && address < stretch->end;
}

/* A retpoline, or "push; ret", jumps by returning to a word that it has just stored. */
static gboolean stores_at_stack_top(const struct opw_abi *abi, const OpInsn *insn)
{
	return abi->link == OPW_NO_REG && insn->effect_count &&
	       insn->effects[0].kind == OP_EFFECT_STORE && insn->effects[0].source == abi->sp &&
	       insn->effects[0].value <= 0;
}

static void wait_for(Search *search, guint64 address, guint mode)
{
	Place place = { address & op_target_arch(search->reader.target)->abi.address_mask, mode };

	g_array_append_val(search->waiting, place);
}

/* Returns FALSE if the instruction may lead anywhere. */
static gboolean note_targets(Search *search, guint64 address, const OpInsn *insn)
{
	OpCases cases;
	guint64 target;

	switch (insn->flow) {
	case OP_FLOW_CALL:
		if (insn->target - address < MAX_THUNK)
			wait_for(search, insn->target, insn->target_mode);
		return TRUE;
	case OP_FLOW_JUMP:
		wait_for(search, insn->target, insn->target_mode);
		return TRUE;
	case OP_FLOW_TABLE:
		cases = op_cases(&insn->table);
		while (op_read_case(&search->reader, &cases, &target))
			wait_for(search, target, insn->target_mode);
		return TRUE;
	case OP_FLOW_INDIRECT:
	case OP_FLOW_TAIL:
	case OP_FLOW_LEAVE:
		return FALSE;
	default:
		return TRUE;
	}
}

static gboolean goes_on(const OpInsn *insn)
{
	return insn->flow == OP_FLOW_NEXT || insn->flow == OP_FLOW_CALL ||
	       insn->flow == OP_FLOW_SYSCALL || insn->predicate || insn->flags & OP_INSN_MAY_SKIP;
}

/*
 * Returns FALSE if the code may lead anywhere. A function with a table is read to its end, since
 * only the table leads to its landing pads.
 */
static gboolean follow(Search *search, Place place, guint64 listed_end)
{
	const struct opw_abi *abi = &op_target_arch(search->reader.target)->abi;
	Stretch stretch = { place.address, place.address };
	gboolean has_called = FALSE, has_stored = FALSE, is_last = FALSE;
	OpInsn insn;

	while (!*op_marks_at(&search->seen, stretch.end) &&
	       (!listed_end || stretch.end < listed_end)) {
		*op_marks_at(&search->seen, stretch.end) = TRUE;
		if (!op_read_insn(&search->reader, stretch.end, place.mode, &insn)) {
			/* Data may follow a call that does not return. */
			if (!has_called || listed_end || search->reader.budget <= 0)
				return FALSE;
			break;
		}
		if (!note_targets(search, stretch.end, &insn) ||
		    (has_stored && insn.flow == OP_FLOW_RETURN))
			return FALSE;
		has_called |= insn.flow == OP_FLOW_CALL;
		has_stored = stores_at_stack_top(abi, &insn);
		stretch.end += insn.size;
		place.mode = insn.next_mode;
		if (is_last || (!listed_end && !goes_on(&insn) && !(insn.flags & OP_INSN_DELAYED)))
			break;
		is_last = !listed_end && !goes_on(&insn);
	}
	g_array_append_val(search->stretches, stretch);
	return TRUE;
}

/* Most calls that miss their callee's function have left by one tail call, for a cold part, or by a
 * PLT. */
static OpCallFit scan_for_jumps(const Search *search, const Stretch *function)
{
	guint8 buffer[2048];
	OpBytes code = op_target_read(search->reader.target, function->start, buffer,
	                              MIN(function->end - function->start, sizeof(buffer)));

	return search->backend->seems_to_jump(code, function->start, search->goal.start,
	                                      search->goal.end);
}

static OpCallFit explore(Search *search)
{
	for (guint i = 0; i < search->waiting->len; i++) {
		Place place = g_array_index(search->waiting, Place, i);
		Stretch listed = { 0 };
		OpCallFit fit;

		if (holds(&search->goal, place.address))
			return OP_CALL_LEADS;
		if (*op_marks_at(&search->seen, place.address))
			continue;
		if (search->backend->seems_to_jump &&
		    op_target_function(search->reader.target, &op_source_eh_frame, place.address,
		                       &listed.start, &listed.end))
			place.address = listed.start;
		if (listed.end && (fit = scan_for_jumps(search, &listed)) != OP_CALL_STRAYS)
			return fit;
		if (!follow(search, place, listed.end))
			return OP_CALL_MAY_LEAD;
	}
	return OP_CALL_STRAYS;
}

/* Widens `code` to the stretches around it. Returns whether any of them touches it. */
static gboolean find_stretch(GArray *stretches, Stretch *code)
{
	Stretch joined = { 0 };
	gboolean touches = FALSE;

	op_sort_by_key(stretches);
	for (guint i = 0; i < stretches->len; i++) {
		const Stretch *next = &g_array_index(stretches, Stretch, i);

		if (!i || next->start > joined.end + MAX_LITERALS) {
			if (touches)
				break;
			joined = *next;
		}
		joined.end = MAX(joined.end, next->end);
		touches |= next->start < code->end && code->start < next->end;
	}
	if (touches)
		*code = (Stretch){ MIN(code->start, joined.start), MAX(code->end, joined.end) };
	return touches;
}

/* Only a landing pad, or the far side of Thumb-1's long jump, is left for the slow sources. */
static OpCallFit try_whole_function(const Search *search, guint64 pc, Stretch *code)
{
	OpTarget *target = search->reader.target;
	guint64 low, high;

	if (!op_target_code_range(target, pc, &low, &high))
		return OP_CALL_STRAYS;
	for (const OpRuleSource *const *source = search->backend->sources; *source; source++) {
		if (op_target_function(target, *source, pc, &low, &high)) {
			*code = (Stretch){ low, high };
			return find_stretch(search->stretches, code) ? OP_CALL_LEADS
			                                             : OP_CALL_STRAYS;
		}
	}
	return OP_CALL_MAY_LEAD;
}

OpReach op_reach(OpTarget *target, const OpBackend *backend, guint64 callee, guint64 pc)
{
	const OpDecoder *decoder = backend->decoder(target);
	guint mode = decoder->odd_code == OP_ODD_IS_MODE_1 ? callee % 2 : 0;
	Search search = { backend };
	Stretch code = { pc, pc + 1 }, near;
	OpCallFit fit;

	if (backend->seems_to_jump && op_eh_frame_neighbours(target, pc, &near.start, &near.end) &&
	    holds(&near, callee))
		return (OpReach){ OP_CALL_LEADS, near.start, near.end - 1 };
	if (backend->seems_to_jump &&
	    op_target_function(target, &op_source_eh_frame, pc, &code.start, &code.end))
		search.goal = code;

	op_insn_reader_init(&search.reader, target, decoder,
	                    search.goal.end ? MAX_SLOW_INSNS : MAX_INSNS);
	op_marks_init(&search.seen, op_target_arch(target)->abi.code_align);
	search.waiting = g_array_new(FALSE, FALSE, sizeof(Place));
	search.stretches = g_array_new(FALSE, FALSE, sizeof(Stretch));
	wait_for(&search, callee - mode, mode);
	fit = explore(&search);
	if (fit != OP_CALL_LEADS && find_stretch(search.stretches, &code))
		fit = OP_CALL_LEADS;
	else if (fit == OP_CALL_MAY_LEAD)
		code = (Stretch){ 0, 0 };
	else if (fit == OP_CALL_STRAYS)
		fit = try_whole_function(&search, pc, &code);
	op_marks_clear(&search.seen);
	g_array_unref(search.waiting);
	g_array_unref(search.stretches);
	return (OpReach){ fit, code.start, code.end - 1 };
}
