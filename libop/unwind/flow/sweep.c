/*
 * The sweep goes up through the code from a place where a function is known to begin. At each
 * address that is still unsettled it guesses: a function begins here, or this is a case of a
 * switch, or an exception's landing pad. A guess under which a path returns properly is right,
 * wherever the function really begins. One that reaches no return needs other support.
 */
#include "libop/unwind/flow/sweep.h"

#include "libop/unwind/flow/explore.h"

#define MAX_FUNCTION_SIZE (256 * 1024)
#define LEAD_IN 256 /* a thread's entry code is found from the code just before it */
#define NEAR 4096
#define MAX_TAIL_CALLS 4

typedef struct {
	OpSurvey *survey;
	OpExplorer *explorer;
	const OpDecoder *decoder;
	guint64 thread_entry; /* or G_MAXUINT64 */
	guint64 start;
	guint64 end;
	guint64 reach;
	guint mode;       /* of the last code that was settled */
	gboolean in_step; /* all that lies before this address is explained */
} Sweep;

static guint mode_count(const Sweep *sweep)
{
	return sweep->decoder->odd_code == OP_ODD_IS_MODE_1 ? 2 : 1;
}

static OpGuess guess_at(const Sweep *sweep, guint64 address, guint mode, guint convention)
{
	OpGuess guess = { address, mode, .near_start = sweep->start,
		          .near_end = MAX(sweep->end, address) + NEAR };

	op_state_init(&guess.state, &sweep->survey->machine,
	              &sweep->decoder->conventions[convention]);
	return guess;
}

static gboolean is_proved(const OpFindings *findings)
{
	return !findings->is_refuted && !findings->spoils_caller &&
	       (findings->returns || findings->joins);
}

static gboolean is_clean(const OpFindings *findings)
{
	return !findings->is_refuted && !findings->has_doubts && !findings->spoils_caller &&
	       !findings->loses_return;
}

static gboolean settle(Sweep *sweep, const OpGuess *guess, const OpFindings *findings)
{
	op_explorer_settle(sweep->explorer,
	                   !guess->is_certain && !(is_proved(findings) && findings->reach));
	sweep->mode = guess->mode;
	if (guess->address < sweep->end)
		sweep->reach =
			MAX(sweep->reach, MIN(findings->reach, sweep->end + MAX_FUNCTION_SIZE));
	return TRUE;
}

static gboolean settle_unless_refuted(Sweep *sweep, const OpGuess *guess)
{
	OpFindings findings = op_explorer_try(sweep->explorer, guess);

	return !findings.is_refuted && settle(sweep, guess, &findings);
}

/* Whether the tail call that was not followed leads to a function. */
static gboolean tail_calls_function(Sweep *sweep, OpFindings findings)
{
	for (guint i = 0; i < MAX_TAIL_CALLS && findings.tail_target; i++) {
		OpGuess guess = guess_at(sweep, findings.tail_target, findings.tail_mode, 0);

		if (op_starts_kind(sweep->survey->starts, guess.address) != OP_START_NONE)
			return TRUE;
		guess.near_start = guess.address - MIN(guess.address, LEAD_IN);
		guess.near_end = guess.address + LEAD_IN;
		findings = op_explorer_try(sweep->explorer, &guess);
		if (is_proved(&findings) ||
		    (is_clean(&findings) && (findings.saves_return || findings.jumps_unframed)))
			return TRUE;
		if (!is_clean(&findings))
			break;
	}
	return FALSE;
}

static gboolean try_lazy_binder(Sweep *sweep, guint64 address, guint mode, gboolean is_certain)
{
	OpGuess guess;
	OpFindings findings;

	if (sweep->decoder->convention_count < 2)
		return FALSE;
	guess = guess_at(sweep, address, mode, 1);
	guess.is_certain = is_certain;
	findings = op_explorer_try(sweep->explorer, &guess);
	return is_clean(&findings) && findings.returns && findings.jumps_unframed &&
	       settle(sweep, &guess, &findings);
}

static gboolean try_certain_function(Sweep *sweep, guint64 address, guint mode)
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
static const OpOpenJump *find_open_jump(const Sweep *sweep, guint64 address, guint side)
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

/* With no proof, the code must be seen to need a frame: it calls, or framed code surrounds it. */
static gboolean try_body(Sweep *sweep, const OpGuess *guess)
{
	OpFindings findings = op_explorer_try(sweep->explorer, guess);
	gboolean is_likely = sweep->in_step && is_clean(&findings) &&
	                     (findings.calls || findings.reach < sweep->reach);

	return (is_proved(&findings) || is_likely) && settle(sweep, guess, &findings);
}

