/* Whether a call can have led to the frame below it. A stale or damaged return address fails. */
#pragma once

#include "libop/unwind/source.h"

/* A verdict that holds for the addresses [first, last]. */
typedef struct {
	OpCallFit fit;
	guint64 first;
	guint64 last;
} OpReach;

/* Can a thread that enters `callee`, an address plus its mode, be at `pc` in that same frame? */
OpReach op_reach(OpTarget *target, const OpBackend *backend, guint64 callee, guint64 pc);
