/* Runs the instructions of one block on an abstract state. */
#include "libop/unwind/flow/exits.h"

#define MAX_LITERAL_DISTANCE (1 << 20)

static void drop_predicate(OpRun *run)
{
	if (run->predicate)
		op_state_merge(&run->state, &run->otherwise);
	run->predicate = 0;
}

/* Keeps two states apart through a conditional epilogue such as "addeq sp, #8; popeq {pc}". */
static void select_predicate(const OpExplorer *explorer, OpRun *run, const OpInsn *insn)
{
	guint sp = explorer->machine->arch->abi.sp;

	if (run->predicate && insn->predicate == (run->predicate ^ 1)) {
		OpState other = run->state;

		run->state = run->otherwise;
		run->otherwise = other;
		run->predicate ^= 1;
	}
	if (insn->predicate == run->predicate || (!insn->predicate && insn->flow == OP_FLOW_NEXT &&
	                                          run->state.regs[sp] != run->otherwise.regs[sp]))
		return;
	drop_predicate(run);
	run->predicate = insn->predicate;
	if (run->predicate)
		run->otherwise = run->state;
}

static OpState either_way(const OpRun *run)
{
	OpState state = run->state;

	if (run->predicate)
		op_state_merge(&state, &run->otherwise);
	return state;
}

/* Returns the survey's mark, or 0 where this exploration should find out for itself. */
static guint firmly_settled(const OpExplorer *explorer, guint64 address)
{
	guint mark = *op_marks_at(&explorer->survey->settled, address);

	return mark & OP_SETTLED_WEAKLY || (explorer->depth && mark >= OP_FIRST_RULE) ? 0 : mark;
}

static guint mode_mark(const OpExplorer *explorer, const OpRun *run)
{
	return explorer->machine->decoder->odd_code == OP_ODD_IS_MODE_1 && run->mode % 2
	               ? OP_SETTLED_MODE_1
	               : 0;
}

static void settle(OpExplorer *explorer, const OpRun *run, guint64 address, guint size,
                   const OpState *state)
{
	gboolean is_doubted = op_block(explorer, run->block)->ends == OP_ENDS_BADLY;
	struct opw_rule rule = { .kind = OPW_RULE_UNKNOWN };
	OpState saved;

	/* Cases that are yet to be found may change registers, or call alloca, and then come here.
	 */
	if (explorer->findings.jumps_framed) {
		saved = *state;
		op_state_allow_for_cases(&saved, explorer->machine, explorer->frame_pointer);
		state = &saved;
	}
	if (!is_doubted)
		op_state_rule(state, explorer->machine, &rule);
	op_survey_settle(explorer->survey, address, size, &rule,
	                 mode_mark(explorer, run) |
	                         (explorer->settles_weakly || is_doubted ? OP_SETTLED_WEAKLY : 0));
}

/* A function pushes its link register once, unless Thumb-1 has just put a high register there. */
static gboolean pushes_link_again(const OpExplorer *explorer, const OpRun *run, const OpInsn *insn)
{
	const struct opw_abi *abi = &explorer->machine->arch->abi;
	gboolean stores_link = FALSE, moves_sp = FALSE;

	for (guint i = 0; i < insn->effect_count; i++) {
		const OpEffect *effect = &insn->effects[i];

		stores_link |= effect->kind == OP_EFFECT_STORE && effect->reg == abi->link;
		moves_sp |= effect->kind == OP_EFFECT_ADD && effect->reg == abi->sp;
	}
	return stores_link && moves_sp && !run->has_set_link && abi->link != OPW_NO_REG &&
	       op_state_has_saved_return(&run->state);
}

