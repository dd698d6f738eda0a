#include "pp/import/perf-stream.h"

#include <unistd.h>
#include <zstd.h>

#include "libop/base/error.h"

#define HEADER_SIZE sizeof(struct perf_event_header)
#define CHUNK_SIZE (512 << 10)
/* perf marks how far the records are in order. Without such marks, this much is sorted at once. */
#define MAX_CHUNKS 1024
#define MAX_QUEUED (1 << 21)

enum {
	RECORD_FIRST_OF_TOOL = 64,
	RECORD_TRACING_DATA = 66,
	RECORD_FINISHED_ROUND = 68,
	RECORD_AUXTRACE = 71,
	RECORD_COMPRESSED = 81,
	RECORD_COMPRESSED_ALIGNED = 83,
};

/* Records are queued where they were read, and keep their chunk alive. */
typedef struct {
	guint references;
	guint8 bytes[CHUNK_SIZE];
} Chunk;

typedef struct {
	Chunk *chunk;
	gsize start; /* of the first record that has not been taken */
	gsize end;
	guint64 skip; /* raw data that follows a record */
} Buffer;

typedef struct {
	guint64 time;
	Chunk *chunk;
	guint32 start;
	guint16 size;
	guint16 event;
} Queued;

typedef struct {
	OpPerfHeader *header;
	OpPerfRecordFunc func;
	void *data;
	Buffer plain;
	Buffer inflated; /* one zstd stream runs through all compressed records */
	ZSTD_DCtx *decompressor;
	GArray *queue;
	guint chunk_count;
	Chunk *spare;
	guint64 latest;
	guint64 latest_of_last_round;
	guint64 lost_in_rings;
	guint64 lost_by_events;
} Stream;

static void release(Stream *stream, Chunk *chunk)
{
	if (!chunk || --chunk->references > 0)
		return;
	stream->chunk_count--;
	g_free(stream->spare);
	stream->spare = chunk;
}

/* Returns how many bytes may be added. */
static gsize make_room(Stream *stream, Buffer *buffer)
{
	if (buffer->chunk && buffer->end < CHUNK_SIZE)
		return CHUNK_SIZE - buffer->end;
	Chunk *fresh = g_steal_pointer(&stream->spare) ?: g_new(Chunk, 1);

	fresh->references = 1;
	stream->chunk_count++;
	buffer->end -= buffer->start;
	if (buffer->chunk)
		memcpy(fresh->bytes, buffer->chunk->bytes + buffer->start, buffer->end);
	release(stream, buffer->chunk);
	buffer->chunk = fresh;
	buffer->start = 0;
	return CHUNK_SIZE - buffer->end;
}

static gboolean decode(Stream *stream, const Queued *queued, OpRecord *record)
{
	return op_record_parse(op_bytes(queued->chunk->bytes + queued->start, queued->size,
	                                stream->header->big_endian),
	                       &stream->header->events[queued->event].attr, record);
}

static int compare_times(const void *a, const void *b)
{
	guint64 first = ((const Queued *)a)->time, second = ((const Queued *)b)->time;

	return (first > second) - (first < second);
}

/* Hands on the records up to `time`, and in any case all but `keep`. GLib's sort is stable. */
static gboolean deliver(Stream *stream, guint64 time, guint keep, GError **error)
{
	GArray *queue = stream->queue;
	gboolean done = TRUE;
	guint count = 0;

	g_array_sort(queue, compare_times);
	for (; done && count < queue->len; count++) {
		const Queued *queued = &g_array_index(queue, Queued, count);
		OpRecord record;

		if (queued->time > time && queue->len - count <= keep)
			break;
		decode(stream, queued, &record);
		done = stream->func(stream->data, &record, queued->event, error);
		release(stream, queued->chunk);
	}
	g_array_remove_range(queue, 0, count);
	return done;
}

/* One CPU's ring may lag behind another's by a whole round. */
static gboolean finish_round(Stream *stream, GError **error)
{
	guint64 settled = stream->latest_of_last_round;

	stream->latest_of_last_round = stream->latest;
	return deliver(stream, settled, G_MAXUINT, error);
}

static gboolean take_kernel_record(Stream *stream, Queued queued, guint type, OpBytes body,
                                   GError **error)
{
	int event = op_perf_header_find_event(stream->header, type, body);
	OpRecord record;

	queued.event = event;
	if (event < 0 || !decode(stream, &queued, &record))
		return op_fail(error, "it is damaged: a record of type %u %s", type,
		               event < 0 ? "belongs to no event" : "is too short");
	if (type == PERF_RECORD_LOST_SAMPLES)
		stream->lost_by_events += op_bytes_uint(&body, 8);
	if (record.kind == OP_RECORD_LOST)
		stream->lost_in_rings += record.lost;
	if (record.kind == OP_RECORD_OTHER || record.kind == OP_RECORD_LOST)
		return TRUE;
	if (record.time == 0 || record.time == G_MAXUINT64)
		return stream->func(stream->data, &record, event, error);

	queued.time = record.time;
	queued.chunk->references++;
	g_array_append_val(stream->queue, queued);
	stream->latest = MAX(stream->latest, record.time);
	if (stream->queue->len < MAX_QUEUED && stream->chunk_count < MAX_CHUNKS)
		return TRUE;
	return deliver(stream, 0, stream->queue->len / 2, error);
}

