/* Turns a sample's addresses into images and offsets, and hands it to the writer. */
#pragma once

#include "libop/samples/writer.h"
#include "libop/track/kernel.h"
#include "libop/track/process.h"

/* A part of a stack that a walk needed and a snapshot had room for, but did not get. */
typedef struct {
	guint64 start;
	guint64 size; /* 0 if there is none */
} OpHole;

/* The addresses of one sample, innermost first. */
typedef struct {
	guint kernel_count;
	guint user_count;
	enum opw_end end;
	guint64 kernel[OPW_MAX_KERNEL_FRAMES]; /* the pc, then return addresses */
	guint64 user[OPW_MAX_CALLERS + 1];     /* the pc, then addresses inside the calls */
} OpStack;

typedef struct {
	const struct opw_arch *arch; /* the kernel's */
	OpWriter *writer;
	OpKernel *kernel;
	guint callers;            /* at most OPW_MAX_CALLERS */
	gboolean is_depth_chosen; /* by the user: kernel frames count, and a cut is no fault */
	guint64 time_offset;      /* from the records' clock to the epoch */
	gboolean is_live;         /* the files in which JITs name their code may be read */
	guint32 tracepoints;      /* a bit for each event that is one */
	/* Optional: called for each block that the code has frames in. */
	void (*used)(void *data, OpCode *code);
	void *data;
} OpTrackerSetup;

typedef struct OpTracker OpTracker;

OpTracker *op_tracker_new(const OpTrackerSetup *setup);
void op_tracker_free(OpTracker *tracker);

void op_tracker_set_time_offset(OpTracker *tracker, guint64 offset);

/* The architecture of the process's program. */
const struct opw_arch *op_tracker_arch(const OpTracker *tracker, const OpProcess *process);

/* Goes on with the user part of `stack`, from `cursor`. */
void op_tracker_walk(OpTracker *tracker, OpProcess *process, struct opw_cursor *cursor,
                     const OpMemory *memory, guint64 time, OpStack *stack);

/*
 * Makes the stack of one of perf's own samples. The user part is walked if the event has
 * registers and a snapshot; otherwise it is the kernel's call chain, as far as that holds calls.
 */
OpHole op_tracker_unwind(OpTracker *tracker, OpProcess *process, const OpRecord *record,
                         const struct perf_event_attr *attr, OpStack *stack);

/* Stores a sample whose `time` is on the records' clock; its thread and end are filled in. */
void op_tracker_store(OpTracker *tracker, OpTask *task, OpSample sample, const OpStack *stack);
