#include "daemon/rings.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libop/base/error.h"
#include "libop/events/resolve.h"

#define MAX_TASK_RECORD (PATH_MAX + 256)
#define MIN_RING_BYTES 32768
/* A short-lived program must be opened while it is still there. */
#define MAX_WAKE_BYTES (512 << 10)

/*
 *   kernel                               daemon
 *   load data_tail  <-----------------.  load-acquire data_head   (pairs with the kernel's smp_wmb)
 *   write the record                  |  read the records
 *   smp_wmb; store data_head          '- store-release data_tail  (pairs with the kernel's load)
 */
typedef struct {
	OpFd fd;
	OpRingKind kind;
	guint32 cpu;
	struct perf_event_mmap_page *page; /* MAP_FAILED for a lane */
	__u64 *shared_head;
	__u64 *shared_tail;
	const guint8 *data;
	gsize size;
	gulong tail; /* the kernel counts in longs, so these wrap on 32-bit machines */
	gulong head;
	gsize unreleased; /* read, but not yet given back to the kernel */
	gboolean was_full;
	gulong full_at;
	OpRecord next;
	gsize next_size;
	guint8 *joined; /* for a record that wraps around or is not aligned */
} Ring;

struct OpRings {
	OpFd poller;
	guint count;
	Ring *rings;
	Ring **heap; /* those with a record to give, earliest first */
	guint heap_count;
};

void op_rings_prepare_attr(struct perf_event_attr *attr)
{
	attr->size = sizeof(*attr);
	attr->sample_type |= PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	attr->sample_id_all = 1;
	attr->use_clockid = 1;
	attr->clockid = CLOCK_MONOTONIC;
}

static void close_rings(OpRings *rings)
{
	for (; rings->count > 0; rings->count--) {
		Ring *ring = &rings->rings[rings->count - 1];

		if (ring->page != MAP_FAILED)
			munmap(ring->page, getpagesize() + ring->size);
		op_fd_close(&ring->fd);
		g_free(ring->joined);
	}
}

void op_rings_free(OpRings *rings)
{
	close_rings(rings);
	op_fd_close(&rings->poller);
	g_free(rings->rings);
	g_free(rings->heap);
	g_free(rings);
}

/* The ring belongs to an event that does nothing, and so outlives any task. */
static gboolean open_ring(OpRings *rings, guint32 cpu, OpRingKind kind, const OpRingSizes *sizes,
                          GError **error)
{
	Ring *ring = &rings->rings[rings->count++];
	gsize size = sizes->bytes[kind];
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
		                        .config = PERF_COUNT_SW_DUMMY,
		                        .disabled = 1,
		                        .exclude_kernel = 1,
		                        .watermark = 1,
		                        .wakeup_watermark = MIN(size / 4, MAX_WAKE_BYTES) };

	if (kind == OP_RING_SAMPLES && sizes->watershed && sizes->watershed < size)
		attr.wakeup_watermark = size - sizes->watershed;
	op_rings_prepare_attr(&attr);
	*ring = (Ring){
		.fd = op_perf_open(&attr, sizes->pid, cpu, 0), kind, cpu, MAP_FAILED, .size = size
	};
	if (ring->fd < 0 && errno == EINVAL)
		return op_fail(error, "this kernel cannot time samples by CLOCK_MONOTONIC. "
		                      "Recording needs Linux 4.1.");
	if (ring->fd < 0)
		return op_perf_explain(&attr, sizes->pid, "any event", error);
	ring->page =
		mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);
	if (ring->page == MAP_FAILED)
		return op_fail_errno(error, "cannot map the sample rings; raise ulimit -l or "
		                            "kernel.perf_event_mlock_kb");
	ring->shared_head = &ring->page->data_head;
	ring->shared_tail = &ring->page->data_tail;
	ring->data = (const guint8 *)ring->page + getpagesize();
	if (epoll_ctl(rings->poller, EPOLL_CTL_ADD, ring->fd,
	              &(struct epoll_event){ .events = EPOLLIN | EPOLLET }) < 0)
		return op_fail_errno(error, "cannot watch the sample rings");
	return TRUE;
}

static gboolean open_rings(OpRings *rings, const GArray *cpus, const OpRingSizes *sizes,
                           GError **error)
{
	for (guint i = 0; i < cpus->len * OP_RINGS; i++) {
		if (!open_ring(rings, g_array_index(cpus, guint32, i / OP_RINGS), i % OP_RINGS,
		               sizes, error))
			return FALSE;
	}
	return TRUE;
}

