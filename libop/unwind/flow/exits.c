#include "libop/unwind/flow/exits.h"

#include "libop/unwind/flow/calls.h"

#define MAX_INLINE_TABLE_DISTANCE 32
#define MAX_OPEN_JUMPS 1024
#define NEAR_JUMP 256
#define MAX_WRAPPER_SIZE 128

/* The run leaves the function with a frame, as the next function would had a call run into it. */
static void leave_framed(OpExplorer *explorer, const OpRun *run, gint32 depth_at_entry)
{
	gint32 depth;

	if (op_state_depth(&run->state, explorer->machine, &depth) && depth != depth_at_entry)
		op_blocks_contradict_at(explorer, run,
		                        depth - depth_at_entry +
		                                op_usual_convention(explorer)->sp_offset);
	else if (run->state.thread == OP_THREAD_ENTRY ||
	         op_state_holds(&run->state, explorer->machine->arch->abi.link) ==
	                 OP_HOLDS_STALE_LINK)
		op_blocks_contradict(explorer, run);
	else if (explorer->findings.switches_stack)
		explorer->findings.has_doubts = TRUE;
	else
		op_blocks_end_badly(explorer, run);
}

static void note_exit(OpExplorer *explorer, const OpRun *run)
{
	op_blocks_bear_out(explorer, run, 0);
	op_block(explorer, run->block)->ends |= OP_ENDS_WELL;
	explorer->returns_after_call |= run->landing != 0;
}

static void note_return(OpExplorer *explorer, const OpRun *run)
{
	explorer->findings.returns = TRUE;
	note_exit(explorer, run);
}

static void note_join(OpExplorer *explorer, const OpRun *run)
{
	if (run->block == 1 && op_explorer_is_fresh(explorer, &explorer->guess.state) &&
	    op_explorer_is_fresh(explorer, &run->state))
		explorer->findings.falls_through = TRUE;
	else
		explorer->findings.joins = TRUE;
	note_exit(explorer, run);
}

static void take_return(OpExplorer *explorer, const OpRun *run, OpHolds target)
{
	gint32 depth;
	gboolean has_depth = op_state_depth(&run->state, explorer->machine, &depth);
	/* Without a depth, an address that came from its slot shows that the frame was right. */
	gboolean is_sound = has_depth ? depth == 0 && target != OP_HOLDS_OTHER
	                              : target == OP_HOLDS_RETURN && run->landing;

	explorer->findings.switches_stack |= !has_depth && target == OP_HOLDS_OTHER;
	/* An x86 function takes down its frame record first, so this return is another's. */
	if (target == OP_HOLDS_STALE_LINK ||
	    (!has_depth && run->landing && op_usual_convention(explorer)->sp_offset &&
	     op_state_has_frame_record(&run->state, explorer->machine)))
		op_blocks_contradict(explorer, run);
	else if (is_sound)
		note_return(explorer, run);
	else if (!has_depth || depth != 0)
		leave_framed(explorer, run, 0);
	else
		op_blocks_end_badly(explorer, run);
}

gboolean op_exits_enter_function(OpExplorer *explorer, const OpRun *run)
{
	if (op_explorer_is_fresh(explorer, &run->state)) {
		note_join(explorer, run);
		return FALSE;
	}
	/* A path that the compiler knows is never taken may lead to the function's end. */
	if (run->is_at_head && !run->just_landed && run->state.thread == OP_THREAD_CALLED) {
		explorer->findings.has_doubts = TRUE;
		return FALSE;
	}
	/* Assembly code gives a function's symbol to places in the middle, too. */
	if (run->state.thread != OP_THREAD_CALLED || (!run->landing && explorer->guess.is_certain))
		return TRUE;
	op_blocks_contradict(explorer, run);
	return FALSE;
}

