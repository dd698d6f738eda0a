#include "daemon/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include "daemon/backlog.h"
#include "daemon/cpus.h"
#include "libop/base/error.h"
#include "libop/base/machine.h"

#define MIB (G_GUINT64_CONSTANT(1) << 20)
#define ORDINARY_RATE 2000
#define PULSE_TOLERANCE (OP_SECOND / 20)
#define ANY (-1)

typedef enum {
	ROLE_SAMPLES = 1 << 0, /* it can lose them */
	ROLE_TOTAL = 1 << 1,
	ROLE_SWITCHED = 1 << 2, /* on and off with the recording */
	ROLE_PULSE = 1 << 3,    /* its time stands still once its CPU has been offline */
} Roles;

typedef struct {
	guint64 value;
	guint64 enabled;
	guint64 running;
	guint64 lost;
} Reading;

typedef struct {
	guint64 id; /* the key */
	OpFd fd;
	OpFd link;
	Roles roles;
	const OpSampler *sampler;
	gboolean is_one_of_many; /* one task's, on one CPU: enabled all the time, running only there
	                          */
	Reading harvested;
} Opened;

/* Where an event counts. */
typedef struct {
	int pid;
	int cpu_index;
	gulong flags;
} Place;

struct OpCapture {
	OpCaptureSetup setup;
	gboolean follows_tasks;
	GArray *cpus;
	OpFd changes; /* of the CPUs */
	guint64 changes_seen;
	OpFd cgroup;
	OpRings *rings;
	OpBacklog *backlog; /* with snapshots, once no more events will be opened */
	OpSampler samplers[OP_MAX_EVENTS];
	OpSampler output;
	struct perf_event_attr tasks_attr;
	GHashTable *opened;
	GHashTable *first_ids; /* see is_repeat() */
	guint64 lost_in_records;
	guint64 lost_in_readings;
	guint64 lost_harvested;
	guint64 pulse_time;
	OpCaptureFunc func;
	void *data;
};

static void close_opened(void *data)
{
	Opened *opened = data;

	op_fd_close(&opened->link);
	op_fd_close(&opened->fd);
	g_free(opened);
}

static const OpEvent *event_at(const OpCapture *capture, guint index)
{
	return capture->setup.events->pdata[index];
}

/* The hook runs at each of these, in every task, however often it is attached. */
static gboolean is_traced(const OpEvent *event)
{
	return event->source == OP_SOURCE_TRACEPOINT || event->source == OP_SOURCE_CALL;
}

static Opened *open_event(OpCapture *capture, struct perf_event_attr attr, Place place, Roles roles,
                          const OpSampler *sampler, GError **error)
{
	gboolean is_task = place.pid != ANY && !place.flags;
	int cpu = place.cpu_index == ANY
	                  ? ANY
	                  : (int)g_array_index(capture->cpus, guint32, place.cpu_index);

	attr.inherit = is_task;
	if (is_task && capture->setup.options->scope.kind == OP_SCOPE_COMMAND) {
		attr.disabled = attr.enable_on_exec = 1;
		roles &= ~ROLE_SWITCHED;
	}
	int fd = op_perf_open(&attr, place.pid, cpu, place.flags);

	/* Before Linux 6.0, losses are known only from records. */
	if (fd < 0 && errno == EINVAL) {
		attr.read_format &= ~PERF_FORMAT_LOST;
		attr.ksymbol = 0;
		fd = op_perf_open(&attr, place.pid, cpu, place.flags);
	}
	if (fd < 0) {
		op_perf_explain(&attr, is_task ? place.pid : ANY,
		                sampler ? event_at(capture, sampler->index)->info.name
		                        : "any event",
		                error);
		return NULL;
	}
	Opened *opened = g_new(Opened, 1);

	*opened = (Opened){ .fd = fd, .link = -1, roles, sampler, is_task && cpu != ANY };
	ioctl(fd, PERF_EVENT_IOC_ID, &opened->id);
	g_hash_table_add(capture->opened, opened);
	return opened;
}

