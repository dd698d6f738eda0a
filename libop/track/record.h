/* The records of a perf ring or a perf.data file, decoded. They point into the record's bytes. */
#pragma once

#include <linux/perf_event.h>

#include "libop/base/bytes.h"
#include "libop/image/identity.h"

typedef enum {
	OP_RECORD_OTHER,
	OP_RECORD_SAMPLE,
	OP_RECORD_MAP, /* executable ones only */
	OP_RECORD_COMM,
	OP_RECORD_EXEC,
	OP_RECORD_FORK,
	OP_RECORD_EXIT,
	OP_RECORD_LOST,
	OP_RECORD_THROTTLE,
	OP_RECORD_SWITCH_IN,
	OP_RECORD_SWITCH_OUT,
	OP_RECORD_KERNEL_SYMBOL, /* `map` has its range and its name; an empty range removes it */
} OpRecordKind;

typedef struct {
	guint64 start;
	guint64 end;
	guint64 offset;
	guint64 device;
	guint64 inode;
	OpIdentity build_id; /* in place of the device and inode, if the event asked for it */
	const char *path;
} OpMapRecord;

typedef struct {
	guint64 ip;
	guint64 period;
	OpBytes callchain; /* 8 bytes each, with the PERF_CONTEXT_ marks */
	OpBytes raw;
	guint64 regs_abi; /* PERF_SAMPLE_REGS_ABI_NONE without user registers */
	OpBytes regs;     /* 8 bytes for each bit of sample_regs_user */
	OpBytes stack;    /* from the user's stack pointer up */
} OpSampleRecord;

typedef struct {
	OpRecordKind kind;
	OpBytes bytes; /* all of it */
	guint32 pid;
	guint32 tid;
	guint32 cpu;
	guint64 time;
	guint64 id;
	gboolean in_kernel; /* of a sample or a mapping */
	union {
		OpSampleRecord sample;
		OpMapRecord map;
		const char *comm;
		struct {
			guint32 pid;
			guint32 tid;
		} parent;
		guint64 lost;
		gboolean preempted;
	};
} OpRecord;

/* Whether the record gives this process other code, or stands for lost ones that may have. */
gboolean op_record_may_change(const OpRecord *record, guint32 pid);

/* Whether no file lies behind the mapping. That is so for the vDSO too. */
gboolean op_map_is_memory(const OpMapRecord *map);

/* Decodes one record, header included, of an event with `attr`. FALSE if it is malformed. */
gboolean op_record_parse(OpBytes bytes, const struct perf_event_attr *attr, OpRecord *record);