void op_exits_join(OpExplorer *explorer, const OpRun *run, const struct opw_rule *rule)
{
	struct opw_rule own;

	if (op_state_obeys(&run->state, rule)) {
		/* A call that does not return may be followed by anything. */
		if (!run->just_landed)
			note_join(explorer, run);
	} else if (rule->kind == OPW_RULE_UNKNOWN ||
	           !op_state_rule(&run->state, explorer->machine, &own)) {
		explorer->findings.has_doubts = TRUE;
	} else if (!run->landing && explorer->guess.is_certain) {
		op_blocks_end_badly(explorer, run);
	} else {
		op_blocks_contradict(explorer, run);
	}
}

/* For a run that is in the state of an entry, this is as good a proof as a return. */
static gboolean has_undone_frame(const OpExplorer *explorer, const OpRun *run)
{
	/* A case or a cold part calls too, but by the x86 stack's alignment it is no entry. */
	gboolean had_frame =
		!op_usual_convention(explorer)->sp_offset || explorer->findings.aligns_call;

	return (run->landing && had_frame) ||
	       !op_explorer_is_fresh(explorer, &explorer->guess.state);
}

/* Only GCC for x86, which has no link register, moves parts of functions elsewhere. */
static gboolean strays(const OpExplorer *explorer, const OpRun *run, guint64 target)
{
	return run->landing && run->state.thread == OP_THREAD_CALLED &&
	       explorer->machine->arch->abi.link != OPW_NO_REG &&
	       (target < explorer->lowest_entry ||
	        op_survey_next_start(explorer->survey, MIN(target, run->address) + 1) <
	                MAX(target, run->address));
}

/* Whether a jump with no frame is more likely within a function than a tail call. */
static gboolean is_near(const OpExplorer *explorer, const OpRun *run, guint64 target)
{
	if (run->is_tail_call && target - run->address + NEAR_JUMP > 2 * NEAR_JUMP)
		return FALSE;
	return target >= explorer->guess.near_start && target < explorer->guess.near_end;
}

static void take_jump(OpExplorer *explorer, const OpRun *run, const OpInsn *insn)
{
	guint64 target = insn->target & explorer->machine->arch->abi.address_mask;
	gboolean is_fresh = op_explorer_is_fresh(explorer, &run->state);

	if (!is_fresh && strays(explorer, run, target)) {
		op_blocks_contradict(explorer, run);
	} else if (!is_fresh || is_near(explorer, run, target)) {
		op_blocks_jump(explorer, run, target, insn->target_mode, &run->state);
	} else if (!explorer->guess.is_certain && !op_explorer_is_code(explorer, target)) {
		op_blocks_end_badly(explorer, run);
	} else {
		explorer->findings.tail_target = target;
		explorer->findings.tail_mode = insn->target_mode;
		if (has_undone_frame(explorer, run))
			note_return(explorer, run);
	}
}

static void take_table(OpExplorer *explorer, const OpRun *run, const OpInsn *insn)
{
	const OpJumpTable *table = &insn->table;
	OpCases cases = op_cases(table);
	guint64 target;

	while (op_read_case(&explorer->survey->reader, &cases, &target))
		op_blocks_jump(explorer, run, target, insn->target_mode, &run->state);
	if (table->address - run->address <= MAX_INLINE_TABLE_DISTANCE)
		op_blocks_claim_data(explorer, table->address, cases.end - table->address);
}

static gboolean hands_over(const OpExplorer *explorer, const OpState *state)
{
	const OpDecoder *decoder = explorer->machine->decoder;

	return decoder->convention_count > 1 &&
	       op_state_is_fresh(state, explorer->machine, &decoder->conventions[1]);
}

static gboolean has_first_frame(const OpExplorer *explorer, const OpRun *run)
{
	struct opw_rule first;

	return op_state_rule(&explorer->guess.state, explorer->machine, &first) &&
	       op_state_obeys(&run->state, &first);
}

static void note_open_jump(OpExplorer *explorer, const OpRun *run, const OpInsn *insn)
{
	OpOpenJump jump = { run->address, insn->target_mode, run->state };

	op_state_allow_for_cases(&jump.state, explorer->machine, explorer->frame_pointer);
	op_sorted_insert(explorer->survey->open_jumps, &jump);
}

