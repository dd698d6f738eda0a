#include "libop/unwind/flow/settle.h"

OpState op_run_either_way(const OpExplorer *explorer, const OpRun *run)
{
	OpState state = run->state;

	if (run->predicate)
		op_state_merge(&state, explorer->machine, &run->otherwise);
	return state;
}

/* Returns the survey's mark for code in this state. */
static guint mark_for(OpExplorer *explorer, const OpRun *run, const OpState *state)
{
	gboolean is_doubted = op_block(explorer, run->block)->ends == OP_ENDS_BADLY;
	struct opw_rule rule = { .kind = OPW_RULE_UNKNOWN };
	OpState saved;

	/* Cases that are yet to be found may change registers, or call alloca, and come here. */
	if (explorer->findings.jumps_framed) {
		saved = *state;
		op_state_allow_for_cases(&saved, explorer->machine, explorer->frame_pointer);
		state = &saved;
	}
	if (!is_doubted)
		op_state_rule(state, explorer->machine, &rule);
	return op_survey_mark(explorer->survey, &rule) | op_mode_mark(explorer, run) |
	       (explorer->settles_weakly || is_doubted ? OP_SETTLED_WEAKLY : 0);
}

void op_settle(OpExplorer *explorer, const OpRun *run, guint64 address, guint size,
               const OpState *state)
{
	op_survey_settle(explorer->survey, address, size, mark_for(explorer, run, state));
}

/* Settles the instruction that the run stands at. Most have the mark of the one before. */
void op_settle_here(OpExplorer *explorer, OpRun *run, guint size)
{
	if (!run->mark) {
		OpState state = op_run_either_way(explorer, run);

		run->mark = mark_for(explorer, run, &state);
	}
	op_survey_settle(explorer->survey, run->address, size, run->mark);
}

/*
 * A caller's rule is looked up at the last byte before the return address. Without a delay slot
 * that is the call's own, which must then hold both before the call and all through it.
 */
void op_settle_call(OpExplorer *explorer, const OpRun *run, const OpInsn *insn, OpState *before)
{
	guint64 slot = run->address + insn->size;
	const struct opw_rule *other;

	if (!(insn->flags & OP_INSN_DELAYED)) {
		op_state_merge(before, explorer->machine, &run->state);
		op_settle(explorer, run, run->address, insn->size, before);
	} else if (!*op_marks_at(&explorer->marks, slot)) {
		op_settle(explorer, run, slot, insn->size, &run->state);
	} else if ((other = op_survey_rule(explorer->survey, slot)) &&
	           !op_state_obeys(&run->state, other)) {
		op_survey_settle(explorer->survey, slot, insn->size, OP_SETTLED_UNKNOWN);
	}
}

/* A block that changes nothing has one rule, so only its last instruction needs to run again. */
void op_settle_quiet_part(OpExplorer *explorer, OpRun *run, const OpBasicBlock *block)
{
	guint step = explorer->machine->arch->abi.code_align;

	run->mark = mark_for(explorer, run, &run->state);
	for (; run->address < block->address + block->quiet_size; run->address += step)
		*op_marks_at(&explorer->survey->settled, run->address) =
			run->mark | (*op_marks_at(&explorer->marks, run->address) & OP_MARK_INSIDE
		                             ? OP_SETTLED_INSIDE
		                             : 0);
	run->mode = block->last_mode;
	run->just_landed = run->is_at_head = FALSE;
	op_state_forget_incidentals(&run->state, explorer->machine);
}
