#include "libop/unwind/flow/blocks.h"

#include "libop/base/sort.h"

#define MAX_LOOSE_BLAMES 2
#define MAX_CALLS_BACK 256
#define MAX_LEAD_IN 256 /* bytes of a function before its prologue */

static void enqueue(OpExplorer *explorer, guint number)
{
	OpBasicBlock *block = op_block(explorer, number);
	guint64 key = ~block->address;

	if (!block->is_queued)
		op_sorted_insert(explorer->queue, &key);
	block->is_queued = TRUE;
}

static void add_block(OpExplorer *explorer, const OpBasicBlock *block)
{
	guint16 *mark = op_marks_at(&explorer->marks, block->address);
	guint number = explorer->blocks->len;

	if (number + explorer->landings->len >= OP_MARK_DATA) {
		explorer->findings.is_refuted = TRUE;
		return;
	}
	/* A block that ran through here must now hand over its state. */
	if (*mark)
		enqueue(explorer, *mark);
	*mark = number | OP_MARK_HEAD;
	g_array_append_vals(explorer->blocks, block, 1);
	enqueue(explorer, number);
}

void op_blocks_begin(OpExplorer *explorer)
{
	const OpGuess *guess = &explorer->guess;

	op_marks_reset(&explorer->marks);
	g_array_set_size(explorer->blocks, 1);
	g_array_set_size(explorer->edges, 0);
	g_array_set_size(explorer->data, 0);
	g_array_set_size(explorer->queue, 0);
	g_array_set_size(explorer->landings, 0);
	explorer->findings = (OpFindings){ 0 };
	explorer->frame_pointer = OPW_NO_REG;
	explorer->lowest_entry = op_explorer_is_fresh(explorer, &guess->state) ? guess->address : 0;
	explorer->must_restart = explorer->returns_after_call = FALSE;
	add_block(explorer,
	          &(OpBasicBlock){ guess->address, .mode = guess->mode, .state = guess->state });
}

void op_blocks_blame(OpExplorer *explorer, guint landing)
{
	if (!landing) {
		explorer->findings.is_refuted = TRUE;
	} else if (!explorer->must_restart) {
		op_sorted_insert(explorer->dead_ends, &op_block(explorer, landing)->address);
		explorer->must_restart = TRUE;
	}
}

void op_blocks_contradict(OpExplorer *explorer, const OpRun *run)
{
	/* Straight after a call, nothing has come of the mistake yet. */
	if (!explorer->is_settling &&
	    (!run->just_landed || op_block(explorer, run->block)->has_run))
		op_blocks_blame(explorer, run->landing);
}

void op_blocks_shun(OpExplorer *explorer, const OpRun *run)
{
	if (run->block == 1 ||
	    (run->landing &&
	     run->address - op_block(explorer, run->landing)->address < MAX_LEAD_IN)) {
		op_blocks_contradict(explorer, run);
	} else if (!explorer->is_settling && !explorer->must_restart) {
		op_sorted_insert(explorer->shunned, &op_block(explorer, run->block)->address);
		op_blocks_blame(explorer,
		                explorer->shunned->len <= MAX_LOOSE_BLAMES ? run->block : 0);
	}
}

void op_blocks_contradict_at(OpExplorer *explorer, const OpRun *run, gint32 depth)
{
	guint landing = run->landing;
	gint32 found;

	if (explorer->is_settling)
		return;
	for (guint i = 0; landing && i < MAX_CALLS_BACK; i++) {
		if (op_state_depth(&op_block(explorer, landing)->state, explorer->machine,
		                   &found) &&
		    found == depth) {
			op_blocks_blame(explorer, landing);
			return;
		}
		landing = op_block(explorer, landing)->earlier;
	}
	if (run->landing)
		op_sorted_insert(explorer->loose_ends, &op_block(explorer, run->landing)->address);
	op_blocks_blame(explorer, explorer->loose_ends->len <= MAX_LOOSE_BLAMES ? run->landing : 0);
}

