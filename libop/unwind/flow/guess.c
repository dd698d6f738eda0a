/*
 * The guesses: a function begins here, or this is a case of a switch, or an exception's landing
 * pad. A guess under which a path returns properly is right, wherever the function really begins.
 * One that reaches no return needs other support.
 */
#include "libop/unwind/flow/guess.h"

#define MAX_TAIL_CALLS 4
#define MAX_WASTE 32768

static OpGuess guess_at(const OpSweep *sweep, guint64 address, guint mode, guint convention)
{
	OpGuess guess = { address, mode, .near_start = sweep->start,
		          .near_end = MAX(sweep->end, address) + OP_NEAR };

	op_state_init(&guess.state, &sweep->survey->machine,
	              &sweep->decoder->conventions[convention]);
	return guess;
}

static gboolean is_proved(const OpFindings *findings)
{
	return !findings->is_refuted && !findings->spoils_caller &&
	       (findings->returns || findings->joins);
}

static gboolean settle(OpSweep *sweep, const OpGuess *guess, const OpFindings *findings)
{
	gboolean is_firm = guess->is_certain || (is_proved(findings) && findings->reach);

	op_explorer_settle(sweep->explorer, !is_firm);
	if (is_firm)
		sweep->mode = guess->mode;
	if (guess->address < sweep->end)
		sweep->reach =
			MAX(sweep->reach, MIN(findings->reach, sweep->end + OP_MAX_FUNCTION_SIZE));
	return TRUE;
}

static gboolean settle_unless_refuted(OpSweep *sweep, const OpGuess *guess)
{
	OpFindings findings = op_explorer_try(sweep->explorer, guess);

	return !findings.is_refuted && settle(sweep, guess, &findings);
}

/* Whether the tail call that was not followed leads to a function. */
static gboolean tail_calls_function(OpSweep *sweep, OpFindings findings)
{
	for (guint i = 0; i < MAX_TAIL_CALLS && findings.tail_target; i++) {
		OpGuess guess = guess_at(sweep, findings.tail_target, findings.tail_mode, 0);

		if (op_starts_kind(sweep->survey->starts, guess.address) != OP_START_NONE)
			return TRUE;
		guess.near_start = guess.address - MIN(guess.address, OP_LEAD_IN);
		guess.near_end = guess.address + OP_LEAD_IN;
		findings = op_explorer_try(sweep->explorer, &guess);
		if (is_proved(&findings) ||
		    (op_findings_are_clean(&findings) &&
		     (findings.saves_return || findings.jumps_unframed || findings.falls_through)))
			return TRUE;
		if (!op_findings_are_clean(&findings))
			break;
	}
	return FALSE;
}

static gboolean try_lazy_binder(OpSweep *sweep, guint64 address, guint mode, gboolean is_certain)
{
	OpGuess guess;
	OpFindings findings;

	if (sweep->decoder->convention_count < 2)
		return FALSE;
	guess = guess_at(sweep, address, mode, 1);
	guess.is_certain = is_certain;
	findings = op_explorer_try(sweep->explorer, &guess);
	return op_findings_are_clean(&findings) && findings.returns && findings.jumps_unframed &&
	       settle(sweep, &guess, &findings);
}

static gboolean try_certain_function(OpSweep *sweep, guint64 address, guint mode)
{
	OpGuess guess = guess_at(sweep, address, mode, 0);
	OpFindings findings;

	guess.is_certain = TRUE;
	findings = op_explorer_try(sweep->explorer, &guess);
	if (!findings.is_refuted && !findings.loses_return)
		return settle(sweep, &guess, &findings);
	return try_lazy_binder(sweep, address, mode, TRUE) ||
	       (!findings.is_refuted && settle_unless_refuted(sweep, &guess));
}

/* Finds the open jump before (side 0) or after (side 1) `address`, if in the same function. */
static const OpOpenJump *find_open_jump(const OpSweep *sweep, guint64 address, guint side)
{
	const OpSurvey *survey = sweep->survey;
	guint index = op_sorted_rank(survey->open_jumps, address) + side - 1;
	const OpOpenJump *jump;
	guint64 low, high;

	if (index >= survey->open_jumps->len)
		return NULL;
	jump = &g_array_index(survey->open_jumps, OpOpenJump, index);
	low = MIN(jump->address, address);
	high = MAX(jump->address, address);
	if (op_sorted_has(survey->prologues, low, high) ||
	    op_starts_next(survey->starts, low + 1) <= high)
		return NULL;
	return jump;
}

typedef enum {
	BODY_BY_TABLE,
	BODY_BY_JUMP,
	BODY_BY_JUMP_ONLY, /* the code would spoil a frame register if it were a function */
} BodyReason;

/*
 * With no proof, the code must be seen to need a frame. Framed code on both sides shows that. So
 * does a call, unless it could be in a function that begins with no sign and has no table.
 */