/* No tail call goes through a register that the caller must get back, so the frame is not gone. */
static gboolean jumps_through_saved_reg(const OpExplorer *explorer, const OpInsn *insn)
{
	return op_usual_convention(explorer)->sp_offset && insn->target_reg != OPW_NO_REG &&
	       !(explorer->machine->decoder->call_clobbers >> insn->target_reg % OPW_REGS & 1);
}

static void take_indirect(OpExplorer *explorer, const OpRun *run, const OpInsn *insn)
{
	OpFindings *findings = &explorer->findings;
	GArray *open_jumps = explorer->survey->open_jumps;
	guint64 landing = run->landing ? op_block(explorer, run->landing)->address : 0;

	if (insn->flow == OP_FLOW_LEAVE && hands_over(explorer, &run->state)) {
		findings->joins = TRUE;
	} else if (op_explorer_is_fresh(explorer, &run->state)) {
		findings->is_refuted |=
			!explorer->guess.is_certain && jumps_through_saved_reg(explorer, insn);
		findings->jumps_unframed = TRUE;
		findings->joins |= insn->flow == OP_FLOW_LEAVE;
		if (has_undone_frame(explorer, run))
			note_return(explorer, run);
	} else if (run->state.thread == OP_THREAD_ENTRY) {
		return;
	} else if (insn->flow == OP_FLOW_LEAVE) {
		leave_framed(explorer, run, op_usual_convention(explorer)->sp_offset);
	} else if (run->landing && run->address - landing < MAX_WRAPPER_SIZE &&
	           (insn->flow == OP_FLOW_TAIL ||
	            (run->block == run->landing &&
	             op_calls_land_on_padding(explorer, run, landing)))) {
		/* The call may have run into a function that does nothing but pass control on. */
		if (!explorer->is_settling)
			g_array_append_val(explorer->doubtful_ends, landing);
		op_blocks_contradict(explorer, run);
	} else {
		if (!findings->jumps_framed) {
			explorer->first_case = explorer->guess;
			explorer->first_case.address = run->address + insn->size;
			explorer->first_case.state = run->state;
			explorer->first_case_landing = run->landing;
		}
		findings->jumps_framed = TRUE;
		findings->dispatches |=
			insn->flow == OP_FLOW_INDIRECT && has_first_frame(explorer, run);
		op_blocks_bear_out(explorer, run, 0);
		if (explorer->is_settling && open_jumps->len < MAX_OPEN_JUMPS)
			note_open_jump(explorer, run, insn);
	}
}

/* Once it is saved, the link register can serve a switch like any other. */
static gboolean is_return(const OpExplorer *explorer, const OpRun *run, const OpInsn *insn,
                          OpHolds target)
{
	gint32 depth;

	if (target == OP_HOLDS_OTHER && insn->target_reg == explorer->machine->arch->abi.link &&
	    insn->target_reg != OPW_NO_REG &&
	    op_state_depth(&run->state, explorer->machine, &depth) && depth &&
	    op_state_has_saved_return(&run->state))
		return FALSE;
	return insn->flow == OP_FLOW_RETURN || target == OP_HOLDS_RETURN;
}

void op_exits_take(OpExplorer *explorer, OpRun *run, const OpInsn *insn, OpHolds target,
                   guint64 next)
{
	switch (insn->flow) {
	case OP_FLOW_JUMP:
		take_jump(explorer, run, insn);
		break;
	case OP_FLOW_CALL:
		op_calls_take(explorer, run, insn, next);
		break;
	case OP_FLOW_TABLE:
		take_table(explorer, run, insn);
		break;
	case OP_FLOW_TRAP:
		explorer->findings.calls = TRUE;
		break;
	default:
		if (is_return(explorer, run, insn, target))
			take_return(explorer, run, target);
		else
			take_indirect(explorer, run, insn);
	}
}
