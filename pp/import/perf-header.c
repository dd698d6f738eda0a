#include "pp/import/perf-header.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include "libop/base/error.h"
#include "libop/base/machine.h"

#define PIPE_HEADER_SIZE 16
#define FILE_HEADER_SIZE 104
#define SECTION_SIZE 16
#define MAX_SECTION_BYTES (64 << 20)
#define MAX_IDS (1 << 20)
#define BUILD_ID_ROOM 20
#define MISC_BUILD_ID_SIZE (1 << 15)

enum {
	RECORD_ATTR = 64,
	RECORD_BUILD_ID = 67,
	RECORD_FEATURE = 80,
};

enum {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOSTNAME = 3,
	FEATURE_OSRELEASE = 4,
	FEATURE_ARCH = 6,
	FEATURE_CPUDESC = 8,
	FEATURE_CMDLINE = 11,
	FEATURE_EVENT_DESC = 12,
	FEATURE_SAMPLE_TIME = 21,
	FEATURE_DIR_FORMAT = 24,
	FEATURE_CLOCK_DATA = 29,
};

gboolean op_perf_has_magic(const OpInput *input)
{
	return input->head_size >= PIPE_HEADER_SIZE &&
	       (memcmp(input->head, "PERFILE2", 8) == 0 || memcmp(input->head, "2ELIFREP", 8) == 0);
}

/* A big-endian compiler fills a word of bit-fields from the top. */
static gboolean flag(const OpBytes *bytes, guint64 flags, guint position)
{
	return flags >> (bytes->big_endian ? 63 - position : position) & 1;
}

/* An older, shorter attr reads as zeros past its end. */
static void parse_attr(OpBytes bytes, struct perf_event_attr *attr)
{
	attr->type = op_bytes_uint(&bytes, 4);
	attr->size = op_bytes_uint(&bytes, 4);
	attr->config = op_bytes_uint(&bytes, 8);
	attr->sample_period = op_bytes_uint(&bytes, 8);
	attr->sample_type = op_bytes_uint(&bytes, 8);
	attr->read_format = op_bytes_uint(&bytes, 8);
	guint64 flags = op_bytes_uint(&bytes, 8);
	attr->exclude_user = flag(&bytes, flags, 4);
	attr->exclude_kernel = flag(&bytes, flags, 5);
	attr->freq = flag(&bytes, flags, 10);
	attr->sample_id_all = flag(&bytes, flags, 18);
	attr->build_id = flag(&bytes, flags, 34);
	op_bytes_take(&bytes, offsetof(struct perf_event_attr, branch_sample_type) -
	                              offsetof(struct perf_event_attr, wakeup_events));
	attr->branch_sample_type = op_bytes_uint(&bytes, 8);
	attr->sample_regs_user = op_bytes_uint(&bytes, 8);
}

static gboolean add_event(OpPerfHeader *header, OpBytes attr, OpBytes ids, GError **error)
{
	if (op_bytes_left(&attr) < PERF_ATTR_SIZE_VER0)
		return op_fail(error, "the description of an event is damaged");
	if (header->event_count == OP_PERF_MAX_ATTRS ||
	    header->ids.count + op_bytes_left(&ids) / 8 > MAX_IDS)
		return op_fail(error, "it is past the limit of %u events or %u event ids",
		               OP_PERF_MAX_ATTRS, MAX_IDS);
	parse_attr(attr, &header->events[header->event_count++].attr);
	while (op_bytes_left(&ids) >= 8)
		*op_table_claim(&header->ids, op_bytes_uint(&ids, 8), 0) = header->event_count;
	return TRUE;
}

static void add_build_id(OpPerfHeader *header, guint misc, OpBytes body)
{
	guint mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
	const guint8 *fields = op_bytes_take(&body, 4 + BUILD_ID_ROOM + 4);
	const char *path = op_bytes_string(&body);

	if (body.overrun || mode == PERF_RECORD_MISC_GUEST_KERNEL ||
	    mode == PERF_RECORD_MISC_GUEST_USER)
		return;
	const guint8 *id = fields + 4;
	guint size =
		misc & MISC_BUILD_ID_SIZE ? MIN(id[BUILD_ID_ROOM], BUILD_ID_ROOM) : BUILD_ID_ROOM;
	/* Older versions of perf pad a shorter id with zeros. */
	while (!(misc & MISC_BUILD_ID_SIZE) && size > 8 && memcmp(id + size - 4, "\0\0\0", 4) == 0)
		size -= 4;
	OpIdentity identity = { OP_IDENTITY_BUILD_ID, size };
	memcpy(identity.bytes, id, size);
	g_hash_table_insert(header->build_ids, g_strdup(path),
	                    g_memdup2(&identity, sizeof(identity)));
}