static gboolean try_case(Sweep *sweep, guint64 address, const OpOpenJump *jump)
{
	OpGuess guess;

	if (!jump)
		return FALSE;
	guess = guess_at(sweep, address, jump->mode, 0);
	guess.state = jump->state;
	return try_body(sweep, &guess);
}

static gboolean try_landing_pad(Sweep *sweep, guint64 address)
{
	OpGuess guess = guess_at(sweep, address, sweep->mode, 0);
	struct opw_rule rule;

	return op_survey_table_rule(sweep->survey, address, &rule) &&
	       op_state_init_from_rule(&guess.state, &sweep->survey->machine, &rule) &&
	       try_body(sweep, &guess);
}

/* Whether to believe in a function from which no path returns. */
static gboolean is_likely_function(Sweep *sweep, guint64 address, guint mode,
                                   const OpFindings *findings)
{
	if (findings->is_refuted)
		return FALSE;
	if (op_sorted_has(sweep->survey->callees, address + mode, address + mode + 1) ||
	    (!findings->has_doubts &&
	     op_starts_kind(sweep->survey->starts, address) != OP_START_NONE))
		return TRUE;
	if (!is_clean(findings))
		return FALSE;
	if (findings->saves_return ||
	    (findings->aligns_call && !findings->misaligns_call && sweep->in_step))
		return TRUE;
	if (findings->jumps_unframed)
		return sweep->in_step && !find_open_jump(sweep, address, 0) &&
		       !find_open_jump(sweep, address, 1);
	return tail_calls_function(sweep, *findings);
}

/* The end of a longjmp would pass for a function, with the place that it jumps to as caller. */
static gboolean rule_out(Sweep *sweep, guint64 address)
{
	OpGuess guess = guess_at(sweep, address, sweep->mode, 0);

	guess.state.thread = OP_THREAD_UNSURE;
	return settle_unless_refuted(sweep, &guess);
}

/* Mode 0 has the longer instructions, which seldom make sense of other code by chance. */
static guint likelier_mode(Sweep *sweep, guint64 address)
{
	OpInsn insn;

	return mode_count(sweep) > 1 && (!op_survey_decode(sweep->survey, address, 0, &insn) ||
	                                 insn.flags & OP_INSN_UNLIKELY);
}

static gboolean try_unknown_code(Sweep *sweep, guint64 address)
{
	OpFindings findings[2];
	OpGuess guess;
	guint first_mode = likelier_mode(sweep, address);

	for (guint i = 0; i < mode_count(sweep); i++) {
		const OpFindings *found = &findings[first_mode ^ i];

		guess = guess_at(sweep, address, first_mode ^ i, 0);
		findings[guess.mode] = op_explorer_try(sweep->explorer, &guess);
		if (is_proved(found) &&
		    ((found->returns && found->saves_return) ||
		     (is_clean(found) && (guess.mode == sweep->mode || sweep->in_step)) ||
		     (guess.mode == sweep->mode && sweep->in_step)))
			return settle(sweep, &guess, found);
	}
	for (guint i = 0; i < mode_count(sweep) && (i == 0 || sweep->in_step); i++) {
		guess = guess_at(sweep, address, (sweep->in_step ? first_mode : sweep->mode) ^ i,
		                 0);
		if (guess.mode >= first_mode &&
		    is_likely_function(sweep, address, guess.mode, &findings[guess.mode]))
			return settle_unless_refuted(sweep, &guess);
	}
	return try_case(sweep, address, find_open_jump(sweep, address, 0)) ||
	       try_case(sweep, address, find_open_jump(sweep, address, 1)) ||
	       try_lazy_binder(sweep, address, 0, FALSE) || try_landing_pad(sweep, address) ||
	       (sweep->in_step && findings[sweep->mode].switches_stack &&
	        !findings[sweep->mode].is_refuted && rule_out(sweep, address));
}

static gboolean try_address(Sweep *sweep, guint64 address, OpStartKind kind)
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
	for (guint mode = 0; mode < mode_count(sweep); mode++) {
		if (op_survey_decode(sweep->survey, address, mode, &insn) &&
		    insn.flags & OP_INSN_BEGINS && try_certain_function(sweep, address, mode))
			return TRUE;
	}
	return try_unknown_code(sweep, address);
}

