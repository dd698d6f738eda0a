#include "libop/samples/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "libop/base/error.h"
#include "libop/samples/columns.h"
#include "libop/samples/encode.h"
#include "libop/samples/files.h"

/* A block is full well before the limits of the format, so that a writer stays near 4 MB. */
#define FULL_SAMPLES 50000
#define FULL_NODES 90000
#define FULL_STEPS 44000
#define FULL_LIST_BYTES (256 << 10)
#define REMEMBERED_NAMES 40000

/* Images, threads or names, as they are stored. */
typedef struct {
	GString *bytes;
	guint32 count;
} List;

typedef struct {
	guint64 hash; /* tells images apart from block to block */
	gboolean is_generated;
} ImageMark;

struct OpWriter {
	int fd;
	guint64 file_size;
	OpBlockTrailer summary;  /* of what the file holds */
	guint64 generated_names; /* in the block */
	GString *run;
	guint64 run_start;
	guint event_count;
	guint64 latest_time; /* stands for the time of a block that has no samples */
	guint32 epoch;
	List images, threads, names;
	GHashTable *image_numbers;  /* stored form to number plus 1 */
	GHashTable *thread_numbers; /* likewise */
	GArray *image_marks;
	OpTable names_in_file; /* by hash */
	OpTally tally;
	OpSampleColumns columns;
	GString *scratch;
	ZSTD_CCtx *compressor;
};

static void free_string(void *string)
{
	g_string_free(string, TRUE);
}

static GHashTable *new_numbers(void)
{
	return g_hash_table_new_full((GHashFunc)g_string_hash, (GEqualFunc)g_string_equal,
	                             free_string, NULL);
}

OpWriter *op_writer_new(const OpRunInfo *run)
{
	OpWriter *writer = g_new0(OpWriter, 1);

	writer->fd = -1;
	writer->epoch = 1;
	writer->run = g_string_new(NULL);
	op_put_run(writer->run, run);
	op_writer_begin_run(writer, run->start_time);
	writer->event_count = run->event_count;
	writer->images.bytes = g_string_new(NULL);
	writer->threads.bytes = g_string_new(NULL);
	writer->names.bytes = g_string_new(NULL);
	writer->scratch = g_string_new(NULL);
	writer->image_numbers = new_numbers();
	writer->thread_numbers = new_numbers();
	writer->image_marks = g_array_new(FALSE, FALSE, sizeof(ImageMark));
	op_sample_columns_init(&writer->columns);
	writer->compressor = ZSTD_createCCtx();
	return writer;
}

void op_writer_free(OpWriter *writer)
{
	if (!writer)
		return;
	op_fd_close(&writer->fd);
	free_string(writer->run);
	free_string(writer->images.bytes);
	free_string(writer->threads.bytes);
	free_string(writer->names.bytes);
	free_string(writer->scratch);
	g_hash_table_unref(writer->image_numbers);
	g_hash_table_unref(writer->thread_numbers);
	g_array_unref(writer->image_marks);
	op_table_clear(&writer->names_in_file);
	op_sample_columns_clear(&writer->columns);
	ZSTD_freeCCtx(writer->compressor);
	g_free(writer);
}

gboolean op_writer_set_directory(OpWriter *writer, int directory, GError **error)
{
	g_autofree char *name = op_files_next_name(directory);
	g_auto(OpFd) fd =
		name ? openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
	struct stat owner;

	if (fd < 0 || fstat(directory, &owner) < 0 || !op_files_hold(fd) ||
	    (geteuid() == 0 && owner.st_uid != 0 && fchown(fd, owner.st_uid, owner.st_gid) < 0))
		return op_fail_errno(error, "cannot create a sample file");
	op_fd_close(&writer->fd);
	writer->fd = g_steal_fd(&fd);
	writer->file_size = 0;
	writer->summary =
		(OpBlockTrailer){ .run_start = writer->run_start, .first_time = G_MAXUINT64 };
	op_table_empty(&writer->names_in_file);
	return TRUE;
}

void op_writer_begin_run(OpWriter *writer, guint64 start_time)
{
	writer->latest_time = writer->run_start = start_time;
}

guint32 op_writer_epoch(const OpWriter *writer)
{
	return writer->epoch;
}

static guint32 intern(List *list, GHashTable *numbers, const GString *entry)
{
	guint32 found = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, entry));

	if (found)
		return found - 1;
	g_string_append_len(list->bytes, entry->str, entry->len);
	g_hash_table_insert(numbers, g_string_new_len(entry->str, entry->len),
	                    GUINT_TO_POINTER(list->count + 1));
	return list->count++;
}

