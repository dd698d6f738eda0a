/*
 * Shared by the parts of a capture: capture-open.c opens its events, capture.c passes on their
 * records, and capture-counts.c reads their counts.
 */
#pragma once

#include "daemon/backlog.h"
#include "daemon/capture.h"
#include "libop/base/error.h"

typedef enum {
	ROLE_SAMPLES = 1 << 0, /* it can lose them */
	ROLE_TOTAL = 1 << 1,
	ROLE_SWITCHED = 1 << 2, /* on and off with the recording */
	ROLE_PULSE = 1 << 3,    /* its time stands still once its CPU has been offline */
} Roles;

typedef struct {
	guint64 value;
	guint64 enabled;
	guint64 running;
	guint64 lost;
} Reading;

typedef struct {
	guint64 id; /* the key */
	OpFd fd;
	OpFd link;
	Roles roles;
	const OpSampler *sampler;
	gboolean is_one_of_many; /* one task's, on one CPU: always enabled, runs only there */
	Reading harvested;
} Opened;

struct OpCapture {
	OpCaptureSetup setup;
	gboolean follows_tasks;
	GArray *cpus;
	OpFd changes; /* of the CPUs */
	guint64 changes_seen;
	OpFd cgroup;
	OpRings *rings;
	OpBacklog *backlog; /* with snapshots, once no more events will be opened */
	OpSampler samplers[OPW_MAX_EVENTS];
	OpSampler output;
	struct perf_event_attr tasks_attr;
	GHashTable *opened;
	GHashTable *first_ids; /* see is_repeat() */
	guint64 lost_in_records;
	guint64 lost_in_readings;
	guint64 lost_harvested;
	guint64 pulse_time;
	OpCaptureFunc func;
	void *data;
};

static inline const OpEvent *op_capture_event(const OpCapture *capture, guint index)
{
	return capture->setup.events->pdata[index];
}

/* Opens the rings, and all events that are not tied to a task. */
gboolean op_capture_open_events(OpCapture *capture, GError **error);