static gboolean try_body(OpSweep *sweep, const OpGuess *guess, BodyReason reason)
{
	OpFindings findings = op_explorer_try(sweep->explorer, guess);
	gboolean needs_frame = findings.reach < sweep->reach ||
	                       (findings.calls &&
	                        (reason == BODY_BY_TABLE || !sweep->decoder->stub_never_returns)) ||
	                       (findings.jumps_framed && reason == BODY_BY_JUMP_ONLY);

	/* Without a link register, a tail call looks the same as a computed goto. */
	gboolean is_handler = findings.dispatches && reason != BODY_BY_TABLE &&
	                      sweep->survey->machine.arch->abi.link != OPW_NO_REG;

	return (is_proved(&findings) || (op_findings_are_clean(&findings) &&
	                                 (is_handler || (sweep->in_step && needs_frame)))) &&
	       settle(sweep, guess, &findings);
}

static gboolean try_case(OpSweep *sweep, guint64 address, guint side,
                         const OpFindings as_function[2])
{
	const OpOpenJump *jump = find_open_jump(sweep, address, side);
	OpGuess guess;

	if (!jump)
		return FALSE;
	guess = guess_at(sweep, address, jump->mode, 0);
	guess.state = jump->state;

	return try_body(sweep, &guess,
	                as_function[jump->mode % op_sweep_mode_count(sweep)].spoils_caller
	                        ? BODY_BY_JUMP_ONLY
	                        : BODY_BY_JUMP);
}

static gboolean try_landing_pad(OpSweep *sweep, guint64 address)
{
	OpGuess guess = guess_at(sweep, address, sweep->mode, 0);
	struct opw_rule rule;

	return op_survey_table_rule(sweep->survey, address, &rule) &&
	       op_state_init_from_rule(&guess.state, &sweep->survey->machine, &rule) &&
	       try_body(sweep, &guess, BODY_BY_TABLE);
}

static gboolean try_framed_code(OpSweep *sweep, guint64 address, const OpFindings as_function[2])
{
	return try_case(sweep, address, 0, as_function) ||
	       try_case(sweep, address, 1, as_function) ||
	       try_lazy_binder(sweep, address, 0, FALSE) || try_landing_pad(sweep, address);
}

static gboolean is_called(const OpSweep *sweep, guint64 address, guint mode)
{
	return op_sorted_has(sweep->survey->callees, address + mode, address + mode + 1);
}

/*
 * On x86 no saved return address marks a function whose returns all lie behind a switch. But a case
 * that returns from the frame of the jump proves as much as any return.
 */
static gboolean returns_from_case(OpSweep *sweep, const OpFindings *findings)
{
	return findings->jumps_framed && sweep->in_step && sweep->decoder->follows_end &&
	       op_explorer_finds_returning_case(sweep->explorer);
}

/* CFI may miss an epilogue, but no function begins where it has a frame. */
static gboolean has_listed_frame(const OpSweep *sweep, guint64 address)
{
	struct opw_rule rule;

	return sweep->survey->machine.arch->abi.link != OPW_NO_REG &&
	       op_survey_cfi_rule(sweep->survey, address, &rule);
}

/* Whether to believe in a function from which no path returns. */
static gboolean is_likely_function(OpSweep *sweep, guint64 address, guint mode,
                                   const OpFindings *findings)
{
	if (findings->is_refuted)
		return FALSE;
	/* Thumb-1 also uses a call as a long jump, to code that goes on with its frame. */
	if ((is_called(sweep, address, mode) &&
	     !(mode && (findings->loses_return || findings->jumps_unframed))) ||
	    (!findings->has_doubts &&
	     op_starts_kind(sweep->survey->starts, address) != OP_START_NONE))
		return TRUE;
	if (!op_findings_are_clean(findings))
		return FALSE;
	if (findings->saves_return ||
	    (findings->aligns_call && !findings->misaligns_call && sweep->in_step) ||
	    returns_from_case(sweep, findings))
		return TRUE;
	if (findings->jumps_unframed || findings->falls_through)
		return sweep->in_step &&
		       !(findings->falls_through &&
		         op_survey_follows_call(sweep->survey, address)) &&
		       !find_open_jump(sweep, address, 0) && !find_open_jump(sweep, address, 1);
	return tail_calls_function(sweep, *findings);
}

/* The end of a longjmp would pass for a function, with the place that it jumps to as caller. */
static gboolean rule_out(OpSweep *sweep, guint64 address)
{
	OpGuess guess = guess_at(sweep, address, sweep->mode, 0);

	guess.state.thread = OP_THREAD_UNSURE;
	return settle_unless_refuted(sweep, &guess);
}

/* Mode 0 has the longer instructions, which seldom make sense of other code by chance. */
static guint likelier_mode(OpSweep *sweep, guint64 address)
{
	OpInsn insn;

	return op_sweep_mode_count(sweep) > 1 &&
	       (!op_read_insn(&sweep->survey->reader, address, 0, &insn) ||
	        insn.flags & OP_INSN_UNLIKELY);
}