static gboolean take_records(Stream *stream, Buffer *buffer, GError **error);

static gboolean inflate(Stream *stream, OpBytes packed, GError **error)
{
	Buffer *buffer = &stream->inflated;
	ZSTD_inBuffer in = { packed.at, op_bytes_left(&packed) };
	ZSTD_outBuffer out;

	stream->decompressor = stream->decompressor ?: ZSTD_createDCtx();
	do {
		out = (ZSTD_outBuffer){ .size = make_room(stream, buffer) };
		out.dst = buffer->chunk->bytes + buffer->end;
		gsize result = ZSTD_decompressStream(stream->decompressor, &out, &in);
		if (ZSTD_isError(result))
			return op_fail(error, "its compressed records are damaged: %s",
			               ZSTD_getErrorName(result));
		buffer->end += out.pos;
		if (!take_records(stream, buffer, error))
			return FALSE;
	} while (in.pos < in.size || out.pos == out.size);
	return TRUE;
}

static gboolean take_tool_record(Stream *stream, Buffer *buffer, guint type, guint misc,
                                 OpBytes body, GError **error)
{
	switch (type) {
	case RECORD_FINISHED_ROUND:
		return finish_round(stream, error);
	case RECORD_TRACING_DATA:
		buffer->skip = op_bytes_uint(&body, 4);
		return TRUE;
	case RECORD_AUXTRACE:
		buffer->skip = op_bytes_uint(&body, 8);
		return TRUE;
	case RECORD_COMPRESSED:
	case RECORD_COMPRESSED_ALIGNED:
		if (type == RECORD_COMPRESSED_ALIGNED)
			body = op_bytes_slice(&body, op_bytes_uint(&body, 8));
		if (buffer == &stream->inflated || body.overrun)
			return op_fail(error, "its compressed records are damaged");
		return inflate(stream, body, error);
	default:
		return op_perf_header_apply(stream->header, type, misc, body, error);
	}
}

/* Takes the records that are whole. */
static gboolean take_records(Stream *stream, Buffer *buffer, GError **error)
{
	for (;;) {
		gsize skipped = MIN(buffer->skip, buffer->end - buffer->start);

		buffer->skip -= skipped;
		buffer->start += skipped;
		OpBytes bytes = op_bytes(buffer->chunk->bytes + buffer->start,
		                         buffer->end - buffer->start, stream->header->big_endian);
		guint type = op_bytes_uint(&bytes, 4);
		guint misc = op_bytes_uint(&bytes, 2);
		guint size = op_bytes_uint(&bytes, 2);
		if (!bytes.overrun && size < HEADER_SIZE)
			return op_fail(error, "it is damaged: a record has a size of %u", size);
		OpBytes body = op_bytes_slice(&bytes, size - HEADER_SIZE);
		if (bytes.overrun)
			return op_import_check_memory(error);

		Queued queued = { .chunk = buffer->chunk, .start = buffer->start, .size = size };
		buffer->start += size;
		if (!(type < RECORD_FIRST_OF_TOOL
		              ? take_kernel_record(stream, queued, type, body, error)
		              : take_tool_record(stream, buffer, type, misc, body, error)))
			return FALSE;
	}
}

static gboolean read_all(Stream *stream, const OpInput *input, GError **error)
{
	const OpPerfHeader *header = stream->header;
	Buffer *buffer = &stream->plain;
	guint64 left = header->data_size;

	make_room(stream, buffer);
	if (header->is_pipe) {
		buffer->end = input->head_size - header->data_offset;
		memcpy(buffer->chunk->bytes, input->head + header->data_offset, buffer->end);
	} else if (lseek(input->fd, header->data_offset, SEEK_SET) < 0) {
		return op_fail_errno(error, "cannot find its data");
	}
	for (ssize_t size = 1; size > 0;) {
		gsize room = make_room(stream, buffer);

		size = read(input->fd, buffer->chunk->bytes + buffer->end, MIN(room, left));
		if (size < 0)
			return op_fail_errno(error, "cannot read it");
		buffer->end += size;
		left -= size;
		if (!take_records(stream, buffer, error))
			return FALSE;
	}
	if (buffer->start < buffer->end || buffer->skip || (left && !header->is_pipe) ||
	    stream->inflated.start < stream->inflated.end)
		return op_fail(error, "it is cut short or damaged: its last record is not whole");
	return deliver(stream, 0, 0, error);
}

gboolean op_perf_stream_read(const OpInput *input, OpPerfHeader *header, OpPerfRecordFunc func,
                             void *data, guint64 *lost, GError **error)
{
	g_autoptr(GArray) queue = g_array_new(FALSE, FALSE, sizeof(Queued));
	Stream stream = { header, func, data, .queue = queue };
	gboolean done = read_all(&stream, input, error);

	/* Newer versions of perf tell of the same losses in both ways. */
	*lost = MAX(stream.lost_in_rings, stream.lost_by_events);
	for (guint i = 0; i < queue->len; i++)
		release(&stream, g_array_index(queue, Queued, i).chunk);
	release(&stream, stream.plain.chunk);
	release(&stream, stream.inflated.chunk);
	g_free(stream.spare);
	ZSTD_freeDCtx(stream.decompressor);
	return done;
}
