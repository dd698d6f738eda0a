/*
 * The perf events of a recording. With the hook they are on whole CPUs and the hook picks out the
 * scope, so that a period runs on from one short process into the next. Without it they follow
 * the scope's tasks or its cgroup.
 */
#pragma once

#include "daemon/attributes.h"
#include "daemon/hook.h"
#include "daemon/rings.h"

typedef struct OpCapture OpCapture;

typedef struct {
	const OpRecordOptions *options;
	const GPtrArray *events;
	OpHook *hook; /* or NULL */
	OpSampleContent content;
} OpCaptureSetup;

/* The event that a sample is of, unless it is one of the hook's. */
typedef struct {
	struct perf_event_attr attr;
	guint index;
	gboolean may_be_foreign; /* it samples tasks outside the scope too */
} OpSampler;

typedef void (*OpCaptureFunc)(void *data, const OpRecord *record, OpRingKind ring,
                              const OpSampler *sampler);

/* Opens all that is not tied to a task. Records of tasks begin to flow; samples do not. */
OpCapture *op_capture_new(const OpCaptureSetup *setup, GError **error);
void op_capture_free(OpCapture *capture);

/* Follows a thread and those that it starts. A thread that has gone is no error. */
gboolean op_capture_follow(OpCapture *capture, guint32 tid, GError **error);

/* Once with TRUE, after the last op_capture_follow(), and once with FALSE. */
void op_capture_enable(OpCapture *capture, gboolean enable);

int op_capture_fd(const OpCapture *capture);
void op_capture_drain(OpCapture *capture, guint64 time, OpCaptureFunc func, void *data);

/* Whether a record that has yet to be drained changes the code of this process, or may have. */
gboolean op_capture_foresees_change(OpCapture *capture, guint32 pid);

/* Adds the losses and the events' totals since the last call. */
void op_capture_harvest(OpCapture *capture, OpTally *tally);

typedef enum {
	OP_CPUS_SAME,
	OP_CPUS_FEWER,
	OP_CPUS_UNWATCHED, /* one has run without events, so records of mappings may be missing */
} OpCpuChange;

/* Any change takes a new capture. Unless `thorough`, this is cheap and misses a suspend. */
OpCpuChange op_capture_check_cpus(OpCapture *capture, gboolean thorough);
