/* Turns samples and their stacks into the columns of a block, as they come. */
#pragma once

#include "libop/samples/format.h"
#include "libop/samples/table.h"

#define OP_RECENT_STACKS 16

typedef struct {
	guint64 offset;
	guint32 image;
	guint32 frame;
	guint32 node;
} OpStackLevel;

typedef struct {
	OpStackLevel *levels; /* outermost first */
	guint count;
	guint capacity;
} OpRecentStack;

/* Frames and nodes are numbered from 1 here; 0 is what lies above a stack's outermost frame. */
typedef struct {
	GString *data[OP_COLUMNS];
	guint32 sample_count;
	guint64 counted; /* OpBlockHeader.samples */
	guint64 first_time;
	guint64 last_time;
	OpTable frames;                         /* (offset, image) to frame */
	OpTable nodes;                          /* (parent, frame) to node */
	OpTable steps;                          /* (caller's frame, frame) to step */
	GArray *callees;                        /* by frame: what has been seen under it */
	GArray *image_offsets;                  /* by image: the offset of its last new frame */
	OpRecentStack recent[OP_RECENT_STACKS]; /* by thread */
	struct {
		guint64 time;
		guint64 period;
	} lanes[OP_LANES];
	guint64 previous_time;
} OpSampleColumns;

void op_sample_columns_init(OpSampleColumns *columns);
void op_sample_columns_clear(OpSampleColumns *columns);
void op_sample_columns_empty(OpSampleColumns *columns);
void op_sample_columns_add(OpSampleColumns *columns, const OpSample *sample, const OpFrame *frames,
                           guint count);
