/* What the kernel is asked for, for each job that a perf event does in a recording. */
#pragma once

#include "libop/events/resolve.h"

typedef enum {
	OP_SAMPLE_HOOKED,   /* nothing: the hook writes the sample */
	OP_SAMPLE_PC,       /* the pc and the kernel's stack */
	OP_SAMPLE_SNAPSHOT, /* also the user's registers and stack */
} OpSampleContent;

struct perf_event_attr op_attr_sampler(const OpEvent *event, OpSampleContent content,
                                       gsize ring_bytes);
/* Counts what a sampler samples. */
struct perf_event_attr op_attr_counter(const OpEvent *event);
/* Tells of mappings, names, forks and exits. */
struct perf_event_attr op_attr_tasks(void);
/* Carries the hook's records. An urgent one wakes the daemon with each. */
struct perf_event_attr op_attr_output(gboolean is_urgent);

/* Whether this kernel can take snapshots. */
gboolean op_attr_has_snapshots(void);

/* Limits the events to user mode if this user may have no more, and returns whether it did. */
gboolean op_attr_fit_permissions(GPtrArray *events);