static void add_build_ids(OpPerfHeader *header, OpBytes bytes)
{
	while (op_bytes_left(&bytes)) {
		op_bytes_take(&bytes, 4);
		guint misc = op_bytes_uint(&bytes, 2);
		guint64 size = op_bytes_uint(&bytes, 2);

		add_build_id(header, misc,
		             op_bytes_slice(&bytes, size - sizeof(struct perf_event_header)));
	}
}

static const char *take_string(OpBytes *bytes)
{
	OpBytes padded = op_bytes_slice(bytes, op_bytes_uint(bytes, 4));

	return op_bytes_string(&padded);
}

static void set_text(char **field, const char *text)
{
	g_free(*field);
	*field = *text ? g_strdup(text) : NULL;
}

static void set_command(OpPerfHeader *header, OpBytes bytes)
{
	g_autoptr(GString) command = g_string_new(NULL);

	for (guint32 words = op_bytes_uint(&bytes, 4); words > 0 && !bytes.overrun; words--)
		g_string_append_printf(command, "%s%s", command->len ? " " : "",
		                       take_string(&bytes));
	set_text(&header->command, command->str);
}

static void name_events(OpPerfHeader *header, OpBytes bytes)
{
	guint32 count = op_bytes_uint(&bytes, 4);
	guint32 attr_size = op_bytes_uint(&bytes, 4);

	for (guint i = 0; count == header->event_count && i < count; i++) {
		op_bytes_take(&bytes, attr_size);
		guint64 ids = op_bytes_uint(&bytes, 4);
		set_text(&header->events[i].name, take_string(&bytes));
		op_bytes_take(&bytes, 8 * ids);
	}
}

static gboolean apply_feature(OpPerfHeader *header, guint64 feature, OpBytes bytes, GError **error)
{
	char **texts[] = { [FEATURE_HOSTNAME] = &header->host,
		           [FEATURE_OSRELEASE] = &header->release,
		           [FEATURE_ARCH] = &header->machine,
		           [FEATURE_CPUDESC] = &header->cpu_name };

	switch (feature) {
	case FEATURE_BUILD_ID:
		add_build_ids(header, bytes);
		break;
	case FEATURE_CMDLINE:
		set_command(header, bytes);
		break;
	case FEATURE_EVENT_DESC:
		name_events(header, bytes);
		break;
	case FEATURE_SAMPLE_TIME:
		op_bytes_take(&bytes, 8);
		header->last_sample = op_bytes_uint(&bytes, 8);
		break;
	case FEATURE_CLOCK_DATA:
		op_bytes_take(&bytes, 8);
		header->clock_offset = op_bytes_uint(&bytes, 8);
		header->clock_offset -= op_bytes_uint(&bytes, 8);
		break;
	case FEATURE_DIR_FORMAT:
		return op_fail(error, "it is one file of a directory. Record without --threads.");
	default:
		if (feature < G_N_ELEMENTS(texts) && texts[feature])
			set_text(texts[feature], take_string(&bytes));
	}
	return TRUE;
}

gboolean op_perf_header_apply(OpPerfHeader *header, guint type, guint misc, OpBytes body,
                              GError **error)
{
	OpBytes fields = body;
	guint64 feature;

	switch (type) {
	case RECORD_ATTR:
		op_bytes_take(&fields, 4);
		fields = op_bytes_slice(&body, op_bytes_uint(&fields, 4));
		return add_event(header, fields, body, error);
	case RECORD_FEATURE:
		feature = op_bytes_uint(&body, 8);
		return apply_feature(header, feature, body, error);
	case RECORD_BUILD_ID:
		add_build_id(header, misc, body);
		return TRUE;
	default:
		return TRUE;
	}
}

typedef struct {
	int fd;
	guint64 size;
	guint64 budget; /* of bytes: sections that overlap must not multiply the work */
} File;

static void *read_at(File *file, guint64 offset, guint64 size, GError **error)
{
	if (offset > file->size || size > file->size - offset || size > file->budget) {
		op_fail(error, "it is cut short or damaged: a section lies beyond its end");
		return NULL;
	}
	if (size > MAX_SECTION_BYTES) {
		op_fail(error, "a section is past the limit of %u MiB", MAX_SECTION_BYTES >> 20);
		return NULL;
	}
	g_autofree void *data = g_malloc0(size + 1);
	file->budget -= size;
	if (pread(file->fd, data, size, offset) < 0) {
		op_fail_errno(error, "cannot read it");
		return NULL;
	}
	return g_steal_pointer(&data);
}

/* Takes an offset and a size from `place`. Returns what `contents` points into, or NULL. */
static void *read_section(File *file, OpBytes *place, OpBytes *contents, GError **error)
{
	guint64 offset = op_bytes_uint(place, 8);
	guint64 size = op_bytes_uint(place, 8);
	void *data = read_at(file, offset, size, error);

	*contents = op_bytes(data, size, place->big_endian);
	return data;
}