static gboolean open_tasks(OpCapture *capture, Place place, GError **error)
{
	struct perf_event_attr attr = capture->tasks_attr;

	attr.ksymbol = place.pid == ANY;
	Opened *opened =
		open_event(capture, attr, place, place.pid == ANY ? ROLE_PULSE : 0, NULL, error);

	return opened &&
	       op_rings_connect(capture->rings, place.cpu_index, OP_RING_TASKS, opened->fd, error);
}

static gboolean open_sampler(OpCapture *capture, guint index, Place place, GError **error)
{
	const OpSampler *sampler = &capture->samplers[index];
	OpHook *hook = capture->setup.hook;
	gboolean counts_scope = hook ? capture->setup.options->scope.kind == OP_SCOPE_SYSTEM &&
	                                        !op_hook_counts(event_at(capture, index))
	                             : !sampler->may_be_foreign;
	Opened *opened = open_event(capture, sampler->attr, place,
	                            ROLE_SAMPLES | ROLE_SWITCHED | (counts_scope ? ROLE_TOTAL : 0),
	                            sampler, error);

	if (!opened ||
	    !op_rings_connect(capture->rings, place.cpu_index, OP_RING_SAMPLES, opened->fd, error))
		return FALSE;
	return !hook || (opened->link = op_hook_attach(hook, opened->fd, index, OP_SOURCE_COUNTER,
	                                               error)) >= 0;
}

/* A whole CPU's count is not the scope's. A total that cannot be had is left out. */
static void open_counter(OpCapture *capture, guint index, Place place)
{
	const OpEvent *event = event_at(capture, index);

	if (event->source == OP_SOURCE_COUNTER && !op_hook_counts(event))
		open_event(capture, op_attr_counter(event), place, ROLE_TOTAL | ROLE_SWITCHED,
		           &capture->samplers[index], NULL);
}

static gboolean open_output(OpCapture *capture, Place place, gboolean is_urgent, GError **error)
{
	Opened *opened = open_event(capture, op_attr_output(is_urgent), place, ROLE_SAMPLES,
	                            &capture->output, error);

	return opened &&
	       op_rings_connect(capture->rings, place.cpu_index, OP_RING_SAMPLES, opened->fd,
	                        error) &&
	       op_hook_set_output(capture->setup.hook,
	                          g_array_index(capture->cpus, guint32, place.cpu_index), is_urgent,
	                          opened->fd, error);
}

static gboolean open_on_cpu(OpCapture *capture, int cpu_index, GError **error)
{
	Place whole = { ANY, cpu_index },
	      cgroup = { capture->cgroup, cpu_index, PERF_FLAG_PID_CGROUP };
	OpHook *hook = capture->setup.hook;

	if (!capture->follows_tasks && !open_tasks(capture, whole, error))
		return FALSE;
	if (hook && !(open_output(capture, whole, FALSE, error) &&
	              open_output(capture, whole, TRUE, error)))
		return FALSE;
	for (guint i = 0; i < capture->setup.events->len; i++) {
		guint32 cpu = g_array_index(capture->cpus, guint32, cpu_index);

		if (hook && op_hook_lane(hook, cpu, i))
			op_rings_add_lane(capture->rings, cpu, op_hook_lane(hook, cpu, i));
		if (hook ? is_traced(event_at(capture, i))
		         : capture->follows_tasks && !capture->samplers[i].may_be_foreign)
			continue;
		if (!open_sampler(capture, i, !hook && capture->cgroup >= 0 ? cgroup : whole,
		                  error))
			return FALSE;
		if (hook && capture->cgroup >= 0)
			open_counter(capture, i, cgroup);
	}
	return TRUE;
}

