/* Shared by the recorder's parts: attach.c sets it up, drain.c feeds it, recorder.c runs it. */
#pragma once

#include "daemon/capture.h"
#include "daemon/files.h"
#include "daemon/holes.h"
#include "daemon/pager.h"
#include "daemon/recorder.h"
#include "daemon/waits.h"
#include "libop/samples/store.h"

struct OpRecorder {
	OpRecordOptions options;
	OpSession *session;
	guint32 pid; /* its own, which it leaves out */
	GPtrArray *events;
	GStrv image_patterns; /* or NULL */

	OpCaptureSetup capture_setup;
	OpCapture *capture;
	char *capture_reason;
	OpPager *pager;         /* with the hook */
	OpRuleTable *own_rules; /* without it */
	GHashTable *followed;   /* the threads that have their events, while attaching */
	gboolean has_forked;    /* one of them */
	GHashTable *unread;     /* the pids that the census has yet to read, or NULL */

	OpFiles *files;
	OpHoles *holes;
	OpKernel *kernel;
	OpProcesses *processes;
	OpTracker *tracker;
	OpWaits *waits;
	OpWriter *writer;
	OpStore *store;
	OpStack stack;

	gboolean is_in_doubt; /* records of mappings are missing */
	gboolean is_disk_full;
	guint64 block_samples;
	OpRecorderCounts counts;
	guint64 file_time; /* when the current file was begun, or 0 */
	gboolean is_quiet; /* the last block was */
	guint ticks;
	guint tick_source;
	guint ring_source;
	guint census_source;
};

/* Chooses the hook or snapshots, opens the events, and learns of the kernel and the processes. */
gboolean op_recorder_attach(OpRecorder *recorder, GError **error);
/* Opens the events anew, for the CPUs that are online now. */
gboolean op_recorder_reattach(OpRecorder *recorder, GError **error);
/* Reads the scope's processes from /proc again. */
void op_recorder_rescan(OpRecorder *recorder);

/* The records of these processes must be flowing. */
void op_census_begin(OpRecorder *recorder, const GArray *pids);
/* Reads this process now, if it is still waiting for that. */
void op_census_need(OpRecorder *recorder, guint32 pid);
void op_census_end(OpRecorder *recorder);

/* Reads the rings up to now, and returns that time. */
guint64 op_recorder_drain(OpRecorder *recorder);
void op_recorder_store(void *data, guint32 pid, guint32 tid, const OpSample *sample,
                       const OpStack *stack);

/* Writes the current block. */
gboolean op_recorder_write(OpRecorder *recorder, gboolean sync, GError **error);
