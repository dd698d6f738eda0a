/* Runs the instructions of one block on an abstract state. */
#include "libop/unwind/flow/exits.h"
#include "libop/unwind/flow/settle.h"

#define MAX_LITERAL_DISTANCE (1 << 20)

static void drop_predicate(const OpExplorer *explorer, OpRun *run)
{
	if (run->predicate)
		op_state_merge(&run->state, explorer->machine, &run->otherwise);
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
	drop_predicate(explorer, run);
	run->predicate = insn->predicate;
	if (run->predicate)
		run->otherwise = run->state;
}

/* The rule may differ from here on. */
static void note_change(OpRun *run)
{
	run->mark = 0;
	run->has_changed = TRUE;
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

static gboolean names_stack_pointer(const OpInsn *insn, guint sp)
{
	for (guint i = 0; i < insn->effect_count; i++) {
		if (insn->effects[i].kind == OP_EFFECT_ADD &&
		    (insn->effects[i].reg == sp || insn->effects[i].source == sp))
			return TRUE;
	}
	return FALSE;
}

/* Returns FALSE after a contradiction. */
static gboolean note_applied(OpExplorer *explorer, OpRun *run, OpApplied applied)
{
	if (applied == OP_APPLIED_STALE_SAVE)
		op_blocks_shun(explorer, run);
	else if (applied == OP_APPLIED_OVERRUN)
		op_blocks_contradict_at(explorer, run, G_MAXINT32);
	explorer->findings.saves_return |= applied == OP_APPLIED_SAVE;
	return applied <= OP_APPLIED_SAVE;
}

/* Returns FALSE after a contradiction. */
static gboolean apply(OpExplorer *explorer, OpRun *run, const OpInsn *insn, guint64 address)
{
	const struct opw_abi *abi = &explorer->machine->arch->abi;
	gboolean was_fresh = op_explorer_is_fresh(explorer, &run->state);
	OpApplied applied;

	if (names_stack_pointer(insn, abi->sp)) {
		if (pushes_link_again(explorer, run, insn) ||
		    sets_frame_again(explorer, run, insn)) {
			op_blocks_shun(explorer, run);
			return FALSE;
		}
		note_frame_pointer(explorer, insn);
	}
	run->has_set_link |= insn->effect_count == 1 && insn->effects[0].reg == abi->link &&
	                     insn->effects[0].kind == OP_EFFECT_ADD;
	applied = op_state_apply(&run->state, explorer->machine, insn);
	if (run->predicate && !insn->predicate &&
	    op_state_apply(&run->otherwise, explorer->machine, insn) != OP_APPLIED_QUIETLY)
		note_change(run);
	if (insn->data_size &&
	    insn->data - address + MAX_LITERAL_DISTANCE < 2 * MAX_LITERAL_DISTANCE)
		op_blocks_claim_data(explorer, insn->data, insn->data_size);
	if (!was_fresh) {
		explorer->findings.reach = MAX(explorer->findings.reach, address + insn->size);
	} else {
		explorer->lowest_entry = MIN(explorer->lowest_entry, address);
		explorer->findings.spoils_caller |=
			!op_state_keeps_frame_regs(&run->state, explorer->machine);
	}
	if (applied == OP_APPLIED_QUIETLY)
		return TRUE;
	note_change(run);
	if (was_fresh && explorer->is_settling && insn->flow == OP_FLOW_NEXT &&
	    !op_explorer_is_fresh(explorer, &run->state))
		op_sorted_insert(explorer->survey->prologues, &address);
	return note_applied(explorer, run, applied);
}

static gboolean run_delay_slot(OpExplorer *explorer, OpRun *run, guint64 *next)
{
	guint64 address = *next;
	OpInsn slot;

	if (!op_read_insn(&explorer->survey->reader, address, run->mode, &slot) ||
	    (slot.flow != OP_FLOW_NEXT && slot.flow != OP_FLOW_TRAP)) {
		op_blocks_contradict(explorer, run);
		return FALSE;
	}
	/* If it is also the target of a jump, that block gives the rule. */
	if (explorer->is_settling && !*op_marks_at(&explorer->marks, address) &&
	    op_firmly_settled(explorer, address) < OP_FIRST_RULE)
		op_settle(explorer, run, address, slot.size, &run->state);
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

/* Runs an instruction that moves control, which ends the block. */
static void run_branch(OpExplorer *explorer, OpRun *run, const OpInsn *insn)
{
	gboolean may_skip = run->predicate || insn->flags & OP_INSN_MAY_SKIP;
	OpState before, skipped;
	guint64 next = run->address + insn->size;
	OpHolds target;

	if (explorer->is_settling)
		before = op_run_either_way(explorer, run);
	if (!apply(explorer, run, insn, run->address))
		return;
	target = op_state_holds(&run->state, insn->target_reg);
	skipped = run->predicate ? run->otherwise : run->state;
	if (insn->flags & OP_INSN_DELAYED) {
		/* A thread that is stopped in the slot shows the branch's address. */
		if (explorer->is_settling) {
			op_state_merge(&before, explorer->machine, &run->state);
			op_settle(explorer, run, run->address, insn->size, &before);
		}
		if (!run_delay_slot(explorer, run, &next))
			return;
		if (!(insn->flags & OP_INSN_ANNULS))
			skipped = run->state;
	}
	part_threads(run, &skipped, insn);
	run->is_tail_call = insn->flow == OP_FLOW_JUMP && !may_skip &&
	                    op_explorer_is_fresh(explorer, &run->state);
	op_exits_take(explorer, run, insn, target, next);
	if (insn->flow == OP_FLOW_CALL && explorer->is_settling)
		op_settle_call(explorer, run, insn, &before);
	if (may_skip)
		op_blocks_jump(explorer, run, next, insn->next_mode, &skipped);
}

/* Whether the bytes are known to be something other than this instruction. */
static gboolean misreads(const OpExplorer *explorer, const OpRun *run, const OpInsn *insn,
                         guint first, gboolean begins)
{
	OpStartKind other_mode = op_mode_mark(explorer, run) ? OP_START_MODE_0 : OP_START_MODE_1;

	if (begins && op_starts_kind(explorer->survey->starts, run->address) == other_mode)
		return TRUE;
	if (first >= OP_FIRST_RULE)
		return first & OP_SETTLED_INSIDE ||
		       (first & OP_SETTLED_MODE_1) != op_mode_mark(explorer, run);
	return (first == OP_SETTLED_DATA && run->just_landed) ||
	       (insn->size > explorer->machine->arch->abi.code_align &&
	        op_firmly_settled(explorer, run->address + insn->size - 1) >= OP_FIRST_RULE);
}

/* Returns FALSE if an instruction there would overlap data or another instruction. */
static gboolean claim(OpExplorer *explorer, const OpRun *run, guint size)
{
	guint step = explorer->machine->arch->abi.code_align;
	guint16 *first = op_marks_at(&explorer->marks, run->address);

	if (*first == OP_MARK_DATA || *first & OP_MARK_INSIDE)
		return FALSE;
	for (guint i = step; i < size; i += step) {
		guint16 *mark = op_marks_at(&explorer->marks, run->address + i);

		if (*mark && !(*mark & OP_MARK_INSIDE))
			return FALSE;
		*mark = run->block | OP_MARK_INSIDE;
	}
	*first = run->block | (*first & OP_MARK_HEAD);
	return TRUE;
}

/* Returns FALSE if the run cannot go on into the instruction, and has dealt with that. */
static gboolean may_enter(OpExplorer *explorer, OpRun *run, guint64 *next_start, OpInsn *insn)
{
	OpSurvey *survey = explorer->survey;
	guint settled = op_firmly_settled(explorer, run->address);
	gboolean is_own = explorer->is_settling && (*op_marks_at(&explorer->marks, run->address) &
	                                            OP_MARK_BLOCK) == run->block;
	gboolean is_first = run->address == explorer->guess.address;
	gboolean begins = run->address == *next_start;

	if (run->address >= *next_start)
		*next_start = op_survey_next_start(survey, run->address + 1);
	if (explorer->is_settling && !is_own)
		return FALSE;
	if (!op_read_insn(&survey->reader, run->address, run->mode, insn) ||
	    misreads(explorer, run, insn, settled, begins)) {
		op_blocks_contradict(explorer, run);
		return FALSE;
	}
	if (!is_first && (begins || settled >= OP_FIRST_RULE || insn->flags & OP_INSN_BEGINS)) {
		drop_predicate(explorer, run);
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
	if (claim(explorer, run, insn->size))
		return TRUE;
	op_blocks_contradict(explorer, run);
	return FALSE;
}

/* Returns FALSE where the block ends. */
static gboolean run_straight(OpExplorer *explorer, OpRun *run, const OpInsn *insn)
{
	if (insn->flow == OP_FLOW_SYSCALL) {
		note_change(run);
		if (!op_state_syscall(&run->state, explorer->machine) && !run->predicate)
			return FALSE;
	} else if (run->state.thread == OP_THREAD_CLONING &&
	           (insn->effect_count || insn->clobbers)) {
		/* Only while clone's result is untouched does it tell the two threads apart. */
		note_change(run);
		run->state.thread = OP_THREAD_UNSURE;
	}
	if (!apply(explorer, run, insn, run->address))
		return FALSE;
	if (insn->flags & OP_INSN_SETS_FLAGS)
		drop_predicate(explorer, run);
	run->address += insn->size;
	run->mode = insn->next_mode;
	if (!(*op_marks_at(&explorer->marks, run->address) & OP_MARK_HEAD))
		return TRUE;
	drop_predicate(explorer, run);
	op_blocks_jump(explorer, run, run->address, run->mode, &run->state);
	return FALSE;
}

void op_run_block(OpExplorer *explorer, guint number)
{
	const OpBasicBlock *block = op_block(explorer, number);
	OpRun run = { number,      block->landing, block->landing == number, TRUE, block->address,
		      block->mode, block->state };
	gboolean flags_are_unset = number == 1 && !explorer->guess.is_certain &&
	                           op_explorer_is_fresh(explorer, &run.state);
	guint64 start = run.address, last = start, next_start;
	guint last_mode = run.mode;
	OpInsn insn;

	if (explorer->is_settling && block->quiet_size)
		op_settle_quiet_part(explorer, &run, block);
	next_start = op_survey_next_start(explorer->survey, run.address);
	while (may_enter(explorer, &run, &next_start, &insn)) {
		if (!(insn.flags & OP_INSN_PADDING))
			run.just_landed = run.is_at_head = FALSE;
		if (flags_are_unset && insn.flags & OP_INSN_NEEDS_FLAGS)
			explorer->findings.is_refuted = TRUE;
		flags_are_unset &= !(insn.flags & OP_INSN_SETS_FLAGS);
		if (insn.predicate || run.predicate)
			select_predicate(explorer, &run, &insn);
		if (explorer->is_settling)
			op_settle_here(explorer, &run, insn.size);
		last = run.address;
		last_mode = run.mode;
		if (insn.flow != OP_FLOW_NEXT && insn.flow != OP_FLOW_SYSCALL) {
			/* The cases of an open jump take over its whole state. */
			run.has_changed |=
				insn.flow == OP_FLOW_INDIRECT || insn.flow == OP_FLOW_TAIL;
			run_branch(explorer, &run, &insn);
			break;
		}
		if (!run_straight(explorer, &run, &insn))
			break;
	}
	op_block(explorer, number)->quiet_size =
		run.has_changed || run.is_at_head ? 0 : last - start;
	op_block(explorer, number)->last_mode = last_mode;
}
