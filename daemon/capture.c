#include <sys/ioctl.h>

#include "daemon/capture-private.h"
#include "daemon/cpus.h"
#include "libop/base/machine.h"

static void close_opened(void *data)
{
	Opened *opened = data;

	op_fd_close(&opened->link);
	op_fd_close(&opened->fd);
	g_free(opened);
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
	if (!op_capture_open_events(capture, error))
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

gboolean op_capture_foresees_change(OpCapture *capture, guint32 pid)
{
	return capture->backlog ? op_backlog_foresees_change(capture->backlog, pid)
	                        : op_rings_foresee_change(
					  capture->rings, pid,
					  &(OpRingReader){ find_attributes, .data = capture });
}
