/* The sweep goes up through the code from a place where a function is known to begin. */
#include "libop/unwind/flow/sweep.h"

#include "libop/unwind/flow/guess.h"

/* The last place up to `address` where a function with CFI begins or ends, or 0. */
static guint64 cfi_boundary(OpTarget *target, guint64 address)
{
	guint64 start, end;

	return op_eh_frame_gap(target, address, &start, &end) ||
	                       op_target_function(target, &op_source_eh_frame, address, &start,
	                                          &end)
	               ? start
	               : 0;
}

/* Looks back from `start` for a place to begin, so that a page costs little in a large file. */
static guint64 find_anchor(OpSweep *sweep, guint64 start, guint64 section_start)
{
	guint step = sweep->survey->machine.arch->abi.code_align;
	OpTarget *target = sweep->survey->target;
	guint64 address = start - MIN(start - section_start, OP_LEAD_IN);
	guint64 known = MAX(op_starts_previous(sweep->survey->starts, address), section_start);

	if (sweep->decoder->follows_end)
		known = MAX(known, cfi_boundary(target, address));
	for (; address > known && address - known > OP_NEAR / 4; address -= step) {
		if (start - address > OP_MAX_FUNCTION_SIZE) {
			sweep->in_step = FALSE;
			return start;
		}
		if (sweep->decoder->follows_end && !sweep->decoder->follows_end(target, address))
			continue;
		for (guint mode = 0; mode < op_sweep_mode_count(sweep); mode++) {
			if (op_guess_settle_anchor(sweep, address, mode, start))
				return address;
		}
	}
	return known;
}

static guint padding_size(OpSweep *sweep, guint64 address)
{
	OpInsn insn;

	for (guint mode = 0; mode < op_sweep_mode_count(sweep); mode++) {
		if (!op_read_insn(&sweep->survey->reader, address, mode, &insn))
			continue;
		if (insn.flags & OP_INSN_PADDING)
			return insn.size;
		/* Half of an ARM instruction can look like Thumb's padding. */
		if (!(insn.flags & OP_INSN_UNLIKELY))
			break;
	}
	return 0;
}

/* Padding that does run, at the head of a case, has the rule of what follows it. */
static void settle_padding(OpSurvey *survey, guint64 start, guint64 end,
                           const struct opw_rule *next)
{
	for (; next && start < end; start += survey->machine.arch->abi.code_align)
		op_survey_settle(survey, start, 1,
		                 op_survey_mark(survey, next) | OP_SETTLED_WEAKLY);
}

/*
 * A guess from inside an instruction can seem to hold. On x86 every unexplained instruction is
 * passed whole; elsewhere only a call, since literal data could pass for the others.
 */
static guint unexplained_size(OpSweep *sweep, guint64 address)
{
	guint step = sweep->survey->machine.arch->abi.code_align;
	OpInsn insn;

	if (*op_marks_at(&sweep->survey->settled, address) ||
	    !op_read_insn(&sweep->survey->reader, address, sweep->mode, &insn) ||
	    (step > 1 && insn.flow != OP_FLOW_CALL))
		return step;
	return MIN(insn.size,
	           MAX(op_starts_next(sweep->survey->starts, address + 1) - address, step));
}

/* Past the page, it is worth finishing only the function that the page ends in. */
static gboolean is_done(const OpSweep *sweep, guint64 address, guint64 padding)
{
	if (address < sweep->end || (padding < address && address < sweep->end + OP_LEAD_IN))
		return FALSE;
	return address >= sweep->reach ||
	       op_sorted_has(sweep->survey->functions, 2 * sweep->end, 2 * address + 2);
}

static gboolean is_firm(guint mark)
{
	return mark >= OP_FIRST_RULE && !(mark & OP_SETTLED_WEAKLY);
}

/* Goes a step at a time only past the page, where any step may be the last. */
static guint64 pass_settled(const OpSweep *sweep, guint64 address)
{
	guint step = sweep->survey->machine.arch->abi.code_align;

	do
		address = (address + step) & -(guint64)step;
	while (address < sweep->end && is_firm(*op_marks_at(&sweep->survey->settled, address)));
	return address;
}

/* Returns where it stopped. */
static guint64 sweep_up(OpSweep *sweep, guint64 address, guint64 section_end)
{
	OpSurvey *survey = sweep->survey;
	guint step = survey->machine.arch->abi.code_align;
	guint64 padding = address;

	while (address < section_end && survey->reader.budget > 0 &&
	       !is_done(sweep, address, padding)) {
		guint settled = *op_marks_at(&survey->settled, address), size;
		OpStartKind kind = OP_START_NONE;

		if (is_firm(settled) && padding == address) {
			sweep->in_step = TRUE;
			padding = address = pass_settled(sweep, address);
			continue;
		}
		if (!is_firm(settled) && op_survey_next_start(survey, address) == address)
			kind = op_starts_kind(survey->starts, address);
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
		if (!settled || kind != OP_START_NONE) {
			gboolean was_in_step = sweep->in_step;

			sweep->in_step = op_guess_settle(sweep, address, kind);
			if (was_in_step && !sweep->in_step)
				op_survey_divide(survey, address, FALSE);
		} else if (settled >= OP_FIRST_RULE) {
			sweep->in_step = TRUE;
		}
		if (padding < address)
			settle_padding(survey, padding, address, op_survey_rule(survey, address));
		padding = address = (address + unexplained_size(sweep, address)) & -(guint64)step;
	}
	struct opw_rule listed;

	/* glibc's checked string functions run on into the plain ones. */
	if (padding < address && address == section_end &&
	    op_survey_cfi_rule(survey, address, &listed))
		settle_padding(survey, padding, address, &listed);
	return MIN(padding, section_end);
}

OpCodeRange op_sweep(OpSurvey *survey, OpCodeRange wanted, OpCodeRange section)
{
	g_autoptr(OpExplorer) explorer = op_explorer_new(survey);
	OpSweep sweep = { survey, explorer, survey->machine.decoder, .end = wanted.high,
		          .in_step = TRUE };
	guint64 stop;

	if (!op_target_entry(survey->target, &sweep.thread_entry))
		sweep.thread_entry = G_MAXUINT64;

	/* Until a function shows better, code is taken to be like that at the entry. */
	sweep.mode = op_image_header(op_target_image(survey->target))->e_entry %
	             op_sweep_mode_count(&sweep);
	sweep.start = find_anchor(&sweep, wanted.low, section.low);
	/* Every stack ends there, so no guess may take its place. */
	if (sweep.thread_entry - sweep.start < wanted.high - sweep.start)
		op_guess_settle(&sweep, sweep.thread_entry,
		                op_starts_kind(survey->starts, sweep.thread_entry));
	stop = sweep_up(&sweep, sweep.start, section.high);
	if (survey->reader.budget <= 0)
		return wanted;
	return (OpCodeRange){ MIN(sweep.start + OP_LEAD_IN, wanted.low), MAX(wanted.high, stop) };
}