/* Likewise, an x86 function sets up its frame pointer once. */
static gboolean sets_frame_again(const OpExplorer *explorer, const OpRun *run, const OpInsn *insn)
{
	const struct opw_abi *abi = &explorer->machine->arch->abi;
	const OpEffect *effect = insn->effects;

	return run->landing && explorer->machine->decoder->conventions[0].sp_offset &&
	       insn->effect_count == 1 && effect->kind == OP_EFFECT_ADD && !effect->value &&
	       effect->reg == abi->frame_regs[0] && effect->source == abi->sp &&
	       run->state.regs[effect->reg] != run->state.regs[abi->sp] &&
	       op_state_has_frame_record(&run->state, explorer->machine);
}

/* A frame pointer is known by the epilogue that restores the stack pointer from it. */
static void note_frame_pointer(OpExplorer *explorer, const OpInsn *insn)
{
	const struct opw_abi *abi = &explorer->machine->arch->abi;
	const OpEffect *effect = insn->effects;

	if (!insn->effect_count || effect->kind != OP_EFFECT_ADD || effect->reg != abi->sp ||
	    effect->source == abi->sp)
		return;
	if (effect->source == abi->frame_regs[0] || effect->source == abi->frame_regs[1])
		explorer->frame_pointer = effect->source;
	else if (explorer->frame_pointer == OPW_NO_REG && explorer->guess.mode) /* by way of r4 */
		explorer->frame_pointer = abi->frame_regs[1];
}

/* Returns FALSE after a contradiction. */
static gboolean apply(OpExplorer *explorer, OpRun *run, const OpInsn *insn, guint64 address)
{
	gboolean was_fresh = op_explorer_is_fresh(explorer, &run->state);
	OpApplied applied;

	if (pushes_link_again(explorer, run, insn) || sets_frame_again(explorer, run, insn)) {
		op_blocks_shun(explorer, run);
		return FALSE;
	}
	note_frame_pointer(explorer, insn);
	run->has_set_link |= insn->effect_count == 1 && insn->effects[0].kind == OP_EFFECT_ADD &&
	                     insn->effects[0].reg == explorer->machine->arch->abi.link;
	applied = op_state_apply(&run->state, explorer->machine, insn);

	if (run->predicate && !insn->predicate)
		op_state_apply(&run->otherwise, explorer->machine, insn);
	if (insn->data_size &&
	    insn->data - address + MAX_LITERAL_DISTANCE < 2 * MAX_LITERAL_DISTANCE)
		op_blocks_claim_data(explorer, insn->data, insn->data_size);
	if (was_fresh) {
		explorer->lowest_entry = MIN(explorer->lowest_entry, address);
		explorer->findings.spoils_caller |=
			!op_state_keeps_frame_regs(&run->state, explorer->machine);
	}
	if (!was_fresh)
		explorer->findings.reach = MAX(explorer->findings.reach, address + insn->size);
	else if (explorer->is_settling && insn->flow == OP_FLOW_NEXT &&
	         !op_explorer_is_fresh(explorer, &run->state))
		op_sorted_insert(explorer->survey->prologues, &address);
	if (applied == OP_APPLIED_STALE_SAVE)
		op_blocks_shun(explorer, run);
	else if (applied == OP_APPLIED_OVERRUN)
		op_blocks_contradict_at(explorer, run, G_MAXINT32);
	explorer->findings.saves_return |= applied == OP_APPLIED_SAVE;
	return applied <= OP_APPLIED_SAVE;
}

static gboolean run_delay_slot(OpExplorer *explorer, OpRun *run, guint64 *next)
{
	guint64 address = *next;
	OpInsn slot;

	if (!op_reader_decode(&explorer->survey->reader, address, run->mode, &slot) ||
	    (slot.flow != OP_FLOW_NEXT && slot.flow != OP_FLOW_TRAP)) {
		op_blocks_contradict(explorer, run);
		return FALSE;
	}
	/* If it is also the target of a jump, that block gives the rule. */
	if (explorer->is_settling && !*op_marks_at(&explorer->marks, address) &&
	    firmly_settled(explorer, address) < OP_FIRST_RULE)
		settle(explorer, run, address, slot.size, &run->state);
	*next += slot.size;
	return apply(explorer, run, &slot, address);
}

