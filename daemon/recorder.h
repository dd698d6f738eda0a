/* The engine under operf and oprofiled: one run of recording, driven by GLib's main loop. */
#pragma once

#include "daemon/options.h"
#include "libop/samples/session.h"

typedef struct OpRecorder OpRecorder;

typedef struct {
	guint64 samples; /* stored */
	guint64 lost[OP_LOSSES];
} OpRecorderCounts;

/* Begins to sample, but touches no sample file. `options` and `session` must outlive it. */
OpRecorder *op_recorder_new(const OpRecordOptions *options, OpSession *session, GError **error);
void op_recorder_free(OpRecorder *recorder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpRecorder, op_recorder_free)

/* Begins a new file in samples/current. Call it before the main loop runs. */
gboolean op_recorder_begin_file(OpRecorder *recorder, GError **error);

/* The same for a session that replaces the current one, and whose time counts from `start_time`. */
gboolean op_recorder_begin_session(OpRecorder *recorder, guint64 start_time, GError **error);

/* Writes all that has been sampled so far; with `sync`, waits for the disk. */
gboolean op_recorder_dump(OpRecorder *recorder, gboolean sync, GError **error);

/* Ends the sampling, and dumps. */
gboolean op_recorder_finish(OpRecorder *recorder, gboolean sync, GError **error);

/* Adds what has been written and lost since the last call. */
void op_recorder_take_counts(OpRecorder *recorder, OpRecorderCounts *counts);
