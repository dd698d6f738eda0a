/* What a perf.data file says of itself: in its header, or in records if it came through a pipe. */
#pragma once

#include "libop/samples/table.h"
#include "libop/track/record.h"
#include "pp/import/import.h"

#define OP_PERF_MAX_ATTRS 256

typedef struct {
	struct perf_event_attr attr; /* in our byte order, as far as imports use it */
	char *name;                  /* or NULL */
} OpPerfEvent;

typedef struct {
	gboolean big_endian;
	gboolean is_pipe;
	guint64 data_offset;
	guint64 data_size;
	OpPerfEvent events[OP_PERF_MAX_ATTRS];
	guint event_count;
	OpTable ids;           /* to the event's index plus 1 */
	GHashTable *build_ids; /* OpIdentity by path */
	char *host;            /* these may be NULL */
	char *release;
	char *machine;
	char *cpu_name;
	char *command;
	guint64 written;      /* when the file was, since the epoch */
	guint64 last_sample;  /* on the records' clock, or 0 */
	guint64 clock_offset; /* from there to the epoch, or 0 */
} OpPerfHeader;

gboolean op_perf_has_magic(const OpInput *input);

OpPerfHeader *op_perf_header_read(const OpInput *input, GError **error);
void op_perf_header_free(OpPerfHeader *header);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpPerfHeader, op_perf_header_free)

/* Takes in one of the perf tool's own records, without its header. Most tell us nothing. */
gboolean op_perf_header_apply(OpPerfHeader *header, guint type, guint misc, OpBytes body,
                              GError **error);

/* The index of the event that one of the kernel's records is of, or -1. */
int op_perf_header_find_event(const OpPerfHeader *header, guint type, OpBytes body);

/* Whether it was recorded on a machine of our name, and with `kernel`, of our release too. */
gboolean op_perf_header_is_local(const OpPerfHeader *header, gboolean kernel);
