/*
 * Two perf rings for each CPU, read in one time order. Samples have one to themselves, so that a
 * flood of them does not cost the records of mappings, which go to the other.
 */
#pragma once

#include "kernel/hook.h"
#include "libop/track/record.h"

#define OP_MAX_RECORD 65536

typedef enum {
	OP_RING_SAMPLES,
	OP_RING_TASKS,
	OP_RINGS
} OpRingKind;

typedef struct {
	gsize bytes[OP_RINGS]; /* powers of two; rings shrink until the kernel grants them */
	gsize watershed;       /* or 0 */
	int pid;               /* -1 if we may open events on whole CPUs, else 0 */
} OpRingSizes;

typedef struct {
	/* The attributes of the event with this id, or with 0, of records that are no samples. */
	const struct perf_event_attr *(*attributes)(void *data, guint64 id);
	/* An OP_RING_TASKS gives OP_RECORD_LOST right after the last record before the gap. */
	void (*record)(void *data, const OpRecord *record, OpRingKind ring);
	void *data;
} OpRingReader;

typedef struct OpRings OpRings;

/* Sets the fields that all events that share the rings must agree on. */
void op_rings_prepare_attr(struct perf_event_attr *attr);

OpRings *op_rings_new(const GArray *cpus, OpRingSizes sizes, GError **error);
void op_rings_free(OpRings *rings);

gsize op_rings_sample_bytes(const OpRings *rings);
/* Readable when a ring wants draining. */
int op_rings_fd(const OpRings *rings);

/* Sends an event's records to the ring of the CPU at `index` in the list. */
gboolean op_rings_connect(OpRings *rings, guint index, OpRingKind kind, int event, GError **error);

/* Has the drains read one of the hook's own rings too, as an OP_RING_SAMPLES. */
void op_rings_add_lane(OpRings *rings, guint32 cpu, struct opw_lane *lane);

/* Reads every record up to `time`, which is on CLOCK_MONOTONIC and not in the future. */
void op_rings_drain(OpRings *rings, guint64 time, const OpRingReader *reader);

/* Whether op_record_may_change() holds for a record that is unread. A drain may be under way. */
gboolean op_rings_foresee_change(const OpRings *rings, guint32 pid, const OpRingReader *reader);
