/* ocount's counters, and the tables that it prints of them. */
#pragma once

#include <stdio.h>

#include "libop/events/resolve.h"

typedef enum {
	OP_COUNT_COMMAND,
	OP_COUNT_PROCESSES,
	OP_COUNT_THREADS,
	OP_COUNT_CPUS,
	OP_COUNT_SYSTEM,
} OpCountScope;

/* In the order that the kernel reads them out. */
typedef struct {
	guint64 value;
	guint64 enabled;
	guint64 running;
} OpReading;

typedef struct {
	int fd;
	guint32 place; /* a thread or a CPU */
	guint event;
	OpReading total;
	OpReading latest; /* what the last op_counters_read() added */
} OpCounter;

typedef struct {
	OpCountScope scope;
	GPtrArray *events;
	GArray *counters; /* OpCounter: for each place, one for each event */
} OpCounters;

static inline gboolean op_scope_is_cpus(OpCountScope scope)
{
	return scope == OP_COUNT_CPUS || scope == OP_COUNT_SYSTEM;
}

/*
 * Opens `events` on `ids` (guint32): the command's pid, pids, tids or CPUs. A command is counted
 * from its exec, all else from now. Events may be narrowed to user mode, if only that is allowed.
 */
OpCounters *op_counters_open(OpCountScope scope, const GArray *ids, GPtrArray *events,
                             GError **error);
void op_counters_free(OpCounters *counters);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpCounters, op_counters_free)

gboolean op_counters_read(OpCounters *counters, GError **error);

typedef struct {
	FILE *out;
	const char *command; /* for the title */
	gboolean brief;
	gboolean separate; /* a row for each place */
	guint interval_ms; /* or 0 */
} OpCountLayout;

/* Prints the latest readings. `elapsed` is in nanoseconds. */
void op_counters_print(const OpCounters *counters, const OpCountLayout *layout, guint64 elapsed);
