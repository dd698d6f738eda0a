#include "libop/track/jitlog.h"

#include <stdlib.h>

#include "libop/base/lines.h"

#define BUCKET_SHIFT 12
#define MAX_FUNCTION_SIZE (16 << 20)
#define MAX_HISTORY 1024 /* functions in one bucket */
#define MAX_LINE 16384
#define ORDINARY_NAME 128
/* Short lines that each claim megabytes would take minutes, so functions earn their buckets. */
#define BUCKETS_EARNED 16
#define MAX_BUCKET_DEBT 65536

/* From the kernel's tools/perf/Documentation/jitdump-specification.txt. */
#define DUMP_MAGIC 0x4a695444
#define DUMP_HEADER_SIZE 40
#define DUMP_ARCH_TIMESTAMP 1
#define RECORD_HEADER_SIZE 16
#define CODE_LOAD 0
#define CODE_MOVE 1

typedef struct {
	guint64 number;       /* the key: an address, shifted */
	guint64 forgotten;    /* nothing is known of times before this */
	GPtrArray *functions; /* that touch it, oldest first; counted references */
} Bucket;

struct OpJitLog {
	GHashTable *buckets;
	guint64 serial;
	guint64 references;
	guint64 debt; /* in buckets */
	enum {
		DUMP_UNREAD,
		DUMP_TIMED,
		DUMP_UNTIMED, /* its clock is not perf's */
		DUMP_BROKEN,
	} dump;
};

static void free_bucket(void *bucket)
{
	g_ptr_array_unref(((Bucket *)bucket)->functions);
	g_free(bucket);
}

OpJitLog *op_jit_log_new(void)
{
	OpJitLog *log = g_new0(OpJitLog, 1);

	log->buckets = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_bucket);
	return log;
}

void op_jit_log_free(OpJitLog *log)
{
	g_hash_table_unref(log->buckets);
	g_free(log);
}

static guint weigh(const OpJitFunction *function)
{
	return 1 + strlen(function->name) / ORDINARY_NAME;
}

static void forget_oldest(OpJitLog *log, Bucket *bucket, guint count)
{
	if (count == 0)
		return;
	bucket->forgotten = ((OpJitFunction *)bucket->functions->pdata[count - 1])->latest;
	for (guint i = 0; i < count; i++)
		log->references -= weigh(bucket->functions->pdata[i]);
	g_ptr_array_remove_range(bucket->functions, 0, count);
}

static gboolean halve_bucket(void *number G_GNUC_UNUSED, void *value, void *log)
{
	Bucket *bucket = value;

	forget_oldest(log, bucket, (bucket->functions->len + 1) / 2);
	return bucket->functions->len == 0;
}

static void add_function(OpJitLog *log, guint64 start, guint64 size, OpBytes name, guint64 earliest,
                         guint64 latest)
{
	gsize length = MIN(op_bytes_left(&name), OP_JIT_MAX_NAME);

	if (size == 0 || size > MAX_FUNCTION_SIZE || start + size < start || length == 0)
		return;
	log->debt -= MIN(log->debt, BUCKETS_EARNED);
	if (log->debt + (size >> BUCKET_SHIFT) > MAX_BUCKET_DEBT)
		return;
	log->debt += size >> BUCKET_SHIFT;
	if (log->references > OP_JIT_MAX_FUNCTIONS)
		g_hash_table_foreach_remove(log->buckets, halve_bucket, log);
	OpJitFunction *function = g_rc_box_alloc0(sizeof(OpJitFunction) + length + 1);

	*function = (OpJitFunction){ start, start + size, earliest, latest, ++log->serial };
	memcpy(function->name, name.at, length);
	for (guint64 number = start >> BUCKET_SHIFT; number <= (start + size - 1) >> BUCKET_SHIFT;
	     number++) {
		Bucket *bucket = g_hash_table_lookup(log->buckets, &number);

		if (!bucket) {
			bucket = g_new(Bucket, 1);
			*bucket = (Bucket){ number, 0,
				            g_ptr_array_new_with_free_func(g_rc_box_release) };
			g_hash_table_add(log->buckets, bucket);
		}
		g_ptr_array_add(bucket->functions, g_rc_box_acquire(function));
		log->references += weigh(function);
		if (bucket->functions->len > MAX_HISTORY)
			forget_oldest(log, bucket, MAX_HISTORY / 2);
	}
	g_rc_box_release(function);
}

