#include "libop/samples/reader.h"

#include <errno.h>
#include <sys/stat.h>
#include <zstd.h>

#include "libop/base/error.h"
#include "libop/samples/decode.h"
#include "libop/samples/files.h"
#include "libop/samples/scan.h"

struct OpReader {
	char *path;
	int directory;
	GPtrArray *names; /* those before `next_name` have been opened */
	guint next_name;
	guint64 total_bytes;
	guint64 finished_bytes;
	guint64 from, to;
	gboolean skips_samples;
	OpScan scan;
	gboolean found_block;
	guint32 claimed_version;
	OpDamage damage;
	GByteArray *stored;
	GByteArray *sections[OP_SECTIONS];
	OpBlockDecoder *decoder;
	OpBlock block;
};

/* Adds the files that come after all the known ones. */
static gboolean list_files(OpReader *reader)
{
	g_autoptr(GPtrArray) names = op_files_list(reader->directory, OP_FILE_SUFFIX);
	GPtrArray *known = reader->names;

	for (guint i = 0; names && i < names->len; i++) {
		struct stat status;

		if (known->len && strverscmp(names->pdata[i], known->pdata[known->len - 1]) <= 0)
			continue;
		if (fstatat(reader->directory, names->pdata[i], &status, 0) == 0)
			reader->total_bytes += status.st_size;
		g_ptr_array_add(known, g_steal_pointer(&names->pdata[i]));
	}
	return names != NULL;
}

OpReader *op_reader_open(int directory, const char *path, GError **error)
{
	g_autoptr(OpReader) reader = g_new0(OpReader, 1);

	reader->path = g_strdup(path);
	reader->names = g_ptr_array_new_with_free_func(g_free);
	reader->to = G_MAXUINT64;
	reader->scan.fd = -1;
	reader->stored = g_byte_array_new();
	for (guint i = 0; i < OP_SECTIONS; i++)
		reader->sections[i] = g_byte_array_new();
	reader->decoder = op_block_decoder_new();
	reader->directory = directory;
	if (reader->directory < 0 || !list_files(reader)) {
		op_fail_errno(error, "cannot read the samples in %s", path);
		return NULL;
	}
	return g_steal_pointer(&reader);
}

void op_reader_free(OpReader *reader)
{
	if (!reader)
		return;
	op_fd_close(&reader->directory);
	op_fd_close(&reader->scan.fd);
	g_free(reader->path);
	g_ptr_array_unref(reader->names);
	g_byte_array_unref(reader->stored);
	for (guint i = 0; i < OP_SECTIONS; i++)
		g_byte_array_unref(reader->sections[i]);
	op_block_decoder_free(reader->decoder);
	g_free(reader);
}

static void widen(guint64 *start, guint64 *end, guint64 run_start, guint64 last_time)
{
	*start = MIN(*start, run_start);
	*end = MAX(*end, last_time);
}

gboolean op_reader_span(OpReader *reader, guint64 *start, guint64 *end)
{
	OpDamage ignored = { 0 };

	*start = G_MAXUINT64;
	*end = 0;
	list_files(reader);
	for (guint i = 0; i < reader->names->len; i++) {
		g_auto(OpFd) fd = op_files_open_regular(reader->directory, reader->names->pdata[i]);
		OpScan scan = { .fd = fd, .damage = &ignored };
		OpBlockTrailer summary;

		if (op_scan_summary(&scan, &summary)) {
			widen(start, end, summary.run_start, summary.last_time);
			continue;
		}
		while (op_scan_next(&scan, NULL) == OP_READ_BLOCK)
			widen(start, end, scan.header.run_start, scan.header.last_time);
	}
	gboolean found = *start != G_MAXUINT64;
	*start = MIN(*start, *end);
	return found;
}

void op_reader_limit(OpReader *reader, guint64 from, guint64 to)
{
	reader->from = from;
	reader->to = to;
}

void op_reader_skip_samples(OpReader *reader)
{
	reader->skips_samples = TRUE;
}

static void free_decompressor(void *context)
{
	ZSTD_freeDCtx(context);
}

/* A thread's readers share one. Making it asks for the CPU's features, which traps in a guest. */
static ZSTD_DCtx *decompressor(void)
{
	static GPrivate context = G_PRIVATE_INIT(free_decompressor);

	if (!g_private_get(&context))
		g_private_set(&context, ZSTD_createDCtx());
	return g_private_get(&context);
}

/* Gives a cursor that has overrun if the section is damaged. */
static gboolean load_section(OpReader *reader, guint section, OpBytes *bytes, GError **error)
{
	const OpSectionHeader *header = &reader->scan.header.sections[section];
	GByteArray *stored = reader->stored;
	GByteArray *plain = reader->sections[section];

	*bytes = op_bytes(NULL, 0, FALSE);
	bytes->overrun = TRUE;
	if (!op_scan_read(&reader->scan, section, stored, error))
		return FALSE;
	if (op_format_checksum(stored->data, stored->len) != header->checksum)
		return TRUE;
	g_byte_array_set_size(plain, header->size);
	if (ZSTD_decompressDCtx(decompressor(), plain->data, plain->len, stored->data,
	                        stored->len) == plain->len)
		*bytes = op_bytes(plain->data, plain->len, FALSE);
	return TRUE;
}

