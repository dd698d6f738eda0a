#include "daemon/attributes.h"

#include <errno.h>

#include "daemon/rings.h"
#include "libop/base/arch.h"
#include "libop/base/error.h"

/* The kernel cuts this down to what fits a record. */
#define MAX_SNAPSHOT_BYTES 65528
/* A ring reserves room for a whole snapshot, however little of it is used. */
#define MIN_SNAPSHOTS_IN_A_RING 8

static struct perf_event_attr software(guint64 config)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE, .config = config };

	op_rings_prepare_attr(&attr);
	return attr;
}

static void ask_for_snapshots(struct perf_event_attr *attr, gsize ring_bytes)
{
	const struct opw_arch *arch = op_arch_of_kernel();

	attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attr->sample_stack_user = MIN(MAX_SNAPSHOT_BYTES, ring_bytes / MIN_SNAPSHOTS_IN_A_RING);
	if (!arch || !arch->perf.slot_size)
		return;
	attr->sample_regs_user = 1ULL << arch->perf.pc;
	for (guint reg = 0; reg < arch->reg_count; reg++) {
		if (arch->perf.regs[reg] != OPW_NO_REG)
			attr->sample_regs_user |= 1ULL << arch->perf.regs[reg];
	}
}

struct perf_event_attr op_attr_sampler(const OpEvent *event, OpSampleContent content,
                                       gsize ring_bytes)
{
	struct perf_event_attr attr = event->attr;

	attr.disabled = 1;
	attr.exclude_idle = event->info.is_timer;
	attr.context_switch = event->source == OP_SOURCE_OFF_CPU;
	attr.read_format =
		PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_LOST;
	/* Asked for its period, a software event with a fixed one samples every time. */
	attr.sample_type = attr.freq ? PERF_SAMPLE_PERIOD : 0;
	if (content != OP_SAMPLE_HOOKED) {
		attr.sample_type |=
			PERF_SAMPLE_IP | (attr.exclude_kernel ? 0 : PERF_SAMPLE_CALLCHAIN);
		attr.exclude_callchain_user = 1;
	}
	if (content == OP_SAMPLE_SNAPSHOT)
		ask_for_snapshots(&attr, ring_bytes);
	op_rings_prepare_attr(&attr);
	return attr;
}

struct perf_event_attr op_attr_counter(const OpEvent *event)
{
	struct perf_event_attr attr = event->attr;

	attr.disabled = 1;
	attr.freq = 0;
	attr.sample_period = 0;
	attr.precise_ip = 0;
	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	return attr;
}

struct perf_event_attr op_attr_tasks(void)
{
	struct perf_event_attr attr = software(PERF_COUNT_SW_DUMMY);

	attr.exclude_kernel = 1;
	attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = 1;
	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	return attr;
}

struct perf_event_attr op_attr_output(gboolean is_urgent)
{
	struct perf_event_attr attr = software(PERF_COUNT_SW_BPF_OUTPUT);

	attr.sample_type |= PERF_SAMPLE_RAW;
	attr.sample_period = 1;
	attr.wakeup_events = is_urgent;
	attr.read_format =
		PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_LOST;
	return attr;
}

/* On CPU 0 as a whole, which spares the kernel its slow switch to counting by task. */
static int probe(struct perf_event_attr attr)
{
	attr.disabled = 1;
	g_auto(OpFd) fd = op_perf_open(&attr, -1, 0, 0);

	if (fd < 0 && (errno == EACCES || errno == EPERM))
		fd = op_perf_open(&attr, 0, -1, 0);
	return fd < 0 ? errno : 0;
}

gboolean op_attr_has_snapshots(void)
{
	struct perf_event_attr attr = software(PERF_COUNT_SW_CPU_CLOCK);

	attr.exclude_kernel = 1;
	ask_for_snapshots(&attr, G_MAXSIZE);
	int cause = probe(attr);

	return cause == 0 || cause == EACCES || cause == EPERM;
}

gboolean op_attr_fit_permissions(GPtrArray *events)
{
	gboolean is_limited = FALSE;

	if (probe(software(PERF_COUNT_SW_DUMMY)) != EACCES)
		return FALSE;
	for (guint i = 0; i < events->len; i++) {
		OpEvent *event = events->pdata[i];

		if (event->attr.exclude_kernel || event->attr.exclude_user ||
		    op_perf_is_kernel_only(&event->attr))
			continue;
		event->attr.exclude_kernel = event->attr.exclude_hv = 1;
		event->info.kernel = FALSE;
		is_limited = TRUE;
	}
	return is_limited;
}