/* Without both a saved return address and a return, a change of mode needs the best of reasons. */
static gboolean may_have_mode(const OpSweep *sweep, const OpGuess *guess, guint first_mode)
{
	return guess->mode == sweep->mode || (sweep->in_step && guess->mode == first_mode) ||
	       is_called(sweep, guess->address, guess->mode);
}

static gboolean try_unknown_code(OpSweep *sweep, guint64 address)
{
	guint first_mode = likelier_mode(sweep, address);
	OpFindings findings[2] = { 0 };
	OpGuess guess;

	if (has_listed_frame(sweep, address))
		return try_framed_code(sweep, address, findings);
	for (guint i = 0; i < op_sweep_mode_count(sweep); i++) {
		const OpFindings *found = &findings[first_mode ^ i];

		guess = guess_at(sweep, address, first_mode ^ i, 0);
		findings[guess.mode] = op_explorer_try(sweep->explorer, &guess);
		if (is_proved(found) &&
		    ((found->returns && found->saves_return) ||
		     (found->returns && found->reach && i == 0 && op_findings_are_clean(found)) ||
		     (may_have_mode(sweep, &guess, first_mode) &&
		      (op_findings_are_clean(found) || sweep->in_step))))
			return settle(sweep, &guess, found);
	}
	for (guint mode = first_mode; mode < op_sweep_mode_count(sweep); mode++) {
		guess = guess_at(sweep, address, mode, 0);
		if (may_have_mode(sweep, &guess, first_mode) &&
		    is_likely_function(sweep, address, mode, &findings[mode]))
			return settle_unless_refuted(sweep, &guess);
	}
	/* A function that could not be explained still ends the one before it. */
	if (sweep->in_step && findings[sweep->mode].saves_return)
		op_sorted_insert(sweep->survey->prologues, &address);
	return try_framed_code(sweep, address, findings) ||
	       (sweep->in_step && findings[sweep->mode].switches_stack &&
	        !findings[sweep->mode].is_refuted && rule_out(sweep, address));
}

static gboolean grows_frame(OpSweep *sweep, guint64 address, guint mode)
{
	const struct opw_abi *abi = &sweep->survey->machine.arch->abi;
	OpInsn insn;

	if (!op_read_insn(&sweep->survey->reader, address, mode, &insn) ||
	    insn.flow != OP_FLOW_NEXT)
		return FALSE;
	for (const OpEffect *effect = insn.effects; effect < insn.effects + insn.effect_count;
	     effect++) {
		if (effect->kind == OP_EFFECT_ADD && effect->reg == abi->sp &&
		    effect->source == abi->sp && (effect->value > 0) == abi->grows_up)
			return TRUE;
	}
	return FALSE;
}

/* Trying every address of a stretch that makes no sense takes time that grows as its square. */
static gboolean try_if_worthwhile(OpSweep *sweep, guint64 address)
{
	gint64 budget = sweep->survey->reader.budget;

	if (!sweep->in_step && sweep->wasted > MAX_WASTE &&
	    !grows_frame(sweep, address, sweep->mode))
		return FALSE;
	if (try_unknown_code(sweep, address))
		return TRUE;
	sweep->wasted += budget - sweep->survey->reader.budget;
	return FALSE;
}

gboolean op_guess_settle(OpSweep *sweep, guint64 address, OpStartKind kind)
{
	OpInsn insn;

	if (address == sweep->thread_entry) {
		OpGuess guess = guess_at(sweep, address, kind == OP_START_MODE_1, 0);

		guess.is_certain = TRUE;
		op_state_init_thread(&guess.state);
		return settle_unless_refuted(sweep, &guess);
	}
	if (kind == OP_START_MODE_0 || kind == OP_START_MODE_1)
		return try_certain_function(sweep, address, kind);
	for (guint mode = 0; mode < op_sweep_mode_count(sweep); mode++) {
		if (op_read_insn(&sweep->survey->reader, address, mode, &insn) &&
		    insn.flags & OP_INSN_BEGINS && try_certain_function(sweep, address, mode))
			return TRUE;
	}
	return try_if_worthwhile(sweep, address);
}

gboolean op_guess_settle_anchor(OpSweep *sweep, guint64 address, guint mode, guint64 limit)
{
	OpGuess guess;
	OpFindings findings;

	if (!sweep->decoder->follows_end && !grows_frame(sweep, address, mode))
		return FALSE;
	guess = guess_at(sweep, address, mode, 0);
	guess.near_start = address;
	guess.near_end = address + OP_LEAD_IN;
	guess.limit = limit;
	findings = op_explorer_try(sweep->explorer, &guess);
	return op_findings_are_clean(&findings) && findings.returns && findings.reach <= limit &&
	       (findings.saves_return || sweep->survey->machine.arch->abi.link == OPW_NO_REG) &&
	       settle(sweep, &guess, &findings);
}
