/* Follows control flow from one instruction, in a supposed state, to see whether it holds up. */
#pragma once

#include "libop/unwind/flow/survey.h"

typedef struct {
	guint64 address;
	guint mode;
	OpState state;
	gboolean is_certain; /* the image says that a function begins here */
	guint64 near_start;  /* a tail call out of [near_start, near_end) is not followed */
	guint64 near_end;
	guint64 limit; /* if not 0, a frame past this address refutes the guess */
} OpGuess;

/* What speaks for a guess and against it. */
typedef struct {
	gboolean is_refuted;
	gboolean has_doubts;   /* paths disagree, or a return could not be checked */
	gboolean returns;      /* leaves with the stack pointer and return address of its entry */
	gboolean joins;        /* reaches a function's start or settled code, in the right state */
	gboolean saves_return; /* stores the return address in a frame */
	gboolean loses_return; /* calls without having done so */
	gboolean calls;        /* calls, or ends in a trap */
	gboolean jumps_unframed; /* jumps through a register, in the state of an entry */
	gboolean jumps_framed;   /* likewise, with a frame */
	gboolean dispatches;    /* and with the frame that it began with, as a computed goto does */
	gboolean spoils_caller; /* overwrites a frame register that it has not saved */
	gboolean falls_through; /* runs, with no frame, straight into a function, as data could */
	gboolean switches_stack; /* returns elsewhere, on another stack */
	gboolean aligns_call;    /* calls with a frame that keeps the stack aligned, as x86 must */
	gboolean misaligns_call; /* and after that, with one that does not */
	guint64 tail_target;     /* of a tail call that was not followed, or 0 */
	guint tail_mode;
	guint64 reach; /* the end of the last instruction that has a frame */
} OpFindings;

static inline gboolean op_findings_are_clean(const OpFindings *findings)
{
	return !findings->is_refuted && !findings->has_doubts && !findings->spoils_caller &&
	       !findings->loses_return;
}

typedef struct OpExplorer OpExplorer;

OpExplorer *op_explorer_new(OpSurvey *survey);
void op_explorer_free(OpExplorer *explorer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpExplorer, op_explorer_free)

OpFindings op_explorer_try(OpExplorer *explorer, const OpGuess *guess);
/* Tries likely cases of the last guess's first open jump. Spoils that guess for settling. */
gboolean op_explorer_finds_returning_case(OpExplorer *explorer);
/* Writes the rules of the last guess, which must not have been refuted, into the survey. */
void op_explorer_settle(OpExplorer *explorer, gboolean is_weak);