/* After clone, the branch on its result tells the new thread from the old. */
static void part_threads(OpRun *run, OpState *skipped, const OpInsn *insn)
{
	if (run->state.thread != OP_THREAD_CLONING ||
	    !(insn->flags & (OP_INSN_IF_ZERO | OP_INSN_IF_NONZERO)))
		return;
	run->state.thread = skipped->thread = OP_THREAD_CALLED;
	op_state_init_thread(insn->flags & OP_INSN_IF_ZERO ? &run->state : skipped);
}

/*
 * A caller's rule is looked up at the last byte before the return address. Without a delay slot
 * that is the call's own, which must then hold both before the call and all through it.
 */
static void settle_call(OpExplorer *explorer, const OpRun *run, const OpInsn *insn, OpState *before)
{
	guint64 slot = run->address + insn->size;
	const struct opw_rule *other;

	if (!(insn->flags & OP_INSN_DELAYED)) {
		op_state_merge(before, &run->state);
		settle(explorer, run, run->address, insn->size, before);
	} else if (!*op_marks_at(&explorer->marks, slot)) {
		settle(explorer, run, slot, insn->size, &run->state);
	} else if ((other = op_survey_rule(explorer->survey, slot)) &&
	           !op_state_obeys(&run->state, other)) {
		op_survey_settle(explorer->survey, slot, insn->size,
		                 &(struct opw_rule){ .kind = OPW_RULE_UNKNOWN }, 0);
	}
}

/* Runs an instruction that moves control, which ends the block. */
static void run_branch(OpExplorer *explorer, OpRun *run, const OpInsn *insn)
{
	OpState before = either_way(run), skipped;
	guint64 next = run->address + insn->size;
	OpHolds target;

	if (!apply(explorer, run, insn, run->address))
		return;
	target = op_state_holds(&run->state, insn->target_reg);
	skipped = run->predicate ? run->otherwise : run->state;
	if (insn->flags & OP_INSN_DELAYED) {
		/* A thread that is stopped in the slot shows the branch's address. */
		if (explorer->is_settling) {
			op_state_merge(&before, &run->state);
			settle(explorer, run, run->address, insn->size, &before);
		}
		if (!run_delay_slot(explorer, run, &next))
			return;
		if (!(insn->flags & OP_INSN_ANNULS))
			skipped = run->state;
	}
	part_threads(run, &skipped, insn);
	run->is_tail_call = insn->flow == OP_FLOW_JUMP && !run->predicate &&
	                    !(insn->flags & OP_INSN_MAY_SKIP) &&
	                    op_explorer_is_fresh(explorer, &run->state);
	op_exits_take(explorer, run, insn, target, next);
	if (insn->flow == OP_FLOW_CALL && explorer->is_settling)
		settle_call(explorer, run, insn, &before);
	if (run->predicate || insn->flags & OP_INSN_MAY_SKIP)
		op_blocks_jump(explorer, run, next, insn->next_mode, &skipped);
}

/* Whether the bytes are known to be something other than this instruction. */
static gboolean misreads(const OpExplorer *explorer, const OpRun *run, const OpInsn *insn,
                         gboolean begins)
{
	guint first = firmly_settled(explorer, run->address);
	OpStartKind other_mode = mode_mark(explorer, run) ? OP_START_MODE_0 : OP_START_MODE_1;

	if (begins && op_starts_kind(explorer->survey->starts, run->address) == other_mode)
		return TRUE;
	if (first >= OP_FIRST_RULE)
		return first & OP_SETTLED_INSIDE ||
		       (first & OP_SETTLED_MODE_1) != mode_mark(explorer, run);
	return (first == OP_SETTLED_DATA && run->just_landed) ||
	       firmly_settled(explorer, run->address + insn->size - 1) >= OP_FIRST_RULE;
}