static gboolean read_events(OpPerfHeader *header, File *file, OpBytes *fields, GError **error)
{
	guint64 entry_size = op_bytes_uint(fields, 8);
	OpBytes entries, ids;
	g_autofree void *entry_data = read_section(file, fields, &entries, error);

	while (entry_data && op_bytes_left(&entries)) {
		OpBytes attr = op_bytes_slice(&entries, entry_size - SECTION_SIZE);
		g_autofree void *id_data = read_section(file, &entries, &ids, error);

		if (!id_data || !add_event(header, attr, ids, error))
			return FALSE;
	}
	return entry_data != NULL;
}

static gboolean read_features(OpPerfHeader *header, File *file, guint64 present, GError **error)
{
	/* The bits lie in longs, which a 32-bit big-endian machine stores the other way round. */
	guint32 known =
		header->big_endian && !(present >> FEATURE_ARCH & 1) ? present >> 32 : present;
	gsize size = __builtin_popcount(known) * (gsize)SECTION_SIZE;
	g_autofree void *data = read_at(file, header->data_offset + header->data_size, size, error);
	OpBytes places = op_bytes(data, size, header->big_endian);

	for (; data && known; known &= known - 1) {
		OpBytes contents;
		g_autofree void *section = read_section(file, &places, &contents, error);

		if (!section || !apply_feature(header, __builtin_ctz(known), contents, error))
			return FALSE;
	}
	return data != NULL;
}

static gboolean read_file_header(OpPerfHeader *header, File *file, GError **error)
{
	g_autofree void *data = read_at(file, 0, FILE_HEADER_SIZE, error);
	OpBytes fields = op_bytes(data, FILE_HEADER_SIZE, header->big_endian);

	op_bytes_take(&fields, PIPE_HEADER_SIZE);
	if (!data || !read_events(header, file, &fields, error))
		return FALSE;
	header->data_offset = op_bytes_uint(&fields, 8);
	header->data_size = op_bytes_uint(&fields, 8);
	op_bytes_take(&fields, SECTION_SIZE);
	if (header->data_size == 0)
		return op_fail(error, "it has no data: perf record is still running or was killed");
	return read_features(header, file, op_bytes_uint(&fields, 8), error);
}

OpPerfHeader *op_perf_header_read(const OpInput *input, GError **error)
{
	g_autoptr(OpPerfHeader) header = g_new0(OpPerfHeader, 1);
	struct stat status = { 0 };

	header->build_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	header->big_endian = input->head[0] == '2';
	OpBytes size = op_bytes(input->head + 8, 8, header->big_endian);
	header->is_pipe = op_bytes_uint(&size, 8) == PIPE_HEADER_SIZE;
	header->data_offset = PIPE_HEADER_SIZE;
	header->data_size = G_MAXUINT64;
	fstat(input->fd, &status);
	header->written =
		S_ISREG(status.st_mode) ? op_nanoseconds(status.st_mtim) : op_clock(CLOCK_REALTIME);
	if (!header->is_pipe && !S_ISREG(status.st_mode)) {
		op_fail(error,
		        "only what `perf record -o -` writes can be read from a pipe. Save this "
		        "as a file first.");
		return NULL;
	}
	File file = { input->fd, status.st_size, status.st_size };
	return header->is_pipe || read_file_header(header, &file, error) ? g_steal_pointer(&header)
	                                                                 : NULL;
}

void op_perf_header_free(OpPerfHeader *header)
{
	for (guint i = 0; i < header->event_count; i++)
		g_free(header->events[i].name);
	op_table_clear(&header->ids);
	g_hash_table_unref(header->build_ids);
	g_free(header->host);
	g_free(header->release);
	g_free(header->machine);
	g_free(header->cpu_name);
	g_free(header->command);
	g_free(header);
}

/* perf sees to it that the id has the same place in the records of all events. */
int op_perf_header_find_event(const OpPerfHeader *header, guint type, OpBytes body)
{
	const struct perf_event_attr *first = &header->events[0].attr;
	gboolean is_sample = type == PERF_RECORD_SAMPLE;
	guint64 in_the_way =
		is_sample ? PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR
			  : PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;

	if (header->event_count <= 1)
		return (int)header->event_count - 1;
	gsize skipped = first->sample_type & PERF_SAMPLE_IDENTIFIER
	                        ? 0
	                        : 8 * __builtin_popcountll(first->sample_type & in_the_way);
	op_bytes_take(&body, is_sample ? skipped : op_bytes_left(&body) - skipped - 8);
	int index = (int)op_table_find(&header->ids, op_bytes_uint(&body, 8), 0) - 1;
	/* The records that perf makes up have no id. */
	return is_sample ? index : MAX(index, 0);
}

gboolean op_perf_header_is_local(const OpPerfHeader *header, gboolean kernel)
{
	struct utsname system;

	return uname(&system) == 0 && g_strcmp0(header->host, system.nodename) == 0 &&
	       (!kernel || g_strcmp0(header->release, system.release) == 0);
}
