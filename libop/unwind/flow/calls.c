#include "libop/unwind/flow/calls.h"

/* On x86, padding after a call nearly always means that the function has ended. */
gboolean op_calls_land_on_padding(OpExplorer *explorer, const OpRun *run, guint64 landing)
{
	OpInsn insn;

	return op_usual_convention(explorer)->sp_offset &&
	       op_read_insn(&explorer->survey->reader, landing, run->mode, &insn) &&
	       insn.flags & OP_INSN_PADDING;
}

/*
 * x86 code aligns the stack for a call, and then the call pushes a word. So a run that has gone on
 * into the next function makes misaligned calls. On i386, calls of local functions may be too.
 */
static void check_alignment(OpExplorer *explorer, const OpRun *run)
{
	const OpMachine *machine = explorer->machine;
	gint32 depth;

	if (op_state_is_aligned(&run->state, machine))
		explorer->findings.aligns_call = TRUE;
	else if (!run->landing || !op_state_depth(&run->state, machine, &depth) ||
	         !op_state_is_aligned(&op_block(explorer, run->landing)->state, machine))
		return;
	else if (machine->arch->abi.word_size == 8)
		op_blocks_contradict(explorer, run);
	else
		explorer->findings.misaligns_call = TRUE;
}

/* Hand-written code calls its own subroutines with no frame, or with its base in any register. */
static gboolean calls_subroutine(OpExplorer *explorer, const OpRun *run, const OpInsn *insn,
                                 guint32 *clobbers)
{
	const OpDecoder *decoder = explorer->machine->decoder;
	gint32 depth;

	return decoder->summarize && insn->target &&
	       (op_explorer_is_fresh(explorer, &run->state) ||
	        !op_state_depth(&run->state, explorer->machine, &depth)) &&
	       decoder->summarize(explorer->survey->target, insn->target, clobbers);
}

/* The arguments that a callee pops are gone after the call, but not during it. */
static void land(OpExplorer *explorer, const OpRun *run, const OpInsn *call, guint64 next)
{
	const OpDecoder *decoder = explorer->machine->decoder;
	guint sp = explorer->machine->arch->abi.sp;
	guint popped = decoder->popped_by && call->target
	                       ? decoder->popped_by(explorer->survey->target, call->target)
	                       : 0;

	if (popped) {
		OpRun after = *run;
		OpInsn pop = { 0 };

		op_insn_effect(&pop, OP_EFFECT_ADD, sp, sp, (gint32)popped);
		if (op_state_apply(&after.state, explorer->machine, &pop) <= OP_APPLIED)
			op_blocks_land(explorer, &after, next, call);
	} else {
		op_blocks_land(explorer, run, next, call);
	}
}

static void take_mcount_call(OpExplorer *explorer, OpRun *run, const OpInsn *call, guint64 next)
{
	const OpMachine *machine = explorer->machine;
	const struct opw_abi *abi = &machine->arch->abi;
	OpInsn mcount = { .clobbers = machine->decoder->call_clobbers };
	OpState after = run->state;

	op_insn_effect(&mcount, OP_EFFECT_ADD, abi->link, machine->decoder->mcount_reg, 0);
	op_insn_effect(&mcount, OP_EFFECT_ADD, abi->sp, abi->sp, machine->decoder->mcount_pops);
	op_state_apply(&after, machine, &mcount);
	op_state_call(&run->state, machine, mcount.clobbers);
	op_blocks_jump(explorer, run, next, call->next_mode, &after);
}

static void take_call(OpExplorer *explorer, OpRun *run, const OpInsn *insn, guint64 next)
{
	const OpGuess *guess = &explorer->guess;
	guint32 clobbers = explorer->machine->decoder->call_clobbers, changed = clobbers;
	gboolean returns = calls_subroutine(explorer, run, insn, &changed);
	gboolean is_unframed = !returns && op_explorer_is_fresh(explorer, &run->state);
	const struct opw_rule *after = returns ? op_survey_rule(explorer->survey, next) : NULL;
	struct opw_rule rule;
	gboolean is_lost;

	if (insn->target && !guess->is_certain && !op_explorer_is_code(explorer, insn->target))
		explorer->findings.has_doubts = TRUE;
	explorer->findings.calls = TRUE;
	if (op_usual_convention(explorer)->sp_offset)
		check_alignment(explorer, run);
	op_state_call(&run->state, explorer->machine, clobbers & changed);
	explorer->findings.joins |= after && op_state_obeys(&run->state, after);
	if (explorer->is_settling && insn->target > guess->address &&
	    insn->target < guess->near_end)
		op_sorted_insert(explorer->survey->callees,
		                 &(guint64){ insn->target + insn->target_mode });
	/* Where calls push their address, one without a frame is more likely in a cold part. */
	is_lost = !op_state_rule(&run->state, explorer->machine, &rule) ||
	          (is_unframed && !guess->is_certain && op_usual_convention(explorer)->sp_offset);
	explorer->findings.loses_return |= is_lost;
	/* A function ends at a call of the next one, and musl's _start also at padding. */
	if (op_usual_convention(explorer)->sp_offset &&
	    (insn->target == next || (run->state.thread == OP_THREAD_ENTRY &&
	                              op_calls_land_on_padding(explorer, run, next))))
		return;
	if (guess->is_certain || !is_lost)
		land(explorer, run, insn, next);
}

void op_calls_take(OpExplorer *explorer, OpRun *run, const OpInsn *insn, guint64 next)
{
	guint mcount_reg = explorer->machine->decoder->mcount_reg;

	if (mcount_reg && op_state_holds(&run->state, mcount_reg) == OP_HOLDS_RETURN)
		take_mcount_call(explorer, run, insn, next);
	else
		take_call(explorer, run, insn, next);
}
