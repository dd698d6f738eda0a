/* What a session holds. The enumerations are stored in sample files: add at their ends only. */
#pragma once

#include "kernel/cursor.h"
#include "libop/image/identity.h"

typedef enum {
	OP_IMAGE_FILE,    /* offsets are file offsets; "[vdso]" is one too, kept in the store */
	OP_IMAGE_KERNEL,  /* offsets from _stext */
	OP_IMAGE_MODULE,  /* offsets from the module's base; path is its name. "bpf" is one too */
	OP_IMAGE_ANON,    /* one process's generated code; see OP_ANON_VERSION_SHIFT */
	OP_IMAGE_UNKNOWN, /* no mapping was known; offsets are 0 */
	OP_IMAGE_UNKNOWN_KERNEL, /* a kernel address that cannot be placed; offsets are 0 */
} OpImageKind;

/*
 * An offset in anonymous code is its address, plus this far up the number of times that other
 * code had taken that address. So a name holds for an offset whatever the time.
 */
#define OP_ANON_VERSION_SHIFT 48

/* Two images are the same if all of this is. */
typedef struct {
	OpImageKind kind;
	OpIdentity identity; /* for OP_IMAGE_ANON, a hash that tells processes apart */
	const char *path;    /* as the process saw it; "anon (tgid:N range:0xA-0xB)"; "kallsyms" */
} OpImageInfo;

/* A name that only the recording machine knew: in the kernel, a module or generated code. */
typedef struct {
	guint64 offset;
	guint64 size;
	const char *name;
} OpName;

typedef enum {
	OP_UNIT_EVENTS,
	OP_UNIT_NANOSECONDS,       /* of CPU time */
	OP_UNIT_WAIT_MICROSECONDS, /* reports sum the periods instead of counting samples */
} OpUnit;

typedef struct {
	const char *name;
	const char *description;
	const char *unit_mask_description;
	guint32 unit_mask;
	guint64 count;     /* events for each sample, or 0 where `frequency` is set */
	guint32 frequency; /* samples a second */
	gboolean kernel;
	gboolean user;
	gboolean is_timer;
	OpUnit unit;
	guint32 counter; /* the counter that it was given */
	guint32 perf_type;
	guint64 perf_config;
} OpEventInfo;

typedef enum {
	OP_SEPARATE_LIBRARY = 1 << 0,
	OP_SEPARATE_KERNEL = 1 << 1,
	OP_SEPARATE_THREAD = 1 << 2,
	OP_SEPARATE_CPU = 1 << 3,
} OpSeparate;

/* One run of a recorder, or one import. */
typedef struct {
	const char *host;
	const char *arch;
	const char *kernel_release;
	const char *cpu_type;       /* "x86-64/generic", "timer" */
	const char *cpu_name;       /* as the CPU line of a report shows it */
	guint32 cpu_khz;            /* 0 if unknown */
	const char *capture;        /* "hook", "snapshot", "pc", "core", "perf.data", "oprofile" */
	const char *capture_reason; /* why it is not the hook, or "" */
	const char *scope;          /* what was recorded, for people: "command make -j2" */
	const char *vmlinux;        /* or "" */
	OpSeparate separate;        /* the default view */
	guint64 start_time;         /* nanoseconds since the epoch, like all times */
	guint event_count;
	OpEventInfo events[OPW_MAX_EVENTS];
} OpRunInfo;

typedef struct {
	guint32 pid;
	guint32 tid;
	const char *comm;
	guint32 application; /* an image: the program, or the kernel for its own threads */
} OpThread;

/* The offset lies inside the sampled instruction or, for a caller, inside its call. */
typedef struct {
	guint64 offset;
	guint32 image;
} OpFrame;

/* The most frames in a stack. A writer cuts a deeper one and ends it with OPW_END_DEPTH_LIMIT. */
#define OP_MAX_STACK_FRAMES 4096

typedef enum {
	OP_SAMPLE_KERNEL = 1 << 0,   /* taken in kernel mode */
	OP_SAMPLE_BY_HOOK = 1 << 1,  /* the hook finished the walk alone */
	OP_SAMPLE_RUNNABLE = 1 << 2, /* waiting for a CPU, not asleep */
	OP_SAMPLE_ARC_ONLY =
		1 << 3, /* an imported caller-callee pair, which is nobody's own time */
} OpSampleFlags;

#define OP_NO_CPU G_MAXUINT16 /* in an import whose source did not record it */

typedef struct {
	guint64 time;   /* kept to the microsecond */
	guint64 period; /* the events that each of its `count` samples stands for */
	guint32 count;  /* 1, except in imports */
	guint32 thread;
	guint32 stack; /* read back: its innermost node */
	guint16 cpu;
	guint8 event;
	guint8 flags; /* OpSampleFlags */
	guint8 end;   /* enum opw_end */
} OpSample;

typedef enum {
	OP_LOSS_RING_FULL,
	OP_LOSS_MAPPINGS, /* taken while the process's mappings were in doubt */
	OP_LOSS_DISK_FULL,
	OP_LOSS_DAMAGED,   /* in a part of a file that failed its checksum; counted by readers */
	OP_LOSS_HOOK_BUSY, /* the hook was interrupted by itself */
	OP_LOSS_IMPORTED,  /* the source says that it lost them */
	OP_LOSSES
} OpLoss;

/* Counts that add up over a session. */
typedef struct {
	guint64 lost[OP_LOSSES];
	guint64 throttles;       /* times that the kernel paused an event */
	guint64 untracked_tasks; /* born while the hook's table was full */
	struct {
		guint64 value; /* exact, where `running` is not 0 */
		guint64 enabled;
		guint64 running;
	} totals[OPW_MAX_EVENTS];
} OpTally;
