#include "daemon/backlog.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "libop/base/error.h"
#include "libop/base/machine.h"

/* Beyond this the daemon is far behind, and memory counts for more than time. */
#define PACKING_THRESHOLD (256 << 10)
#define LEAST_PACKED 512

typedef struct {
	OpRecord record; /* still points into the ring */
	OpRingKind ring;
	gboolean is_packed;
	gsize shared; /* bytes left out at the end, which the last packed entry had too */
	gsize size;
	guint64 bytes[];
} Entry;

struct OpBacklog {
	OpRings *rings;
	OpRingReader reader;
	OpFd ready; /* wakes the main loop */
	OpFd stop;
	GThread *thread;
	gsize limit;
	guint32 pid;
	guint8 *unpacked; /* ends with the last packed entry that was read */

	GMutex lock; /* over the rings and what follows */
	GCond has_room;
	GQueue entries;
	gsize size;
	gboolean is_stopping;
	guint8 *packed; /* the same, of the last that was queued */
};

static void move_bytes(OpBytes *bytes, const OpBytes *from, const guint8 *to)
{
	if (op_bytes_left(bytes))
		*bytes = op_bytes(to + (bytes->at - from->at), op_bytes_left(bytes),
		                  bytes->big_endian);
}

static void move_record(OpRecord *record, const guint8 *to)
{
	const OpBytes *from = &record->bytes;

	if (record->kind == OP_RECORD_SAMPLE) {
		move_bytes(&record->sample.callchain, from, to);
		move_bytes(&record->sample.raw, from, to);
		move_bytes(&record->sample.regs, from, to);
		move_bytes(&record->sample.stack, from, to);
	} else if (record->kind == OP_RECORD_MAP || record->kind == OP_RECORD_KERNEL_SYMBOL) {
		record->map.path = (const char *)to + (record->map.path - (const char *)from->at);
	} else if (record->kind == OP_RECORD_COMM || record->kind == OP_RECORD_EXEC) {
		record->comm = (const char *)to + (record->comm - (const char *)from->at);
	}
}

/* A snapshot's stack comes last, and the rest of its room is unused. */
static gsize used_size(const OpRecord *record)
{
	gboolean has_stack = record->kind == OP_RECORD_SAMPLE && record->sample.regs_abi;
	const OpBytes *last = !has_stack                             ? &record->bytes
	                      : op_bytes_left(&record->sample.stack) ? &record->sample.stack
	                                                             : &record->sample.regs;

	return last->end - record->bytes.at;
}

/* Records end in a stack, whose outer frames and environment seldom change between samples. */
static gsize pack(OpBacklog *backlog, const guint8 *bytes, gsize size)
{
	const gsize step = 128;
	guint8 *last = backlog->packed + OP_MAX_RECORD - size;
	gsize own = size;

	while (own >= step && memcmp(last + own - step, bytes + own - step, step) == 0)
		own -= step;
	memcpy(last, bytes, own);
	return size - own;
}

static const guint8 *unpack(OpBacklog *backlog, const Entry *entry)
{
	return memcpy(backlog->unpacked + OP_MAX_RECORD - entry->shared - entry->size, entry->bytes,
	              entry->size);
}

static void append(void *data, const OpRecord *record, OpRingKind ring)
{
	OpBacklog *backlog = data;

	/* These are never kept, and on one CPU they are nearly all while the daemon is busy. */
	if (record->kind == OP_RECORD_SAMPLE && record->pid == backlog->pid)
		return;
	gsize size = used_size(record);
	gboolean is_packed = size >= LEAST_PACKED && backlog->size > PACKING_THRESHOLD;
	gsize shared = is_packed ? pack(backlog, record->bytes.at, size) : 0;
	Entry *entry = g_malloc(sizeof(Entry) + size - shared);

	*entry = (Entry){ *record, ring, is_packed, shared, size - shared };
	if (entry->size)
		memcpy(entry->bytes, record->bytes.at, entry->size);
	g_queue_push_tail(&backlog->entries, entry);
	backlog->size += sizeof(Entry) + entry->size;
}

