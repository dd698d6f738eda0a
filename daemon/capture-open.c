#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include "daemon/capture-private.h"
#include "libop/base/machine.h"

#define MIB (G_GUINT64_CONSTANT(1) << 20)
#define ORDINARY_RATE 2000
#define ANY (-1)

/* Where an event counts. */
typedef struct {
	int pid;
	int cpu_index;
	gulong flags;
} Place;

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
		                sampler ? op_capture_event(capture, sampler->index)->info.name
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
	                                        !op_hook_counts(op_capture_event(capture, index))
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
	const OpEvent *event = op_capture_event(capture, index);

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
		if (hook ? op_hook_traces(op_capture_event(capture, i))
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
	const OpEvent *event = op_capture_event(capture, index);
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
	/* A counter at a frequency starts with a burst, which as snapshots fills 1 MiB. */
	guint64 least = capture->setup.content == OP_SAMPLE_SNAPSHOT ? 2 * MIB : MIB;
	guint64 most = op_machine_is_small() ? least : MAX(2 * MIB, 256 * MIB / capture->cpus->len);
	guint64 wanted = 2 * least;

	for (guint i = 0; i < capture->setup.events->len; i++) {
		const OpEventInfo *info = &op_capture_event(capture, i)->info;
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

gboolean op_capture_open_events(OpCapture *capture, GError **error)
{
	const OpScope *scope = &capture->setup.options->scope;

	if (scope->kind == OP_SCOPE_CGROUP &&
	    (capture->cgroup = open(scope->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return op_fail_errno(error, "cannot open the cgroup %s", scope->name);
	capture->rings = op_rings_new(capture->cpus, choose_ring_sizes(capture), error);
	if (!capture->rings)
		return FALSE;
	for (guint i = 0; i < capture->setup.events->len; i++) {
		const OpEvent *event = op_capture_event(capture, i);

		/* No child can inherit a uprobe: the kernel would seek its path there. */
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
		if (op_hook_traces(op_capture_event(capture, i)) && !open_traced(capture, i, error))
			return FALSE;
	}
	capture->pulse_time = op_clock(CLOCK_MONOTONIC);
	return TRUE;
}