/* The event itself stays off. */
static gboolean open_traced(OpCapture *capture, guint index, GError **error)
{
	const OpEvent *event = event_at(capture, index);
	Opened *opened = open_event(capture, op_attr_counter(event), (Place){ ANY, 0 }, 0,
	                            &capture->samplers[index], error);

	return opened && (opened->link = op_hook_attach(capture->setup.hook, opened->fd, index,
	                                                event->source, error)) >= 0;
}

gboolean op_capture_follow(OpCapture *capture, guint32 tid, GError **error)
{
	g_autoptr(GError) failure = NULL;

	for (guint i = 0; capture->setup.hook && i < capture->setup.events->len; i++)
		open_counter(capture, i, (Place){ tid, ANY });
	for (guint cpu = 0; capture->follows_tasks && cpu < capture->cpus->len && !failure; cpu++) {
		for (guint i = 0; i < capture->setup.events->len && !failure; i++) {
			if (!capture->samplers[i].may_be_foreign)
				open_sampler(capture, i, (Place){ tid, cpu }, &failure);
		}
	}
	/* Last, so that a child that is told of has inherited all of the above. */
	for (guint cpu = 0; capture->follows_tasks && cpu < capture->cpus->len && !failure; cpu++)
		open_tasks(capture, (Place){ tid, cpu }, &failure);
	if (!failure || failure->code == ESRCH)
		return TRUE;
	g_propagate_error(error, g_steal_pointer(&failure));
	return FALSE;
}

static OpRingSizes choose_ring_sizes(const OpCapture *capture)
{
	const OpRecordOptions *options = capture->setup.options;
	guint64 wanted = capture->setup.content == OP_SAMPLE_SNAPSHOT ? 4 * MIB : 2 * MIB;
	guint64 most = op_machine_is_small() ? MIB : MAX(2 * MIB, 256 * MIB / capture->cpus->len);

	for (guint i = 0; i < capture->setup.events->len; i++) {
		const OpEventInfo *info = &event_at(capture, i)->info;
		guint64 rate =
			info->is_timer && info->count ? OP_SECOND / info->count : info->frequency;

		wanted = MAX(wanted, !rate ? 16 * MIB : rate > ORDINARY_RATE ? 8 * MIB : 0);
	}
	wanted = options->ring_bytes ? CLAMP(options->ring_bytes, MIB / 4, 1024 * MIB)
	                             : MIN(wanted, most);
	return (OpRingSizes){ { 1UL << (g_bit_storage(wanted) - 1),
		                op_machine_is_small() ? MIB / 8 : MIB / 2 },
		              options->watershed_bytes,
		              capture->follows_tasks ? 0 : ANY };
}