guint32 op_writer_image(OpWriter *writer, const OpImageInfo *image)
{
	GString *entry = g_string_truncate(writer->scratch, 0);

	op_put_image(entry, image);
	guint32 number = intern(&writer->images, writer->image_numbers, entry);
	if (number == writer->image_marks->len) {
		ImageMark mark = { op_format_checksum(entry->str, entry->len),
			           image->kind == OP_IMAGE_ANON };

		g_array_append_val(writer->image_marks, mark);
	}
	return number;
}

guint32 op_writer_thread(OpWriter *writer, const OpThread *thread)
{
	op_put_thread(g_string_truncate(writer->scratch, 0), thread);
	return intern(&writer->threads, writer->thread_numbers, writer->scratch);
}

void op_writer_add(OpWriter *writer, const OpSample *sample, const OpFrame *frames, guint count)
{
	op_sample_columns_add(&writer->columns, sample, frames, count);
}

void op_writer_name(OpWriter *writer, guint32 image, const OpName *name)
{
	GString *entry = g_string_truncate(writer->scratch, 0);
	const ImageMark *mark = &g_array_index(writer->image_marks, ImageMark, image);

	op_put_number(entry, name->offset);
	op_put_number(entry, name->size);
	op_put_string(entry, name->name);
	if (writer->names_in_file.count >= REMEMBERED_NAMES)
		op_table_empty(&writer->names_in_file);
	guint32 *stored =
		op_table_claim(&writer->names_in_file,
	                       op_format_checksum(entry->str, entry->len) ^ mark->hash, mark->hash);
	if (*stored)
		return;
	*stored = TRUE;
	op_put_number(writer->names.bytes, image);
	g_string_append_len(writer->names.bytes, entry->str, entry->len);
	writer->names.count++;
	writer->generated_names += mark->is_generated;
}

OpTally *op_writer_tally(OpWriter *writer)
{
	return &writer->tally;
}

static gsize catalog_size(const OpWriter *writer)
{
	return writer->images.bytes->len + writer->names.bytes->len;
}

gboolean op_writer_is_full(const OpWriter *writer)
{
	const OpSampleColumns *columns = &writer->columns;

	return columns->sample_count >= FULL_SAMPLES || columns->nodes.count >= FULL_NODES ||
	       columns->steps.count >= FULL_STEPS || catalog_size(writer) >= FULL_LIST_BYTES ||
	       writer->threads.bytes->len >= FULL_LIST_BYTES;
}

static void put_list(GString *out, const List *list)
{
	op_put_number(out, list->count);
	g_string_append_len(out, list->bytes->str, list->bytes->len);
}

/* Each part is a zstd frame, to be coded by statistics of its own. */
static gboolean put_section(OpWriter *writer, GString *block, OpSectionHeader *section,
                            GString *const *parts, guint count)
{
	gsize start = block->len;

	for (guint i = 0; i < count; i++) {
		gsize at = block->len;
		gsize room = ZSTD_compressBound(parts[i]->len);

		if (parts[i]->len == 0)
			continue;
		g_string_set_size(block, at + room);
		gsize size = ZSTD_compressCCtx(writer->compressor, block->str + at, room,
		                               parts[i]->str, parts[i]->len, 1);
		if (ZSTD_isError(size))
			return FALSE;
		g_string_truncate(block, at + size);
		section->size += parts[i]->len;
	}
	section->stored_size = block->len - start;
	section->checksum = op_format_checksum(block->str + start, section->stored_size);
	return MAX(section->size, section->stored_size) <= OP_MAX_SECTION_BYTES;
}

static gboolean put_catalog(OpWriter *writer, GString *block, OpSectionHeader *section)
{
	g_autoptr(GString) catalog = g_string_new_len(writer->run->str, writer->run->len);

	put_list(catalog, &writer->images);
	put_list(catalog, &writer->names);
	return MAX(writer->images.count, writer->names.count) <= OP_MAX_BLOCK_ENTRIES &&
	       put_section(writer, block, section, &catalog, 1);
}

static gboolean put_samples(OpWriter *writer, GString *block, OpSectionHeader *section)
{
	const OpSampleColumns *columns = &writer->columns;
	GString *tables = columns->data[OP_COLUMN_TABLES];
	GString *parts[1 + OP_COLUMNS] = { g_string_truncate(writer->scratch, 0) };

	op_put_tally(tables, &writer->tally, writer->event_count);
	op_put_number(tables, columns->sample_count);
	op_put_number(tables, columns->nodes.count);
	put_list(tables, &writer->threads);
	for (guint i = 0; i < OP_COLUMNS; i++) {
		op_put_number(parts[0], columns->data[i]->len);
		parts[1 + i] = columns->data[i];
	}
	return columns->sample_count <= OP_MAX_BLOCK_SAMPLES &&
	       columns->nodes.count <= OP_MAX_BLOCK_NODES &&
	       writer->threads.count <= OP_MAX_BLOCK_ENTRIES &&
	       put_section(writer, block, section, parts, G_N_ELEMENTS(parts));
}

