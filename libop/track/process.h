/* Follows processes, their threads and their mappings through perf's records, in time order. */
#pragma once

#include "libop/track/record.h"
#include "libop/unwind/space.h"

typedef struct OpJit OpJit;

/* One program in one process: an exec begins another. */
typedef struct {
	guint32 pid;
	guint64 known_since; /* read from /proc then, so earlier samples may not fit; or 0 */
	guint64 exit_time;   /* of the main thread, or 0 */
	gboolean is_fresh;   /* it may still be inside the exec that began it */
	GHashTable *tasks;   /* OpTask by tid */
	OpSpace *space;      /* NULL until the first sample: most processes never get one */
	GPtrArray *pending;  /* the mappings until then */
	guint scanned;       /* how many mappings /proc last told of */
	OpCode *application; /* or NULL */
	OpJit *jit;          /* or NULL */
	char *jitdump;       /* the path of one that it has mapped, or NULL */
	struct {
		guint32 slot;     /* plus one, or 0 */
		guint64 born;     /* tables with a lower stamp were another program's */
		guint64 remapped; /* and below this, they may have held code that is gone */
		guint extra_records;
	} hook;
} OpProcess;

typedef struct {
	OpProcess *process;
	guint32 tid;
	guint64 exit_time;
	char comm[16];
	guint32 writer_epoch; /* while it is the writer's, `number` is this thread's there */
	guint32 number;
} OpTask;

typedef struct {
	OpRuleTable *rules;
	gboolean is_live; /* /proc may be asked about what the records left out */
	/*
	 * Returns a reference to the code that thread `tid` mapped at `time`, or NULL if the
	 * mapping holds generated code.
	 */
	OpCode *(*open)(void *data, const OpProcess *process, guint32 tid, const OpMapRecord *map,
	                guint64 time);
	/* Optional: the process has begun, had code replaced, or is about to be forgotten. */
	void (*begun)(void *data, OpProcess *process);
	void (*remapped)(void *data, OpProcess *process);
	void (*ended)(void *data, OpProcess *process);
	void *data;
} OpProcessHooks;

typedef struct OpProcesses OpProcesses;

OpProcesses *op_processes_new(const OpProcessHooks *hooks);
void op_processes_free(OpProcesses *processes);

/* Takes in a mapping, a name, an exec, a fork or an exit; ignores other records. */
void op_processes_apply(OpProcesses *processes, const OpRecord *record);

/* Reads a running process from /proc, in place of what was known of it. */
void op_processes_scan(OpProcesses *processes, guint32 pid);

/* Returns NULL for one that no record or scan has told of. */
OpProcess *op_processes_find(const OpProcesses *processes, guint32 pid);

/* The thread that a sample is of, with its process's space in place. Never NULL. */
OpTask *op_processes_task(OpProcesses *processes, guint32 pid, guint32 tid);

void op_processes_foreach(OpProcesses *processes, void (*func)(void *data, OpProcess *process),
                          void *data);

/* Forgets the threads and processes that ended before `time`, and mappings that piled up. */
void op_processes_sweep(OpProcesses *processes, guint64 time);
void op_processes_forget_all(OpProcesses *processes);