/* Returns FALSE if the run cannot go on into the instruction, and has dealt with that. */
static gboolean may_enter(OpExplorer *explorer, OpRun *run, guint64 *next_start, OpInsn *insn)
{
	OpSurvey *survey = explorer->survey;
	guint settled = firmly_settled(explorer, run->address);
	gboolean is_own = explorer->is_settling && (*op_marks_at(&explorer->marks, run->address) &
	                                            OP_MARK_BLOCK) == run->block;
	gboolean is_first = run->address == explorer->guess.address;
	gboolean begins = run->address == *next_start;

	if (run->address >= *next_start)
		*next_start = op_starts_next(survey->starts, run->address + 1);
	if (explorer->is_settling && !is_own)
		return FALSE;
	if (!op_reader_decode(&survey->reader, run->address, run->mode, insn) ||
	    misreads(explorer, run, insn, begins)) {
		op_blocks_contradict(explorer, run);
		return FALSE;
	}
	if (!is_first && (begins || settled >= OP_FIRST_RULE || insn->flags & OP_INSN_BEGINS)) {
		drop_predicate(run);
		if (settled >= OP_FIRST_RULE) {
			op_exits_join(explorer, run, op_survey_rule(survey, run->address));
			return FALSE;
		}
		if (insn->flags & OP_INSN_BEGINS && run->just_landed) {
			op_blocks_contradict(explorer, run);
			return FALSE;
		}
		if (!op_exits_enter_function(explorer, run))
			return FALSE;
	}
	if (op_blocks_claim(explorer, run, insn->size))
		return TRUE;
	op_blocks_contradict(explorer, run);
	return FALSE;
}

void op_run_block(OpExplorer *explorer, guint number)
{
	const OpBlock *block = op_block(explorer, number);
	OpRun run = { number,      block->landing, block->landing == number, TRUE, block->address,
		      block->mode, block->state };
	guint64 next_start = op_starts_next(explorer->survey->starts, run.address);
	gboolean flags_are_unset = number == 1 && !explorer->guess.is_certain &&
	                           op_explorer_is_fresh(explorer, &run.state);
	OpInsn insn;

	while (may_enter(explorer, &run, &next_start, &insn)) {
		run.just_landed &= !!(insn.flags & OP_INSN_PADDING);
		run.is_at_head &= !!(insn.flags & OP_INSN_PADDING);
		if (flags_are_unset && insn.flags & OP_INSN_NEEDS_FLAGS)
			explorer->findings.is_refuted = TRUE;
		flags_are_unset &= !(insn.flags & OP_INSN_SETS_FLAGS);
		select_predicate(explorer, &run, &insn);
		if (explorer->is_settling && run.predicate) {
			OpState state = either_way(&run);

			settle(explorer, &run, run.address, insn.size, &state);
		} else if (explorer->is_settling) {
			settle(explorer, &run, run.address, insn.size, &run.state);
		}
		if (insn.flow != OP_FLOW_NEXT && insn.flow != OP_FLOW_SYSCALL) {
			run_branch(explorer, &run, &insn);
			return;
		}
		if (insn.flow == OP_FLOW_SYSCALL &&
		    !op_state_syscall(&run.state, explorer->machine) && !run.predicate)
			return;
		/* Only while clone's result is untouched does it tell the two threads apart. */
		if (run.state.thread == OP_THREAD_CLONING && insn.flow != OP_FLOW_SYSCALL &&
		    (insn.effect_count || insn.clobbers))
			run.state.thread = OP_THREAD_UNSURE;
		if (!apply(explorer, &run, &insn, run.address))
			return;
		if (insn.flags & OP_INSN_SETS_FLAGS)
			drop_predicate(&run);
		run.address += insn.size;
		run.mode = insn.next_mode;
		if (*op_marks_at(&explorer->marks, run.address) & OP_MARK_HEAD) {
			drop_predicate(&run);
			op_blocks_jump(explorer, &run, run.address, run.mode, &run.state);
			return;
		}
	}
}
