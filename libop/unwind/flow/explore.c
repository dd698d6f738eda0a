#include "libop/unwind/flow/blocks.h"

#include "libop/base/sort.h"

#define MAX_CALLEE_DEPTH 4

OpExplorer *op_explorer_new(OpSurvey *survey)
{
	OpExplorer *explorer = g_new0(OpExplorer, 1);

	explorer->survey = survey;
	explorer->machine = &survey->machine;
	op_marks_init(&explorer->marks, survey->machine.arch->abi.code_align);
	explorer->blocks = g_array_new(FALSE, FALSE, sizeof(OpBasicBlock));
	explorer->edges = g_array_sized_new(FALSE, FALSE, sizeof(OpEdge), 1);
	explorer->queue = g_array_new(FALSE, FALSE, sizeof(guint64));
	explorer->landings = g_array_new(FALSE, FALSE, sizeof(OpBasicBlock));
	explorer->dead_ends = g_array_new(FALSE, FALSE, sizeof(guint64));
	explorer->doubtful_ends = g_array_new(FALSE, FALSE, sizeof(guint64));
	explorer->loose_ends = g_array_new(FALSE, FALSE, sizeof(guint64));
	explorer->shunned = g_array_new(FALSE, FALSE, sizeof(guint64));
	explorer->data = g_array_new(FALSE, FALSE, sizeof(OpCodeRange));
	explorer->links = g_array_new(FALSE, FALSE, sizeof(OpCodeRange));
	return explorer;
}

void op_explorer_free(OpExplorer *explorer)
{
	op_marks_clear(&explorer->marks);
	g_array_unref(explorer->blocks);
	g_array_unref(explorer->edges);
	g_array_unref(explorer->queue);
	g_array_unref(explorer->landings);
	g_array_unref(explorer->dead_ends);
	g_array_unref(explorer->doubtful_ends);
	g_array_unref(explorer->loose_ends);
	g_array_unref(explorer->shunned);
	g_array_unref(explorer->data);
	g_array_unref(explorer->links);
	g_free(explorer);
}

static gboolean can_return(const OpFindings *findings)
{
	return findings->returns || findings->joins || findings->falls_through ||
	       findings->jumps_unframed || findings->jumps_framed || findings->tail_target;
}

/* In doubt, TRUE. `callee` is an address plus its mode. */
static gboolean callee_returns(const OpExplorer *explorer, guint64 callee)
{
	OpSurvey *survey = explorer->survey;
	const OpDecoder *decoder = explorer->machine->decoder;
	guint mode = decoder->odd_code == OP_ODD_IS_MODE_1 ? callee % 2 : 0;
	guint rank = op_sorted_rank(survey->returners, callee * 2);
	OpGuess guess = { callee - mode, mode, .is_certain = TRUE, .near_end = G_MAXUINT64 };
	g_autoptr(OpExplorer) inner = NULL;
	OpFindings findings;
	gboolean returns;

	if (rank < op_sorted_rank(survey->returners, callee * 2 + 2))
		return g_array_index(survey->returners, guint64, rank) % 2;
	if (decoder->stub_never_returns &&
	    decoder->stub_never_returns(survey->target, guess.address)) {
		op_sorted_insert(survey->stoppers, &callee);
		return FALSE;
	}
	if (explorer->depth == MAX_CALLEE_DEPTH)
		return TRUE;
	inner = op_explorer_new(survey);
	inner->depth = explorer->depth + 1;
	op_state_init(&guess.state, explorer->machine, &decoder->conventions[0]);
	findings = op_explorer_try(inner, &guess);
	returns = findings.is_refuted || can_return(&findings) ||
	          (findings.has_doubts && !findings.switches_stack);
	if (!returns && !findings.has_doubts)
		op_sorted_insert(survey->stoppers, &callee);
	op_sorted_insert(survey->returners, &(guint64){ callee * 2 + returns });
	return returns;
}

/*
 * Code after a call that never rejoins the function may be another function that does not return:
 * Clang for ARM saves no register in those, so nothing in them gives the mistake away. On i386
 * the only sign is a misaligned call, which proves nothing by itself.
 */
static void check_callees(OpExplorer *explorer)
{
	for (guint number = 1; number < explorer->blocks->len && !explorer->must_restart;
	     number++) {
		const OpBasicBlock *block = op_block(explorer, number);
		guint64 as_callee = block->address + block->mode % 2;

		if (block->landing == number && !block->is_borne_out &&
		    (op_sorted_has(explorer->survey->callees, as_callee, as_callee + 1) ||
		     (block->callee && !callee_returns(explorer, block->callee))))
			op_blocks_blame(explorer, number);
	}
}

/*
 * A call may have run into a function whose returns all lie behind a switch. It has, if a case
 * returns properly when the code after the call is taken for an entry.
 */
static void check_switch(OpExplorer *explorer)
{
	g_autoptr(OpExplorer) inner = op_explorer_new(explorer->survey);
	OpGuess guess = explorer->guess;
	OpFindings findings;

	guess.address = op_block(explorer, explorer->first_case_landing)->address;
	guess.is_certain = FALSE;
	op_state_init(&guess.state, explorer->machine, &explorer->machine->decoder->conventions[0]);
	inner->depth = 1;
	findings = op_explorer_try(inner, &guess);
	if (!findings.is_refuted && findings.jumps_framed &&
	    op_explorer_finds_returning_case(inner))
		op_blocks_blame(explorer, explorer->first_case_landing);
}