/* Returns OP_READ_END if the block has nothing to give. */
static OpReadResult load_block(OpReader *reader, GError **error)
{
	const OpBlockHeader *header = &reader->scan.header;
	gboolean wanted = !reader->skips_samples && header->last_time >= reader->from &&
	                  header->first_time < reader->to;
	OpBytes bytes;

	if (!wanted && header->name_count == 0)
		return OP_READ_END;
	if (!load_section(reader, OP_SECTION_CATALOG, &bytes, error))
		return OP_READ_FAILED;
	if (!op_decode_catalog(reader->decoder, bytes, &reader->block)) {
		op_scan_reject(&reader->scan);
		return OP_READ_END;
	}
	reader->block.run.start_time = header->run_start;
	if (!wanted)
		return OP_READ_BLOCK;

	OpBlock whole = reader->block;
	if (!load_section(reader, OP_SECTION_SAMPLES, &bytes, error))
		return OP_READ_FAILED;
	if (op_decode_samples(reader->decoder, bytes, header, &whole)) {
		reader->block = whole;
		reader->scan.in_damage = FALSE;
	} else {
		op_scan_reject(&reader->scan); /* its names still serve other blocks */
	}
	return OP_READ_BLOCK;
}

static OpReadResult next_in_file(OpReader *reader, GError **error)
{
	OpReadResult result = OP_READ_END;

	while (reader->scan.fd >= 0 &&
	       (result = op_scan_next(&reader->scan, error)) == OP_READ_BLOCK) {
		reader->found_block = TRUE;
		result = load_block(reader, error);
		if (result != OP_READ_END)
			break;
	}
	reader->claimed_version = MAX(reader->claimed_version, reader->scan.claimed_version);
	return result;
}

static gboolean can_pass_over(OpReader *reader)
{
	OpBlockTrailer summary;

	if (op_files_is_held(reader->scan.fd) || !op_scan_summary(&reader->scan, &summary) ||
	    summary.samples == 0)
		return FALSE;
	return summary.last_time < reader->from ||
	       (summary.first_time >= reader->to && summary.generated_names == 0);
}

static gboolean open_next_file(OpReader *reader, GError **error)
{
	const char *name = reader->names->pdata[reader->next_name++];

	reader->finished_bytes += reader->scan.size;
	op_fd_close(&reader->scan.fd);
	reader->scan = (OpScan){ op_files_open_regular(reader->directory, name), &reader->damage };
	if (reader->scan.fd >= 0 && can_pass_over(reader)) {
		reader->scan.position = reader->scan.size;
		reader->found_block = TRUE;
	}
	/* A file may be pruned or reset under us. */
	if (reader->scan.fd >= 0 || errno == ENOENT)
		return TRUE;
	return errno == EINVAL ? op_fail(error, "is not a regular file")
	                       : op_fail_errno(error, "cannot be read");
}

static OpReadResult next_in_session(OpReader *reader, GError **error)
{
	gboolean listed = FALSE;

	for (;;) {
		OpReadResult result = next_in_file(reader, error);

		if (result != OP_READ_END)
			return result;
		if (reader->next_name < reader->names->len) {
			if (!open_next_file(reader, error))
				return OP_READ_FAILED;
		} else if (listed) {
			return OP_READ_END;
		} else {
			/* A file may grow until the next one appears, so it is read again after
			 * this. */
			list_files(reader);
			listed = TRUE;
		}
	}
}

OpReadResult op_reader_next(OpReader *reader, const OpBlock **block, GError **error)
{
	OpReadResult result = next_in_session(reader, error);

	*block = result == OP_READ_BLOCK ? &reader->block : NULL;
	if (result == OP_READ_FAILED)
		g_prefix_error(error, "%s/%s ", reader->path,
		               (char *)reader->names->pdata[reader->next_name - 1]);
	if (result != OP_READ_END || reader->found_block || reader->damage.parts == 0)
		return result;
	if (reader->claimed_version > OP_FORMAT_VERSION)
		op_fail(error,
		        "the files in %s are damaged, or in sample format version %u, which is "
		        "newer than " PACKAGE_STRING " reads",
		        reader->path, reader->claimed_version);
	else
		op_fail(error, "the files in %s are damaged throughout, or are not sample files",
		        reader->path);
	return OP_READ_FAILED;
}

const OpDamage *op_reader_damage(const OpReader *reader)
{
	return &reader->damage;
}

double op_reader_progress(const OpReader *reader)
{
	guint64 done = reader->finished_bytes + reader->scan.position;

	return done < reader->total_bytes ? (double)done / reader->total_bytes : 1;
}
