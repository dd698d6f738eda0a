#include "libop/track/record.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#define SAMPLE_ID_FIELDS                                                                           \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |             \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)
#define BUILD_ID_ROOM 20

static guint64 optional(OpBytes *bytes, guint64 is_present)
{
	return is_present ? op_bytes_uint(bytes, 8) : 0;
}

static OpBytes take_words(OpBytes *bytes, guint64 count)
{
	return op_bytes_slice(bytes, MIN(count, G_MAXUINT32) * 8);
}

static void read_task(OpBytes *bytes, OpRecord *record)
{
	record->pid = op_bytes_uint(bytes, 4);
	record->tid = op_bytes_uint(bytes, 4);
}

/* The fields that samples share with the tail of every other record, but for PERF_SAMPLE_ADDR. */
static void read_origin(OpBytes *bytes, guint64 fields, OpRecord *record)
{
	if (fields & PERF_SAMPLE_TID)
		read_task(bytes, record);
	record->time = optional(bytes, fields & PERF_SAMPLE_TIME);
	optional(bytes, fields & PERF_SAMPLE_ADDR);
	if (fields & PERF_SAMPLE_ID)
		record->id = op_bytes_uint(bytes, 8);
	optional(bytes, fields & PERF_SAMPLE_STREAM_ID);
	if (fields & PERF_SAMPLE_CPU) {
		record->cpu = op_bytes_uint(bytes, 4);
		op_bytes_take(bytes, 4);
	}
}

static void skip_counter_values(OpBytes *bytes, guint64 format)
{
	guint64 counters = format & PERF_FORMAT_GROUP ? op_bytes_uint(bytes, 8) : 1;
	guint64 each = 1 + !!(format & PERF_FORMAT_ID) + !!(format & PERF_FORMAT_LOST);

	optional(bytes, format & PERF_FORMAT_TOTAL_TIME_ENABLED);
	optional(bytes, format & PERF_FORMAT_TOTAL_TIME_RUNNING);
	take_words(bytes, MIN(counters, G_MAXUINT32) * each);
}

static void read_user_state(OpBytes *bytes, const struct perf_event_attr *attr,
                            OpSampleRecord *sample)
{
	sample->regs_abi = optional(bytes, attr->sample_type & PERF_SAMPLE_REGS_USER);
	sample->regs = take_words(
		bytes, sample->regs_abi ? __builtin_popcountll(attr->sample_regs_user) : 0);

	guint64 room = optional(bytes, attr->sample_type & PERF_SAMPLE_STACK_USER);
	OpBytes stack = op_bytes_slice(bytes, room);
	guint64 copied = optional(bytes, room);

	sample->stack = op_bytes_slice(&stack, MIN(copied, room));
}

static void read_sample(OpBytes *bytes, const struct perf_event_attr *attr, OpRecord *record)
{
	OpSampleRecord *sample = &record->sample;
	guint64 fields = attr->sample_type;

	record->id = optional(bytes, fields & PERF_SAMPLE_IDENTIFIER);
	sample->ip = optional(bytes, fields & PERF_SAMPLE_IP);
	read_origin(bytes, fields, record);
	sample->period =
		fields & PERF_SAMPLE_PERIOD ? op_bytes_uint(bytes, 8) : attr->sample_period;
	if (fields & PERF_SAMPLE_READ)
		skip_counter_values(bytes, attr->read_format);
	sample->callchain = take_words(bytes, optional(bytes, fields & PERF_SAMPLE_CALLCHAIN));
	sample->raw = op_bytes_slice(bytes, fields & PERF_SAMPLE_RAW ? op_bytes_uint(bytes, 4) : 0);
	if (fields & PERF_SAMPLE_BRANCH_STACK) {
		guint64 branches = op_bytes_uint(bytes, 8);

		optional(bytes, attr->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX);
		take_words(bytes, MIN(branches, G_MAXUINT32) * 3);
	}
	read_user_state(bytes, attr, sample);
}

static void read_file_identity(OpBytes *bytes, gboolean has_build_id, OpMapRecord *map)
{
	if (has_build_id) {
		guint size = op_bytes_uint(bytes, 1);
		const guint8 *padded = op_bytes_take(bytes, 3 + BUILD_ID_ROOM);

		map->build_id = (OpIdentity){ OP_IDENTITY_BUILD_ID, MIN(size, BUILD_ID_ROOM) };
		if (padded)
			memcpy(map->build_id.bytes, padded + 3, map->build_id.size);
		return;
	}
	guint major = op_bytes_uint(bytes, 4);

	map->device = makedev(major, op_bytes_uint(bytes, 4));
	map->inode = op_bytes_uint(bytes, 8);
	op_bytes_take(bytes, 8);
}