static const struct perf_event_attr *find_attributes(void *data, guint64 id)
{
	const OpRingReader *reader = &((OpBacklog *)data)->reader;

	return reader->attributes(reader->data, id);
}

static void empty_rings(OpBacklog *backlog, guint64 time)
{
	op_rings_drain(backlog->rings, time, &(OpRingReader){ find_attributes, append, backlog });
}

/* At its limit it waits, and the rings overflow and count their losses. */
static void *run(void *data)
{
	OpBacklog *backlog = data;
	struct pollfd watched[] = { { op_rings_fd(backlog->rings), POLLIN },
		                    { backlog->stop, POLLIN } };

	while (poll(watched, G_N_ELEMENTS(watched), -1) < 0 || !watched[1].revents) {
		g_mutex_lock(&backlog->lock);
		while (backlog->size > backlog->limit && !backlog->is_stopping)
			g_cond_wait(&backlog->has_room, &backlog->lock);
		empty_rings(backlog, op_clock(CLOCK_MONOTONIC));
		if (backlog->entries.length)
			eventfd_write(backlog->ready, 1);
		g_mutex_unlock(&backlog->lock);
	}
	return NULL;
}

OpBacklog *op_backlog_new(OpRings *rings, const OpRingReader *reader)
{
	OpBacklog *backlog = g_new(OpBacklog, 1);

	*backlog = (OpBacklog){ rings,
		                *reader,
		                eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		                eventfd(0, EFD_CLOEXEC),
		                .limit = op_machine_is_small() ? 4 << 20 : 32 << 20,
		                .pid = getpid(),
		                .packed = g_malloc0(OP_MAX_RECORD),
		                .unpacked = g_malloc0(OP_MAX_RECORD) };
	g_mutex_init(&backlog->lock);
	g_cond_init(&backlog->has_room);
	backlog->thread = g_thread_new("backlog", run, backlog);
	return backlog;
}

void op_backlog_free(OpBacklog *backlog)
{
	g_mutex_lock(&backlog->lock);
	backlog->is_stopping = TRUE;
	g_cond_signal(&backlog->has_room);
	g_mutex_unlock(&backlog->lock);
	eventfd_write(backlog->stop, 1);
	g_thread_join(backlog->thread);
	g_queue_clear_full(&backlog->entries, g_free);
	g_mutex_clear(&backlog->lock);
	g_cond_clear(&backlog->has_room);
	op_fd_close(&backlog->ready);
	op_fd_close(&backlog->stop);
	g_free(backlog->packed);
	g_free(backlog->unpacked);
	g_free(backlog);
}

int op_backlog_fd(const OpBacklog *backlog)
{
	return backlog->ready;
}

void op_backlog_drain(OpBacklog *backlog, guint64 time)
{
	eventfd_t wakeups;

	eventfd_read(backlog->ready, &wakeups);
	g_mutex_lock(&backlog->lock);
	empty_rings(backlog, time);
	for (guint left = backlog->entries.length; left > 0; left--) {
		g_autofree Entry *entry = g_queue_pop_head(&backlog->entries);
		gboolean was_full = backlog->size > backlog->limit;

		backlog->size -= sizeof(Entry) + entry->size;
		if (was_full && backlog->size <= backlog->limit)
			g_cond_signal(&backlog->has_room);
		g_mutex_unlock(&backlog->lock);
		move_record(&entry->record, entry->is_packed ? unpack(backlog, entry)
		                                             : (const guint8 *)entry->bytes);
		backlog->reader.record(backlog->reader.data, &entry->record, entry->ring);
		g_mutex_lock(&backlog->lock);
	}
	g_mutex_unlock(&backlog->lock);
}

gboolean op_backlog_foresees_change(OpBacklog *backlog, guint32 pid)
{
	g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&backlog->lock);

	for (const GList *link = backlog->entries.head; link; link = link->next) {
		const Entry *entry = link->data;

		if (entry->ring == OP_RING_TASKS && op_record_may_change(&entry->record, pid))
			return TRUE;
	}
	return op_rings_foresee_change(backlog->rings, pid, &backlog->reader);
}
