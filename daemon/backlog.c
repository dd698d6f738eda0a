#include "daemon/backlog.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "libop/base/error.h"
#include "libop/base/machine.h"

typedef struct {
	OpRecord record;
	OpRingKind ring;
	gsize size;
	guint64 bytes[]; /* that the record points into */
} Entry;

struct OpBacklog {
	OpRings *rings;
	OpRingReader reader;
	OpFd ready; /* wakes the main loop */
	OpFd stop;
	GThread *thread;
	gsize limit;
	guint32 pid;

	GMutex lock; /* over the rings and what follows */
	GCond has_room;
	GQueue entries;
	gsize size;
	gboolean is_stopping;
};

static void move_bytes(OpBytes *bytes, const OpBytes *from, const guint8 *to)
{
	if (op_bytes_left(bytes))
		*bytes = op_bytes(to + (bytes->at - from->at), op_bytes_left(bytes),
		                  bytes->big_endian);
}

static void append(void *data, const OpRecord *record, OpRingKind ring)
{
	OpBacklog *backlog = data;
	const OpBytes *from = &record->bytes;

	/* These are never kept, and on one CPU they are nearly all while the daemon is busy. */
	if (record->kind == OP_RECORD_SAMPLE && record->pid == backlog->pid)
		return;
	/* The stack comes last, and the rest of its room is unused. */
	gboolean has_stack = record->kind == OP_RECORD_SAMPLE && record->sample.regs_abi;
	const OpBytes *last = !has_stack                             ? from
	                      : op_bytes_left(&record->sample.stack) ? &record->sample.stack
	                                                             : &record->sample.regs;
	gsize size = last->end - from->at;
	Entry *entry = g_malloc(sizeof(Entry) + size);
	OpRecord *copy = &entry->record;
	const guint8 *to = (const guint8 *)entry->bytes;

	*entry = (Entry){ *record, ring, sizeof(Entry) + size };
	if (size)
		memcpy(entry->bytes, from->at, size);
	if (record->kind == OP_RECORD_SAMPLE) {
		move_bytes(&copy->sample.callchain, from, to);
		move_bytes(&copy->sample.raw, from, to);
		move_bytes(&copy->sample.regs, from, to);
		move_bytes(&copy->sample.stack, from, to);
	} else if (record->kind == OP_RECORD_MAP || record->kind == OP_RECORD_KERNEL_SYMBOL) {
		copy->map.path = (const char *)to + (record->map.path - (const char *)from->at);
	} else if (record->kind == OP_RECORD_COMM || record->kind == OP_RECORD_EXEC) {
		copy->comm = (const char *)to + (record->comm - (const char *)from->at);
	}
	g_queue_push_tail(&backlog->entries, entry);
	backlog->size += entry->size;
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
		                .pid = getpid() };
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

		backlog->size -= entry->size;
		if (backlog->size <= backlog->limit && backlog->size + entry->size > backlog->limit)
			g_cond_signal(&backlog->has_room);
		g_mutex_unlock(&backlog->lock);
		backlog->reader.record(backlog->reader.data, &entry->record, entry->ring);
		g_mutex_lock(&backlog->lock);
	}
	g_mutex_unlock(&backlog->lock);
}