static gboolean open_all(OpCapture *capture, GError **error)
{
	const OpScope *scope = &capture->setup.options->scope;

	if (scope->kind == OP_SCOPE_CGROUP &&
	    (capture->cgroup = open(scope->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return op_fail_errno(error, "cannot open the cgroup %s", scope->name);
	capture->rings = op_rings_new(capture->cpus, choose_ring_sizes(capture), error);
	if (!capture->rings)
		return FALSE;
	for (guint i = 0; i < capture->setup.events->len; i++) {
		const OpEvent *event = event_at(capture, i);

		/* No child can inherit a uprobe: the kernel would look for its path in the child.
		 */
		capture->samplers[i] =
			(OpSampler){ op_attr_sampler(event, capture->setup.content,
			                             op_rings_sample_bytes(capture->rings)),
			             i, capture->follows_tasks && event->source == OP_SOURCE_CALL };
	}
	for (guint i = 0; i < capture->cpus->len; i++) {
		if (!open_on_cpu(capture, i, error))
			return FALSE;
	}
	for (guint i = 0; capture->setup.hook && i < capture->setup.events->len; i++) {
		if (is_traced(event_at(capture, i)) && !open_traced(capture, i, error))
			return FALSE;
	}
	capture->pulse_time = op_clock(CLOCK_MONOTONIC);
	return TRUE;
}

OpCapture *op_capture_new(const OpCaptureSetup *setup, GError **error)
{
	OpCapture *capture = g_new0(OpCapture, 1);

	capture->setup = *setup;
	capture->follows_tasks = !setup->hook && op_scope_is_tree(&setup->options->scope);
	capture->changes = op_cpus_open_changes();
	op_cpus_may_have_changed(capture->changes, &capture->changes_seen);
	capture->cpus = op_cpus_read(capture->follows_tasks ? "present" : "online");
	capture->cgroup = -1;
	capture->output.attr = op_attr_output(FALSE);
	capture->tasks_attr = op_attr_tasks();
	capture->opened = g_hash_table_new_full(g_int64_hash, g_int64_equal, close_opened, NULL);
	if (capture->follows_tasks && setup->options->scope.kind == OP_SCOPE_PID)
		capture->first_ids =
			g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	if (!open_all(capture, error))
		g_clear_pointer(&capture, op_capture_free);
	return capture;
}

void op_capture_free(OpCapture *capture)
{
	g_clear_pointer(&capture->backlog, op_backlog_free);
	g_hash_table_unref(capture->opened);
	g_clear_pointer(&capture->first_ids, g_hash_table_unref);
	g_clear_pointer(&capture->rings, op_rings_free);
	g_array_unref(capture->cpus);
	op_fd_close(&capture->changes);
	op_fd_close(&capture->cgroup);
	g_free(capture);
}

static const OpSampler *find_sampler(const OpCapture *capture, guint64 id)
{
	if (capture->setup.content == OP_SAMPLE_HOOKED)
		return &capture->output;
	const Opened *opened = g_hash_table_lookup(capture->opened, &id);

	return opened ? opened->sampler : &capture->output;
}

static const struct perf_event_attr *find_attributes(void *data, guint64 id)
{
	OpCapture *capture = data;

	return id ? &find_sampler(capture, id)->attr : &capture->tasks_attr;
}

/* A thread born while we attach may inherit an event and be given it too. The first one counts. */
static gboolean is_repeat(OpCapture *capture, const OpRecord *record, const OpSampler *sampler)
{
	guint64 entry[] = { (guint64)record->tid << 32 | record->cpu << 8 | sampler->index,
		            record->id };
	const guint64 *first = g_hash_table_lookup(capture->first_ids, entry);

	if (!first)
		g_hash_table_add(capture->first_ids, g_memdup2(entry, sizeof(entry)));
	return first && first[1] != record->id;
}

static void pass_record(void *data, const OpRecord *record, OpRingKind ring)
{
	OpCapture *capture = data;
	const OpSampler *sampler =
		record->kind == OP_RECORD_SAMPLE ? find_sampler(capture, record->id) : NULL;

	if (record->kind == OP_RECORD_LOST)
		capture->lost_in_records += record->lost;
	if (!(sampler && capture->first_ids && is_repeat(capture, record, sampler)))
		capture->func(capture->data, record, ring, sampler);
}

void op_capture_enable(OpCapture *capture, gboolean enable)
{
	GHashTableIter iter;
	Opened *opened;

	/* A small machine's rings cannot hold many of the hook's misses either. */
	if (enable && (capture->setup.content == OP_SAMPLE_SNAPSHOT || op_machine_is_small()))
		capture->backlog = op_backlog_new(
			capture->rings, &(OpRingReader){ find_attributes, pass_record, capture });
	if (capture->setup.hook)
		op_hook_enable(capture->setup.hook, enable);
	for (g_hash_table_iter_init(&iter, capture->opened);
	     g_hash_table_iter_next(&iter, (void **)&opened, NULL);) {
		if (enable ? opened->roles & ROLE_SWITCHED
		           : opened->sampler && opened->sampler != &capture->output)
			ioctl(opened->fd, enable ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE,
			      0);
	}
}

int op_capture_fd(const OpCapture *capture)
{
	return capture->backlog ? op_backlog_fd(capture->backlog) : op_rings_fd(capture->rings);
}

void op_capture_drain(OpCapture *capture, guint64 time, OpCaptureFunc func, void *data)
{
	capture->func = func;
	capture->data = data;
	if (capture->backlog)
		op_backlog_drain(capture->backlog, time);
	else
		op_rings_drain(capture->rings, time,
		               &(OpRingReader){ find_attributes, pass_record, capture });
}

/* Returns the change since the last reading. */
static Reading read_change(Opened *opened)
{
	Reading before = opened->harvested, now = before;

	if (read(opened->fd, &now, sizeof(now)) > 0)
		opened->harvested = now;
	return (Reading){ now.value - before.value, now.enabled - before.enabled,
		          now.running - before.running, now.lost - before.lost };
}

static void add_total(const OpCapture *capture, const Opened *opened, Reading change,
                      OpTally *tally)
{
	guint type = opened->sampler->attr.type;
	gboolean can_be_multiplexed =
		type != PERF_TYPE_SOFTWARE && !is_traced(event_at(capture, opened->sampler->index));

	tally->totals[opened->sampler->index].value += change.value;
	tally->totals[opened->sampler->index].running += change.running;
	tally->totals[opened->sampler->index].enabled +=
		can_be_multiplexed
			? change.enabled / (opened->is_one_of_many ? capture->cpus->len : 1)
			: change.running;
}

void op_capture_harvest(OpCapture *capture, OpTally *tally)
{
	GHashTableIter iter;
	Opened *opened;

	for (g_hash_table_iter_init(&iter, capture->opened);
	     g_hash_table_iter_next(&iter, (void **)&opened, NULL);) {
		Reading change = opened->roles & (ROLE_SAMPLES | ROLE_TOTAL) ? read_change(opened)
		                                                             : (Reading){ 0 };

		/* A hooked event writes nothing, and what it counts as lost may be any task's, or
		 * idle. */
		if (capture->setup.content != OP_SAMPLE_HOOKED ||
		    opened->sampler == &capture->output)
			capture->lost_in_readings += change.lost;
		if (opened->roles & ROLE_TOTAL)
			add_total(capture, opened, change, tally);
	}
	/* Both count the same losses; the records come late. */
	guint64 lost = MAX(capture->lost_in_records, capture->lost_in_readings);

	tally->lost[OP_LOSS_RING_FULL] += lost - capture->lost_harvested;
	capture->lost_harvested = lost;
	if (capture->first_ids)
		g_hash_table_remove_all(capture->first_ids);
}

static gboolean has_stopped_pulse(OpCapture *capture)
{
	guint64 elapsed = op_clock(CLOCK_MONOTONIC) - capture->pulse_time;
	GHashTableIter iter;
	Opened *opened;

	for (g_hash_table_iter_init(&iter, capture->opened);
	     g_hash_table_iter_next(&iter, (void **)&opened, NULL);) {
		if (opened->roles & ROLE_PULSE &&
		    read_change(opened).enabled + PULSE_TOLERANCE < elapsed)
			return TRUE;
	}
	capture->pulse_time = op_clock(CLOCK_MONOTONIC);
	return FALSE;
}

OpCpuChange op_capture_check_cpus(OpCapture *capture, gboolean thorough)
{
	if (capture->follows_tasks ||
	    !(op_cpus_may_have_changed(capture->changes, &capture->changes_seen) || thorough))
		return OP_CPUS_SAME;
	g_autoptr(GArray) online = op_cpus_read("online");

	if (online->len < capture->cpus->len)
		return OP_CPUS_FEWER;
	return online->len > capture->cpus->len ||
	                       memcmp(online->data, capture->cpus->data,
	                              online->len * sizeof(guint32)) != 0 ||
	                       has_stopped_pulse(capture)
	               ? OP_CPUS_UNWATCHED
	               : OP_CPUS_SAME;
}