OpRings *op_rings_new(const GArray *cpus, OpRingSizes sizes, GError **error)
{
	OpRings *rings = g_new0(OpRings, 1);
	gsize least = MAX(MIN_RING_BYTES, getpagesize());
	g_autoptr(GError) failure = NULL;

	rings->poller = epoll_create1(EPOLL_CLOEXEC);
	rings->rings = g_new(Ring, cpus->len * OP_RINGS);
	rings->heap = g_new(Ring *, cpus->len * OP_RINGS);
	while (!open_rings(rings, cpus, &sizes, &failure)) {
		gboolean is_too_large = rings->rings[rings->count - 1].fd >= 0 &&
		                        sizes.bytes[OP_RING_SAMPLES] > least;

		if (!is_too_large) {
			g_propagate_error(error, g_steal_pointer(&failure));
			op_rings_free(rings);
			return NULL;
		}
		g_clear_error(&failure);
		close_rings(rings);
		sizes.bytes[OP_RING_SAMPLES] /= 2;
		sizes.bytes[OP_RING_TASKS] =
			CLAMP(sizes.bytes[OP_RING_SAMPLES] / 4, least, sizes.bytes[OP_RING_TASKS]);
	}
	return rings;
}

gsize op_rings_sample_bytes(const OpRings *rings)
{
	return rings->rings[OP_RING_SAMPLES].size;
}

int op_rings_fd(const OpRings *rings)
{
	return rings->poller;
}

gboolean op_rings_connect(OpRings *rings, guint index, OpRingKind kind, int event, GError **error)
{
	if (ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, rings->rings[index * OP_RINGS + kind].fd) < 0)
		return op_fail_errno(error, "cannot connect an event to its ring");
	return TRUE;
}

void op_rings_add_lane(OpRings *rings, guint32 cpu, struct opw_lane *lane)
{
	rings->rings = g_renew(Ring, rings->rings, rings->count + 1);
	rings->heap = g_renew(Ring *, rings->heap, rings->count + 1);
	rings->rings[rings->count++] = (Ring){ -1,
		                               OP_RING_SAMPLES,
		                               cpu,
		                               MAP_FAILED,
		                               (__u64 *)&lane->head,
		                               (__u64 *)&lane->tail,
		                               (const guint8 *)lane->words,
		                               OPW_LANE_SIZE,
		                               lane->tail };
}

/* A 32-bit machine has no 64-bit atomics, and needs only the low halves of these counters. */
static gulong *low_half(__u64 *counter)
{
	return (gulong *)counter + (G_BYTE_ORDER == G_BIG_ENDIAN && sizeof(gulong) == 4);
}

static gulong load_head(Ring *ring)
{
	return __atomic_load_n(low_half(ring->shared_head), __ATOMIC_ACQUIRE);
}

/* Not for each sample, because the kernel keeps its head in the same cache line. */
static void store_tail(Ring *ring)
{
	/* Under a 64-bit kernel the high half counts too. */
	__u64 tail = *ring->shared_tail + ring->unreleased;

	__atomic_thread_fence(__ATOMIC_RELEASE);
	*(volatile __u64 *)ring->shared_tail = tail;
	ring->unreleased = 0;
}

static gboolean is_nearly_full(const Ring *ring, gulong head)
{
	return head - ring->tail > ring->size - MAX_TASK_RECORD;
}

/*
 * The kernel tells of lost records only with the next one that fits, which is too late for the
 * samples in between. So a ring counts as having lost some if it was ever nearly full.
 */
static void release_record(Ring *ring, const OpRingReader *reader)
{
	if (ring->kind == OP_RING_TASKS && !ring->was_full) {
		ring->full_at = load_head(ring);
		ring->was_full = is_nearly_full(ring, ring->full_at);
	}
	ring->tail += ring->next_size;
	ring->unreleased += ring->next_size;
	if (ring->kind == OP_RING_TASKS || ring->unreleased >= OP_MAX_RECORD / 2)
		store_tail(ring);
	if (ring->was_full && ring->tail == ring->full_at) {
		ring->was_full = FALSE;
		reader->record(reader->data,
		               &(OpRecord){ .kind = OP_RECORD_LOST, .time = ring->next.time },
		               ring->kind);
	}
}