static void run_blocks(OpExplorer *explorer)
{
	guint number;

	while (!explorer->must_restart && !(explorer->depth && can_return(&explorer->findings)) &&
	       (number = op_blocks_next(explorer))) {
		op_block(explorer, number)->ends = 0;
		op_run_block(explorer, number);
		op_block(explorer, number)->has_run = TRUE;
		if (explorer->guess.limit && explorer->findings.reach > explorer->guess.limit)
			explorer->findings.is_refuted = TRUE;
	}
}

OpFindings op_explorer_try(OpExplorer *explorer, const OpGuess *guess)
{
	OpFindings *findings = &explorer->findings;

	explorer->guess = *guess;
	g_array_set_size(explorer->loose_ends, 0);
	g_array_set_size(explorer->dead_ends, 0);
	g_array_set_size(explorer->shunned, 0);
	g_array_set_size(explorer->doubtful_ends, 0);
	do {
		op_blocks_begin(explorer);
		run_blocks(explorer);
		if (!findings->is_refuted && !(explorer->depth && can_return(findings)) &&
		    (explorer->machine->decoder->stub_never_returns || findings->misaligns_call))
			check_callees(explorer);
		if (!findings->is_refuted && !explorer->must_restart && !explorer->depth &&
		    findings->jumps_framed && explorer->first_case_landing &&
		    explorer->machine->decoder->follows_end)
			check_switch(explorer);
	} while (explorer->must_restart && explorer->survey->reader.budget > 0);
	findings->has_doubts |= explorer->shunned->len > 0;
	/* The fault may lie earlier, in a callee that moves the stack pointer. */
	if (explorer->survey->reader.budget <= 0 ||
	    (explorer->loose_ends->len && !explorer->returns_after_call))
		findings->is_refuted = TRUE;
	/* A hand-written x86 subroutine may use any register, and its return is proof enough. */
	if (explorer->machine->decoder->summarize && findings->returns && !findings->calls)
		findings->spoils_caller = FALSE;
	return *findings;
}

static gboolean case_returns(OpExplorer *explorer, const OpGuess *guess)
{
	OpFindings findings = op_explorer_try(explorer, guess);

	return findings.returns && op_findings_are_clean(&findings);
}

gboolean op_explorer_finds_returning_case(OpExplorer *explorer)
{
	OpGuess after = explorer->first_case, before = after;

	/* Without optimization, Clang puts the jump of a computed goto after all its labels. */
	before.address = explorer->guess.address;
	while (before.address < after.address && *op_marks_at(&explorer->marks, before.address))
		before.address++;
	return case_returns(explorer, &after) ||
	       (before.address < after.address && case_returns(explorer, &before));
}

static guint block_at(OpExplorer *explorer, guint64 address)
{
	return *op_marks_at(&explorer->marks, address) & OP_MARK_BLOCK;
}

/* A near tail call has been followed like any jump. Its target is a function of its own. */
static void find_functions(OpExplorer *explorer, GArray *heads)
{
	const OpGuess *guess = &explorer->guess;
	GArray *links = explorer->links;
	gboolean is_sorted = FALSE;
	guint64 covered = 0;
	guint next = 0;

	if (guess->is_certain || op_explorer_is_fresh(explorer, &op_block(explorer, 1)->state))
		op_survey_divide(explorer->survey, guess->address, TRUE);
	for (guint i = op_sorted_rank(heads, guess->address + 1); i < heads->len; i++) {
		guint64 head = g_array_index(heads, guint64, i);

		if (!op_explorer_is_fresh(explorer,
		                          &op_block(explorer, block_at(explorer, head))->state))
			continue;
		if (!is_sorted)
			op_sort_by_key(links);
		is_sorted = TRUE;
		for (; next < links->len && g_array_index(links, OpCodeRange, next).low < head;
		     next++)
			covered = MAX(covered, g_array_index(links, OpCodeRange, next).high);
		if (covered < head)
			op_survey_divide(explorer->survey, head, TRUE);
	}
	g_array_set_size(links, 0);
}

void op_explorer_settle(OpExplorer *explorer, gboolean is_weak)
{
	g_autoptr(GArray) order = g_array_new(FALSE, FALSE, sizeof(guint64));

	/* Downward, so that a call finds its delay slot settled if that begins a block. */
	for (guint number = 1; number < explorer->blocks->len; number++)
		g_array_append_val(order, op_block(explorer, number)->address);
	op_sort_by_key(order);
	if (explorer->findings.has_doubts || explorer->loose_ends->len)
		op_blocks_spread_ends(explorer);
	explorer->is_settling = TRUE;
	explorer->settles_weakly = is_weak;
	for (guint i = order->len; i-- > 0;)
		op_run_block(explorer, block_at(explorer, g_array_index(order, guint64, i)));
	explorer->is_settling = FALSE;
	for (guint i = 0; i < explorer->data->len; i++) {
		const OpCodeRange *data = &g_array_index(explorer->data, OpCodeRange, i);

		op_survey_settle_data(explorer->survey, data->low, data->high - data->low);
	}
	find_functions(explorer, order);
	/* What follows such a call may as well be more of this function. */
	for (guint i = 0; i < explorer->doubtful_ends->len; i++)
		op_sorted_insert(
			explorer->survey->open_jumps,
			&(OpOpenJump){ g_array_index(explorer->doubtful_ends, guint64, i) - 1,
		                       explorer->guess.mode,
		                       { .thread = OP_THREAD_UNSURE } });
}