/* Whether a whole function, with a frame, lies between `address` and `limit`. */
static gboolean is_anchor(Sweep *sweep, guint64 address, guint mode, guint64 limit)
{
	const OpMachine *machine = &sweep->survey->machine;
	OpGuess guess;
	OpFindings findings;
	OpInsn insn;
	gboolean moves_sp = FALSE;

	if (!op_survey_decode(sweep->survey, address, mode, &insn) || insn.flow != OP_FLOW_NEXT)
		return FALSE;
	for (guint i = 0; i < insn.effect_count; i++) {
		const OpEffect *effect = &insn.effects[i];

		moves_sp |= effect->kind == OP_EFFECT_ADD && effect->reg == machine->arch->abi.sp &&
		            effect->source == effect->reg &&
		            (effect->value > 0) == machine->arch->abi.grows_up;
	}
	if (!moves_sp)
		return FALSE;
	guess = guess_at(sweep, address, mode, 0);
	guess.near_start = address;
	guess.near_end = address + LEAD_IN;
	findings = op_explorer_try(sweep->explorer, &guess);
	return is_clean(&findings) && findings.returns && findings.reach <= limit &&
	       (findings.saves_return || machine->arch->abi.link == OPW_NO_REG);
}

/* Looks back from `start` for a place to begin, so that a page costs little in a large file. */
static guint64 find_anchor(Sweep *sweep, guint64 start, guint64 section_start)
{
	guint step = sweep->survey->machine.arch->abi.code_align;
	guint64 address = start - MIN(start - section_start, LEAD_IN);
	guint64 known = MAX(op_starts_previous(sweep->survey->starts, address), section_start);

	for (; address > known && address - known > NEAR / 4; address -= step) {
		if (start - address > MAX_FUNCTION_SIZE) {
			sweep->in_step = FALSE;
			return start;
		}
		for (guint mode = 0; mode < mode_count(sweep); mode++) {
			sweep->mode = mode;
			if (is_anchor(sweep, address, mode, start))
				return address;
		}
	}
	return known;
}

static guint padding_size(Sweep *sweep, guint64 address)
{
	OpInsn insn;

	for (guint i = 0; i < mode_count(sweep); i++) {
		if (op_survey_decode(sweep->survey, address, sweep->mode ^ i, &insn) &&
		    insn.flags & OP_INSN_PADDING)
			return insn.size;
	}
	return 0;
}

/* Padding that does run, at the head of a case, has the rule of what follows it. */
static void settle_padding(OpSurvey *survey, guint64 start, guint64 end)
{
	const struct opw_rule *next = op_survey_rule(survey, end);
	struct opw_rule rule;

	if (!next)
		return;
	rule = *next;
	for (; start < end; start += survey->machine.arch->abi.code_align)
		op_survey_settle(survey, start, 1, &rule, TRUE);
}

/* Where any byte could begin an instruction, a guess from inside one can seem to hold. */
static guint unexplained_size(Sweep *sweep, guint64 address)
{
	guint step = sweep->survey->machine.arch->abi.code_align;
	OpInsn insn;

	if (step > 1 || *op_marks_at(&sweep->survey->settled, address) ||
	    !op_survey_decode(sweep->survey, address, 0, &insn))
		return step;
	return MIN(insn.size, op_starts_next(sweep->survey->starts, address + 1) - address);
}

static void sweep_up(Sweep *sweep, guint64 address, guint64 section_end)
{
	OpSurvey *survey = sweep->survey;
	guint step = survey->machine.arch->abi.code_align;
	guint64 padding = address;

	while (address < section_end && survey->budget > 0 &&
	       (address < MAX(sweep->end, sweep->reach) ||
	        (padding < address && address < sweep->end + LEAD_IN))) {
		guint settled = *op_marks_at(&survey->settled, address), size;
		OpStartKind kind = settled >= OP_FIRST_RULE && !(settled & OP_SETTLED_WEAKLY)
		                           ? OP_START_NONE
		                           : op_starts_kind(survey->starts, address);

		if (kind == OP_START_UNSUPPORTED) {
			padding = address =
				MAX(op_starts_next(survey->starts, address + 1), address + 1);
			continue;
		}
		if (!settled && kind == OP_START_NONE && (size = padding_size(sweep, address))) {
			address += size;
			continue;
		}
		sweep->in_step |= kind != OP_START_NONE;
		if (!settled || kind != OP_START_NONE)
			sweep->in_step = try_address(sweep, address, kind);
		else if (settled >= OP_FIRST_RULE)
			sweep->in_step = TRUE;
		if (padding < address)
			settle_padding(survey, padding, address);
		padding = address = (address + unexplained_size(sweep, address)) & -(guint64)step;
	}
}

guint64 op_sweep(OpSurvey *survey, guint64 start, guint64 end, guint64 section_start,
                 guint64 section_end)
{
	g_autoptr(OpExplorer) explorer = op_explorer_new(survey);
	Sweep sweep = { survey, explorer, survey->machine.decoder, .end = end, .in_step = TRUE };

	if (!op_target_entry(survey->target, &sweep.thread_entry))
		sweep.thread_entry = G_MAXUINT64;

	sweep.start = find_anchor(&sweep, start, section_start);
	sweep_up(&sweep, sweep.start, section_end);
	return survey->budget > 0 ? MIN(MAX(end, sweep.reach), section_end) : end;
}