/* The next `size` bytes in one piece, which is aligned if asked. */
static const void *view(Ring *ring, gsize size, gboolean must_align)
{
	gsize at = ring->tail & (ring->size - 1);
	gsize first = ring->page == MAP_FAILED ? size : MIN(size, ring->size - at);

	if (first == size && !(must_align && at % 8))
		return ring->data + at;
	ring->joined = ring->joined ? ring->joined : g_malloc(OP_MAX_RECORD);
	memcpy(ring->joined, ring->data + at, first);
	memcpy(ring->joined + first, ring->data, size - first);
	return ring->joined;
}

/*
 * Decodes the next record, if there is one up to `time`. It may begin at any byte: the kernel ends
 * a snapshot at the top of the address space without rounding its size.
 */
static gboolean peek(Ring *ring, guint64 time, const OpRingReader *reader)
{
	if (ring->tail == ring->head)
		return FALSE;
	const struct {
		struct perf_event_header header;
		guint64 id;
	} *start = view(ring, sizeof(*start), TRUE);
	const struct perf_event_attr *attr = reader->attributes(
		reader->data, start->header.type == PERF_RECORD_SAMPLE ? start->id : 0);

	ring->next_size = start->header.size;
	const void *record = view(ring, ring->next_size, !!(attr->sample_type & PERF_SAMPLE_RAW));

	if (!op_record_parse(op_bytes(record, ring->next_size, G_BYTE_ORDER == G_BIG_ENDIAN), attr,
	                     &ring->next) ||
	    (ring->kind == OP_RING_TASKS && ring->next.kind == OP_RECORD_LOST))
		ring->next.kind = OP_RECORD_OTHER;
	ring->next.cpu = ring->cpu;
	return ring->next.time <= time;
}

static void sift_down(OpRings *rings, guint at)
{
	Ring **heap = rings->heap, *moving = heap[at];

	for (guint child; (child = 2 * at + 1) < rings->heap_count; at = child) {
		child += child + 1 < rings->heap_count &&
		         heap[child + 1]->next.time < heap[child]->next.time;
		if (moving->next.time <= heap[child]->next.time)
			break;
		heap[at] = heap[child];
	}
	heap[at] = moving;
}

/*
 * Whatever a sample depends on (a fork, an exec, a mapping) was in its ring before the sample was
 * taken. So it is enough that all heads are read after `time`.
 */
void op_rings_drain(OpRings *rings, guint64 time, const OpRingReader *reader)
{
	struct epoll_event woken[16];

	/* Forgets the wake-ups that this answers. */
	while (epoll_wait(rings->poller, woken, G_N_ELEMENTS(woken), 0) == G_N_ELEMENTS(woken))
		continue;
	rings->heap_count = 0;
	for (Ring *ring = rings->rings; ring < rings->rings + rings->count; ring++) {
		ring->head = load_head(ring);
		if (peek(ring, time, reader))
			rings->heap[rings->heap_count++] = ring;
	}
	for (guint i = rings->heap_count / 2; i-- > 0;)
		sift_down(rings, i);
	while (rings->heap_count) {
		Ring *ring = rings->heap[0];

		if (ring->next.kind != OP_RECORD_OTHER)
			reader->record(reader->data, &ring->next, ring->kind);
		release_record(ring, reader);
		if (!peek(ring, time, reader)) {
			store_tail(ring);
			rings->heap[0] = rings->heap[--rings->heap_count];
		}
		sift_down(rings, 0);
	}
}

static gboolean holds_change(Ring ahead, guint32 pid, const OpRingReader *reader)
{
	ahead.head = load_head(&ahead);
	ahead.joined = NULL;
	gboolean is_found = ahead.was_full || is_nearly_full(&ahead, ahead.head);

	for (; !is_found && peek(&ahead, G_MAXUINT64, reader); ahead.tail += ahead.next_size)
		is_found = op_record_may_change(&ahead.next, pid);
	g_free(ahead.joined);
	return is_found;
}

gboolean op_rings_foresee_change(const OpRings *rings, guint32 pid, const OpRingReader *reader)
{
	for (const Ring *ring = rings->rings; ring < rings->rings + rings->count; ring++) {
		if (ring->kind == OP_RING_TASKS && holds_change(*ring, pid, reader))
			return TRUE;
	}
	return FALSE;
}