const OpJitFunction *op_jit_log_find(const OpJitLog *log, guint64 address, guint64 first,
                                     guint64 last)
{
	guint64 number = address >> BUCKET_SHIFT;
	const Bucket *bucket = g_hash_table_lookup(log->buckets, &number);
	const OpJitFunction *found = NULL, *late = NULL;
	gboolean late_ones_agree = TRUE;

	for (guint i = bucket && first >= bucket->forgotten ? bucket->functions->len : 0;
	     i-- > 0;) {
		const OpJitFunction *function = bucket->functions->pdata[i];

		if (address < function->start || address >= function->end)
			continue;
		if (function->earliest > last) {
			late_ones_agree &= !late || strcmp(late->name, function->name) == 0;
			late = function;
			continue;
		}
		if (found && strcmp(found->name, function->name) != 0)
			return NULL;
		found = found ? found : function;
		if (function->latest <= first)
			break;
	}
	/* Some runtimes write their map long after the code has run, or only as they exit. */
	if (!found && late && late_ones_agree && late->earliest != late->latest)
		return late;
	return found;
}

/* "START SIZE NAME", in hex */
static void read_map_line(OpJitLog *log, char *line, guint64 earliest, guint64 latest)
{
	char *size_at, *name;
	guint64 start = g_ascii_strtoull(line, &size_at, 16),
		size = g_ascii_strtoull(size_at, &name, 16);

	if (size_at == line || name == size_at || !g_ascii_isspace(*name))
		return;
	g_strstrip(name);
	add_function(log, start, size, op_bytes(name, strlen(name), FALSE), earliest, latest);
}

guint64 op_jit_log_read_map(OpJitLog *log, OpBytes bytes, guint64 earliest, guint64 latest)
{
	const guint8 *start = bytes.at;

	/* CR LF makes a second, empty line, so it does no harm if a read ends between the two. */
	for (const guint8 *end = start; end < bytes.end; end++) {
		if (*end != '\n' && *end != '\r')
			continue;
		g_autofree char *line = g_strndup((const char *)bytes.at, end - bytes.at);

		read_map_line(log, op_lines_skip_mark(line), earliest, latest);
		bytes.at = end + 1;
	}
	return (op_bytes_left(&bytes) > MAX_LINE ? bytes.end : bytes.at) - start;
}

static guint64 read_dump_header(OpJitLog *log, OpBytes bytes)
{
	guint32 magic = op_bytes_uint(&bytes, 4);

	op_bytes_take(&bytes, 4);
	guint32 size = op_bytes_uint(&bytes, 4);

	op_bytes_take(&bytes, 20);
	guint64 flags = op_bytes_uint(&bytes, 8);

	if (bytes.overrun)
		return 0;
	log->dump = flags & DUMP_ARCH_TIMESTAMP ? DUMP_UNTIMED : DUMP_TIMED;
	if (magic != DUMP_MAGIC || size < DUMP_HEADER_SIZE)
		log->dump = DUMP_BROKEN;
	return size;
}

/* Returns FALSE if the bytes end before the fields that matter. */
static gboolean read_dump_record(OpJitLog *log, guint type, OpBytes body, guint64 earliest,
                                 guint64 latest)
{
	if (type != CODE_LOAD && type != CODE_MOVE)
		return TRUE;
	op_bytes_take(&body, 16);
	guint64 old_start = type == CODE_MOVE ? op_bytes_uint(&body, 8) : 0;
	guint64 start = op_bytes_uint(&body, 8), size = op_bytes_uint(&body, 8);

	op_bytes_take(&body, 8);
	const char *name = type == CODE_LOAD ? op_bytes_string(&body) : "";
	const OpJitFunction *moved =
		type == CODE_MOVE ? op_jit_log_find(log, old_start, earliest, earliest) : NULL;
	g_autofree char *kept = g_strndup(moved ? moved->name : name, OP_JIT_MAX_NAME);

	if (!body.overrun)
		add_function(log, start, size, op_bytes(kept, strlen(kept), FALSE), earliest,
		             latest);
	return !body.overrun;
}

guint64 op_jit_log_read_dump(OpJitLog *log, OpBytes bytes, guint64 earliest, guint64 latest)
{
	guint64 done = log->dump == DUMP_UNREAD ? read_dump_header(log, bytes) : 0;

	while (log->dump == DUMP_TIMED || log->dump == DUMP_UNTIMED) {
		OpBytes record = bytes;

		op_bytes_take(&record, done);
		guint type = op_bytes_uint(&record, 4), size = op_bytes_uint(&record, 4);
		guint64 time = op_bytes_uint(&record, 8);

		if (record.overrun)
			break;
		if (size < RECORD_HEADER_SIZE) {
			log->dump = DUMP_BROKEN;
			break;
		}
		gsize present = MIN(size - RECORD_HEADER_SIZE, op_bytes_left(&record));

		if (log->dump == DUMP_TIMED)
			earliest = latest = time;
		if (!read_dump_record(log, type, op_bytes_slice(&record, present), earliest,
		                      latest) &&
		    present < MIN(size - RECORD_HEADER_SIZE, MAX_LINE))
			break;
		done += size;
	}
	return log->dump == DUMP_BROKEN ? op_bytes_left(&bytes) : done;
}
