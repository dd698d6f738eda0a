/* Loads the hook into the kernel, and attaches it to events. */
#pragma once

#include "daemon/options.h"
#include "kernel/hook.h"
#include "libop/events/resolve.h"
#include "libop/samples/sample.h"
#include "libop/track/record.h"

typedef struct OpHook OpHook;

/* The hook's tables, mapped into the daemon. */
typedef struct {
	struct opw_table *rules;
	guint32 words;
	struct opw_space *spaces;
	guint32 space_count;
	u16 *hints;
} OpHookTables;

/* Fails, with the reason, where this kernel or this user cannot have the hook. */
OpHook *op_hook_new(const OpRecordOptions *options, const GPtrArray *events, GError **error);
void op_hook_free(OpHook *hook);

const OpHookTables *op_hook_tables(const OpHook *hook);

/* NULL where the hook has no lanes. */
struct opw_lane *op_hook_lane(const OpHook *hook, guint32 cpu, guint event);

/* Whether perf's own snapshots must serve the samples that fall in the kernel. */
gboolean op_hook_needs_snapshots(const OpHook *hook);

/* Whether the hook runs at each of these events, in every task, however often it is attached. */
gboolean op_hook_traces(const OpEvent *event);

/* Whether the hook sees, and so counts, every single one of these events. */
gboolean op_hook_counts(const OpEvent *event);

/* Puts a running process into the scope, until it ends. */
gboolean op_hook_add_root(OpHook *hook, guint32 pid, GError **error);

/* `event` is a PERF_COUNT_SW_BPF_OUTPUT on `cpu`. Misses go to the urgent one. */
gboolean op_hook_set_output(OpHook *hook, guint32 cpu, gboolean is_urgent, int event,
                            GError **error);

/* Returns a link that holds the hook on the perf event `fd`, or -1. */
int op_hook_attach(OpHook *hook, int fd, guint index, OpEventSource source, GError **error);

/* Switches its programs on tracepoints and calls, which no event's state holds back. */
void op_hook_enable(OpHook *hook, gboolean enable);

/* A patient hook wakes the daemon less often on a CPU that keeps missing. */
void op_hook_set_patient(OpHook *hook, gboolean is_patient);

/* Adds what the hook has counted since the last call. */
void op_hook_harvest(OpHook *hook, OpTally *tally);

/* The hook's sample in a record, or NULL if the record is one of perf's own. */
static inline const struct opw_sample *op_hook_sample(const OpRecord *record)
{
	const OpBytes *raw = &record->sample.raw;

	return op_bytes_left(raw) ? (const void *)(raw->at - offsetof(struct opw_sample, stamp))
	                          : NULL;
}
