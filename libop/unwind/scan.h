/* Finds known pieces of code by their bytes. */
#pragma once

#include "libop/unwind/source.h"

/* A piece, with whatever rule it stands for, reaches less than this from its start. */
#define OP_SCAN_MARGIN 64

typedef struct {
	const void *bytes;
	gsize size;
} OpPattern;

typedef struct {
	guint64 address;
	guint pattern; /* its index */
} OpMatch;

/* Returns the OpMatch of each piece in or near [start, end). Some may come twice. */
GArray *op_scan(OpTarget *target, guint64 start, guint64 end, const OpPattern *patterns,
                guint count);