/* Whether each state has a rule, but they have none in common. */
static gboolean conflict(const OpExplorer *explorer, const OpState *a, const OpState *b)
{
	OpState both;
	struct opw_rule rule;

	/* Nearly always, both have the same stack pointer and return slot. */
	if (op_state_has_same_frame(a, explorer->machine, b))
		return FALSE;
	both = *a;
	op_state_merge(&both, explorer->machine, b);
	return !op_state_rule(&both, explorer->machine, &rule) &&
	       op_state_rule(a, explorer->machine, &rule) &&
	       op_state_rule(b, explorer->machine, &rule);
}

static void merge_into(OpExplorer *explorer, guint number, const OpState *state)
{
	if (op_state_merge(&op_block(explorer, number)->state, explorer->machine, state))
		enqueue(explorer, number);
}

static void join(OpExplorer *explorer, const OpRun *run, guint number, const OpState *state)
{
	const OpBasicBlock *block = op_block(explorer, number);
	gboolean has_run_into_function =
		run->landing && op_explorer_is_fresh(explorer, &block->state) &&
		op_state_holds(state, explorer->machine->arch->abi.link) == OP_HOLDS_STALE_LINK;

	if (!conflict(explorer, &block->state, state)) {
		merge_into(explorer, number, state);
	} else if (block->landing == number && !run->just_landed) {
		op_blocks_blame(explorer, number);
	} else if (run->just_landed || has_run_into_function) {
		op_blocks_blame(explorer, run->landing);
	} else {
		explorer->findings.has_doubts = TRUE;
		merge_into(explorer, number, state);
	}
}

void op_blocks_bear_out(OpExplorer *explorer, const OpRun *run, guint number)
{
	guint landing = run->landing;

	for (guint i = 0; landing > number && i < MAX_CALLS_BACK; i++) {
		op_block(explorer, landing)->is_borne_out = TRUE;
		landing = op_block(explorer, landing)->earlier;
	}
}

void op_blocks_end_badly(OpExplorer *explorer, const OpRun *run)
{
	explorer->findings.has_doubts = TRUE;
	if (!explorer->is_settling && !run->just_landed)
		op_block(explorer, run->block)->ends |= OP_ENDS_BADLY;
}

void op_blocks_spread_ends(OpExplorer *explorer)
{
	g_autoptr(GArray) waiting = g_array_new(FALSE, FALSE, sizeof(guint));
	GArray *edges = explorer->edges;

	op_sort_by_key(edges);
	for (guint number = 1; number < explorer->blocks->len; number++)
		g_array_append_val(waiting, number);
	for (guint i = 0; i < waiting->len; i++) {
		const OpBasicBlock *block = op_block(explorer, g_array_index(waiting, guint, i));
		const OpEdge *edge =
			&g_array_index(edges, OpEdge, op_sorted_rank(edges, block->address));

		for (;
		     edge < &g_array_index(edges, OpEdge, edges->len) && edge->to == block->address;
		     edge++) {
			OpBasicBlock *from = op_block(explorer, edge->from);

			if (block->ends & ~from->ends)
				g_array_append_val(waiting, edge->from);
			from->ends |= block->ends;
		}
	}
}

static void add_edge(OpExplorer *explorer, const OpRun *run, guint64 address)
{
	OpEdge edge = { address, run->block };

	g_array_append_val(explorer->edges, edge);
}