static OpRecordKind read_map(OpBytes *bytes, guint type, guint misc,
                             const struct perf_event_attr *attr, OpRecord *record)
{
	OpMapRecord *map = &record->map;
	gboolean is_executable = !(misc & PERF_RECORD_MISC_MMAP_DATA);

	read_task(bytes, record);
	*map = (OpMapRecord){ .start = op_bytes_uint(bytes, 8) };
	map->end = map->start + op_bytes_uint(bytes, 8);
	map->offset = op_bytes_uint(bytes, 8);
	if (type == PERF_RECORD_MMAP2) {
		/* The kernel sets this flag for all events once one has asked for build ids. */
		read_file_identity(bytes,
		                   misc & PERF_RECORD_MISC_MMAP_BUILD_ID &&
		                           (attr->build_id || record->in_kernel),
		                   map);
		op_bytes_take(bytes, 8);
	}
	map->path = op_bytes_string(bytes);
	return is_executable ? OP_RECORD_MAP : OP_RECORD_OTHER;
}

static void read_kernel_symbol(OpBytes *bytes, OpMapRecord *map)
{
	*map = (OpMapRecord){ .start = op_bytes_uint(bytes, 8) };
	map->end = map->start + op_bytes_uint(bytes, 4);
	op_bytes_take(bytes, 2);
	if (op_bytes_uint(bytes, 2) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER)
		map->end = map->start;
	map->path = op_bytes_string(bytes);
}

static OpRecordKind read_body(OpBytes *bytes, guint type, guint misc,
                              const struct perf_event_attr *attr, OpRecord *record)
{
	switch (type) {
	case PERF_RECORD_SAMPLE:
		read_sample(bytes, attr, record);
		return OP_RECORD_SAMPLE;
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return read_map(bytes, type, misc, attr, record);
	case PERF_RECORD_COMM:
		read_task(bytes, record);
		record->comm = op_bytes_string(bytes);
		return misc & PERF_RECORD_MISC_COMM_EXEC ? OP_RECORD_EXEC : OP_RECORD_COMM;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		record->pid = op_bytes_uint(bytes, 4);
		record->parent.pid = op_bytes_uint(bytes, 4);
		record->tid = op_bytes_uint(bytes, 4);
		record->parent.tid = op_bytes_uint(bytes, 4);
		/* perf marks the forks that it makes up for running processes, which inherit
		 * nothing. */
		if (misc & PERF_RECORD_MISC_FORK_EXEC && record->pid == record->tid)
			record->parent.pid = record->parent.tid = 0;
		return type == PERF_RECORD_FORK ? OP_RECORD_FORK : OP_RECORD_EXIT;
	case PERF_RECORD_LOST:
		op_bytes_take(bytes, 8);
		record->lost = op_bytes_uint(bytes, 8);
		return OP_RECORD_LOST;
	case PERF_RECORD_THROTTLE:
		return OP_RECORD_THROTTLE;
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		record->preempted = !!(misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
		return misc & PERF_RECORD_MISC_SWITCH_OUT ? OP_RECORD_SWITCH_OUT
		                                          : OP_RECORD_SWITCH_IN;
	case PERF_RECORD_KSYMBOL:
		read_kernel_symbol(bytes, &record->map);
		return OP_RECORD_KERNEL_SYMBOL;
	default:
		return OP_RECORD_OTHER;
	}
}

gboolean op_record_parse(OpBytes bytes, const struct perf_event_attr *attr, OpRecord *record)
{
	record->bytes = bytes;
	guint type = op_bytes_uint(&bytes, 4), misc = op_bytes_uint(&bytes, 2);

	op_bytes_take(&bytes, 2);
	record->pid = record->tid = record->cpu = 0;
	record->time = record->id = 0;
	record->in_kernel = (misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
	if (type != PERF_RECORD_SAMPLE && type < PERF_RECORD_MAX && attr->sample_id_all) {
		guint64 fields = attr->sample_type & SAMPLE_ID_FIELDS;
		gsize tail_size = __builtin_popcountll(fields) * (gsize)8;
		OpBytes tail = bytes;

		if (tail_size > op_bytes_left(&bytes))
			return FALSE;
		bytes = op_bytes_slice(&tail, op_bytes_left(&tail) - tail_size);
		read_origin(&tail, fields, record);
		if (fields & PERF_SAMPLE_IDENTIFIER)
			record->id = op_bytes_uint(&tail, 8);
	}
	record->kind = read_body(&bytes, type, misc, attr, record);
	return !bytes.overrun;
}

gboolean op_record_may_change(const OpRecord *record, guint32 pid)
{
	return record->kind == OP_RECORD_LOST ||
	       (record->pid == pid &&
	        (record->kind == OP_RECORD_MAP || record->kind == OP_RECORD_EXEC ||
	         (record->kind == OP_RECORD_FORK && record->tid == pid)));
}

gboolean op_map_is_memory(const OpMapRecord *map)
{
	static const char *const prefixes[] = { "//anon", "/dev/zero", "/anon_hugepage", "/SYSV" };

	for (gsize i = 0; i < G_N_ELEMENTS(prefixes); i++) {
		if (g_str_has_prefix(map->path, prefixes[i]))
			return TRUE;
	}
	return *map->path != '/';
}
