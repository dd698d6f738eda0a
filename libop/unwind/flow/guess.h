/* The guesses that a sweep makes about code that nothing has led to yet. */
#pragma once

#include "libop/unwind/flow/explore.h"

#define OP_MAX_FUNCTION_SIZE (256 * 1024)
#define OP_LEAD_IN 256 /* a thread's entry code is found from the code just before it */
#define OP_NEAR 4096

typedef struct {
	OpSurvey *survey;
	OpExplorer *explorer;
	const OpDecoder *decoder;
	guint64 thread_entry; /* or G_MAXUINT64 */
	guint64 start;
	guint64 end;
	guint64 reach;
	guint mode;       /* of the last code that was settled */
	gint64 wasted;    /* instructions decoded for guesses that failed */
	gboolean in_step; /* all that lies before this address is explained */
} OpSweep;

static inline guint op_sweep_mode_count(const OpSweep *sweep)
{
	return sweep->decoder->odd_code == OP_ODD_IS_MODE_1 ? 2 : 1;
}

/* Settles the code at `address` by the first guess that holds up. Returns FALSE if none does. */
gboolean op_guess_settle(OpSweep *sweep, guint64 address, OpStartKind kind);

/* Settles the function at `address` if it has a frame, returns, and ends before `limit`. */
gboolean op_guess_settle_anchor(OpSweep *sweep, guint64 address, guint mode, guint64 limit);
