/*
 * The explorer's insides: blocks.c keeps the graph of blocks, run.c runs their code, and settle.c
 * writes their rules.
 *
 * Nothing says whether a call returns. So the code after a call is explored last, and when it
 * contradicts itself (it is data, the next function, or another path's block) the call is taken
 * not to return and the exploration begins again.
 */
#pragma once

#include "libop/unwind/flow/explore.h"
#include "libop/unwind/flow/value.h"

/* A mark holds the number of the block that runs there, counted from 1. */
enum {
	OP_MARK_BLOCK = 0x3fff,
	OP_MARK_DATA = OP_MARK_BLOCK,
	OP_MARK_INSIDE = 0x4000, /* not an instruction's first mark */
	OP_MARK_HEAD = 0x8000,   /* a block's first mark */
};

typedef enum {
	OP_ENDS_WELL = 1 << 0,  /* leaves the function as its state says it should */
	OP_ENDS_BADLY = 1 << 1, /* leaves it in a way that the state does not explain */
} OpEnds;

typedef struct {
	guint64 address;
	guint64 callee;     /* for a landing: the call's target plus its mode, or 0 */
	guint32 quiet_size; /* if its code changes no rule: the bytes before its last instruction */
	guint16 last_mode;  /* of that instruction */
	guint16 mode;
	guint16 landing;     /* the block after the last call on the way here, or 0 */
	guint16 earlier;     /* for such a block, the one after the call before */
	guint8 is_borne_out; /* a path from this landing goes back to earlier code, or returns */
	guint8 is_queued;
	guint8 has_run;
	guint8 ends; /* OpEnds: its own, and once the guess is settled those that it leads to */
	OpState state;
} OpBasicBlock;

typedef struct {
	guint64 to; /* the address of a block */
	guint from;
} OpEdge;

struct OpExplorer {
	OpSurvey *survey;
	const OpMachine *machine;
	OpGuess guess;
	OpFindings findings;
	OpMarks marks;
	GArray *blocks;   /* OpBasicBlock; the first is unused */
	GArray *edges;    /* OpEdge */
	GArray *queue;    /* guint64: the complements of blocks' addresses, so the lowest is last */
	GArray *landings; /* OpBasicBlock that wait, likewise, under complemented addresses */
	GArray *dead_ends; /* guint64, ascending: return addresses of calls that do not return */
	GArray *shunned;   /* likewise: targets of branches that are never taken with a frame */
	GArray *doubtful_ends; /* guint64: those of them that only a likely tail call points to */
	OpGuess first_case;    /* the code after the first open jump, if findings.jumps_framed */
	guint first_case_landing;
	guint64 lowest_entry; /* of all instructions that run with no frame */
	guint frame_pointer;  /* or OPW_NO_REG */
	GArray *loose_ends;   /* guint64, ascending: dead ends that no clear sign points to */
	gboolean returns_after_call; /* which makes up for them */
	gboolean must_restart;
	gboolean is_settling;
	gboolean settles_weakly;
	GArray *data;  /* OpCodeRange: literals and tables among the code */
	GArray *links; /* OpCodeRange: while settling, jumps within functions, so that none begins
	                  in (low, high] */
	guint depth;   /* above 0, the only question is whether a callee can return */
};

/* Where a run through one block stands. */
typedef struct {
	guint block;
	guint landing;
	gboolean just_landed; /* nothing but padding has run since a call */
	gboolean is_at_head;  /* or in this block */
	guint64 address;
	guint mode;
	OpState state;
	guint predicate;       /* if not 0, `state` is for where this holds */
	OpState otherwise;     /* and this is for where it does not */
	gboolean has_set_link; /* in this block, from another register */
	gboolean is_tail_call; /* the jump being taken has no condition and no frame */
	gboolean has_changed;  /* the rule, anywhere in this block */
	guint mark; /* while settling: that of the last instruction if it still holds, else 0 */
} OpRun;

static inline OpBasicBlock *op_block(const OpExplorer *explorer, guint number)
{
	return &g_array_index(explorer->blocks, OpBasicBlock, number);
}

static inline const OpConvention *op_usual_convention(const OpExplorer *explorer)
{
	return &explorer->machine->decoder->conventions[0];
}

static inline gboolean op_explorer_is_code(const OpExplorer *explorer, guint64 address)
{
	guint64 low, high;

	return op_target_code_range(explorer->survey->target, address, &low, &high);
}

static inline gboolean op_explorer_is_fresh(const OpExplorer *explorer, const OpState *state)
{
	return op_state_is_fresh(state, explorer->machine, op_usual_convention(explorer));
}

void op_run_block(OpExplorer *explorer, guint number);

/* Forgets all but the dead ends, and queues the guess. */
void op_blocks_begin(OpExplorer *explorer);
/* Returns the number of the next block to run, or 0. */
guint op_blocks_next(OpExplorer *explorer);

void op_blocks_jump(OpExplorer *explorer, const OpRun *run, guint64 address, guint mode,
                    const OpState *state);
void op_blocks_land(OpExplorer *explorer, const OpRun *run, guint64 address, const OpInsn *call);
/* The run has rejoined what block `number` found, or has left the function properly if 0. */
void op_blocks_bear_out(OpExplorer *explorer, const OpRun *run, guint number);
/* The run leaves the function in a way that casts doubt on all that can only lead here. */
void op_blocks_end_badly(OpExplorer *explorer, const OpRun *run);
/* Gives each block the ends of those that it leads to. */
void op_blocks_spread_ends(OpExplorer *explorer);
/* Takes the call before this landing not to return. With 0, refutes the guess. */
void op_blocks_blame(OpExplorer *explorer, guint landing);
void op_blocks_claim_data(OpExplorer *explorer, guint64 address, guint size);

/* The run has met something that no path through the function does. */
void op_blocks_contradict(OpExplorer *explorer, const OpRun *run);
/* The run is in another function's prologue, after a call or by a branch that is never taken. */
void op_blocks_shun(OpExplorer *explorer, const OpRun *run);
/* A contradiction, where a function that began at stack depth `depth` would have done it. */
void op_blocks_contradict_at(OpExplorer *explorer, const OpRun *run, gint32 depth);