static gboolean build_block(OpWriter *writer, GString *block, OpBlockTrailer *summary)
{
	const OpSampleColumns *columns = &writer->columns;
	OpBlockHeader header = {
		.version = OP_FORMAT_VERSION,
		.name_count = writer->names.count,
		.run_start = writer->run_start,
		.first_time = columns->sample_count ? columns->first_time : writer->latest_time,
		.last_time = columns->sample_count ? columns->last_time : writer->latest_time,
		.samples_before = summary->samples,
		.samples = columns->counted,
	};

	summary->samples += header.samples;
	summary->first_time = MIN(summary->first_time, header.first_time);
	summary->last_time = MAX(summary->last_time, header.last_time);
	summary->generated_names += writer->generated_names;
	OpBlockTrailer trailer = *summary;
	op_format_seal_trailer(&trailer);
	g_string_set_size(block, sizeof(header));
	if (!put_catalog(writer, block, &header.sections[OP_SECTION_CATALOG]) ||
	    !put_samples(writer, block, &header.sections[OP_SECTION_SAMPLES]))
		return FALSE;
	op_format_seal_header(&header);
	memcpy(block->str, &header, sizeof(header));
	g_string_append_len(block, (const char *)&trailer, sizeof(trailer));
	return TRUE;
}

static gboolean append(OpWriter *writer, const GString *block, gboolean sync)
{
	for (gsize done = 0; done < block->len;) {
		ssize_t written = pwrite(writer->fd, block->str + done, block->len - done,
		                         writer->file_size + done);

		if (written < 0 && errno != EINTR)
			return FALSE;
		done += MAX(written, 0);
	}
	return !sync || fdatasync(writer->fd) == 0;
}

static gboolean write_block(OpWriter *writer, gboolean sync, GError **error)
{
	g_autoptr(GString) block = g_string_new(NULL);
	OpBlockTrailer summary = writer->summary;

	if (!build_block(writer, block, &summary))
		return op_fail(error, "cannot write samples: the block is too large");
	if (!append(writer, block, sync)) {
		op_fail_errno(error, "cannot write samples");
		/* If this fails too, the next block overwrites the torn one. */
		G_GNUC_UNUSED int ignored = ftruncate(writer->fd, writer->file_size);
		return FALSE;
	}
	writer->file_size += block->len;
	writer->summary = summary;
	return TRUE;
}

static void empty_list(List *list)
{
	g_string_truncate(list->bytes, 0);
	list->count = 0;
}

static void empty_catalog(OpWriter *writer)
{
	empty_list(&writer->images);
	empty_list(&writer->names);
	writer->generated_names = 0;
	g_hash_table_remove_all(writer->image_numbers);
	g_array_set_size(writer->image_marks, 0);
}

static gboolean holds_anything(const OpWriter *writer)
{
	static const OpTally nothing;

	return writer->columns.sample_count || writer->names.count ||
	       memcmp(&writer->tally, &nothing, sizeof(nothing)) != 0;
}

gboolean op_writer_flush(OpWriter *writer, gboolean sync, GError **error)
{
	gboolean done = TRUE;

	writer->latest_time = MAX(writer->latest_time, writer->columns.last_time);
	if (holds_anything(writer) || writer->file_size == 0)
		done = write_block(writer, sync, error);
	else if (sync && fdatasync(writer->fd) < 0)
		done = op_fail_errno(error, "cannot write samples");

	if (done) {
		writer->tally = (OpTally){ 0 };
		empty_catalog(writer);
	} else {
		writer->tally.lost[OP_LOSS_DISK_FULL] += writer->columns.counted;
		/* A JIT may give names only once, so they wait for room unless they pile up. */
		if (catalog_size(writer) >= FULL_LIST_BYTES / 2) {
			empty_catalog(writer);
			op_table_empty(&writer->names_in_file);
		}
	}
	empty_list(&writer->threads);
	g_hash_table_remove_all(writer->thread_numbers);
	op_sample_columns_empty(&writer->columns);
	writer->epoch = MAX(writer->epoch + 1, 1);
	return done;
}