void op_blocks_jump(OpExplorer *explorer, const OpRun *run, guint64 address, guint mode,
                    const OpState *state)
{
	OpCodeRange link = { MIN(address, op_block(explorer, run->block)->address),
		             MAX(address, run->address) };
	guint mark;

	if (explorer->is_settling && !run->is_tail_call)
		g_array_append_val(explorer->links, link);
	if (explorer->is_settling)
		return;
	if (op_sorted_has(explorer->shunned, address, address + 1) &&
	    !op_explorer_is_fresh(explorer, state)) {
		op_blocks_end_badly(explorer, run);
		return;
	}
	add_edge(explorer, run, address);
	mark = *op_marks_at(&explorer->marks, address);
	if (mark && !run->just_landed)
		op_blocks_bear_out(explorer, run, mark & OP_MARK_BLOCK);
	if (mark & OP_MARK_HEAD && op_block(explorer, mark & OP_MARK_BLOCK)->mode == mode &&
	    op_block(explorer, mark & OP_MARK_BLOCK)->address == address) {
		join(explorer, run, mark & OP_MARK_BLOCK, state);
	} else if (mark < OP_MARK_DATA) {
		add_block(explorer, &(OpBasicBlock){ address, .mode = mode, .landing = run->landing,
		                                     .state = *state });
	} else if (!run->landing && mark != OP_MARK_DATA) {
		op_blocks_blame(explorer, op_block(explorer, mark & OP_MARK_BLOCK)->landing);
	} else {
		op_blocks_contradict(explorer, run);
	}
}

void op_blocks_land(OpExplorer *explorer, const OpRun *run, guint64 address, const OpInsn *call)
{
	OpBasicBlock landing = { ~address, call->target ? call->target + call->target_mode : 0,
		                 .mode = call->next_mode, .earlier = run->landing,
		                 .state = run->state };

	guint rank = op_sorted_rank(explorer->landings, ~address);

	if (explorer->is_settling ||
	    op_sorted_has(explorer->survey->stoppers, landing.callee, landing.callee + 1))
		return;
	if (op_sorted_has(explorer->dead_ends, address, address + 1)) {
		if (op_sorted_has(explorer->loose_ends, address, address + 1))
			op_block(explorer, run->block)->ends |= OP_ENDS_BADLY;
		return;
	}
	add_edge(explorer, run, address);
	if (rank < explorer->landings->len &&
	    g_array_index(explorer->landings, OpBasicBlock, rank).address == ~address)
		op_state_merge(&g_array_index(explorer->landings, OpBasicBlock, rank).state,
		               explorer->machine, &run->state);
	else
		g_array_insert_val(explorer->landings, rank, landing);
}

static void take_landing(OpExplorer *explorer)
{
	OpBasicBlock landing =
		g_array_index(explorer->landings, OpBasicBlock, explorer->landings->len - 1);
	guint mark, number;

	g_array_set_size(explorer->landings, explorer->landings->len - 1);
	landing.address = ~landing.address;
	landing.landing = explorer->blocks->len;
	mark = *op_marks_at(&explorer->marks, landing.address);
	number = mark & OP_MARK_BLOCK;
	if (mark < OP_MARK_DATA)
		add_block(explorer, &landing);
	else if (mark & OP_MARK_HEAD &&
	         !conflict(explorer, &op_block(explorer, number)->state, &landing.state))
		merge_into(explorer, number, &landing.state);
}

guint op_blocks_next(OpExplorer *explorer)
{
	GArray *queue = explorer->queue;
	guint number;

	while (!queue->len && explorer->landings->len)
		take_landing(explorer);
	if (!queue->len || explorer->findings.is_refuted)
		return 0;
	number = *op_marks_at(&explorer->marks, ~g_array_index(queue, guint64, queue->len - 1)) &
	         OP_MARK_BLOCK;
	g_array_set_size(queue, queue->len - 1);
	op_block(explorer, number)->is_queued = FALSE;
	return number;
}

void op_blocks_claim_data(OpExplorer *explorer, guint64 address, guint size)
{
	OpCodeRange data = { address, address + size };

	if (explorer->is_settling)
		return;
	g_array_append_val(explorer->data, data);
	for (guint i = 0; i < size; i += explorer->machine->arch->abi.code_align) {
		guint16 *mark = op_marks_at(&explorer->marks, address + i);

		if (!*mark)
			*mark = OP_MARK_DATA;
		else if (*mark != OP_MARK_DATA &&
		         op_block(explorer, *mark & OP_MARK_BLOCK)->landing)
			op_blocks_blame(explorer,
			                op_block(explorer, *mark & OP_MARK_BLOCK)->landing);
	}
}
