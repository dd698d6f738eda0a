#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "daemon/ocount.h"
#include "libop/base/error.h"
#include "libop/track/procfs.h"

static void close_counter(gpointer counter)
{
	op_fd_close(&((OpCounter *)counter)->fd);
}

static gboolean follows_children(OpCountScope scope)
{
	return scope == OP_COUNT_COMMAND || scope == OP_COUNT_PROCESSES;
}

/* Counting only user mode is better than nothing, and the row's name then says so. */
static gboolean may_narrow(const OpCounters *counters, const OpEvent *event)
{
	return counters->counters->len < counters->events->len &&
	       !op_scope_is_cpus(counters->scope) && !event->has_modes &&
	       event->source == OP_SOURCE_COUNTER && !op_perf_is_kernel_only(&event->attr);
}

static gboolean open_counter(OpCounters *counters, guint index, guint32 place, GError **error)
{
	OpEvent *event = counters->events->pdata[index];
	struct perf_event_attr *attr = &event->attr;
	int pid = op_scope_is_cpus(counters->scope) ? -1 : (int)place;
	int cpu = op_scope_is_cpus(counters->scope) ? (int)place : -1;

	attr->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	attr->disabled = 1;
	attr->enable_on_exec = counters->scope == OP_COUNT_COMMAND;
	attr->inherit = follows_children(counters->scope);
	if (attr->inherit && event->source == OP_SOURCE_CALL)
		return op_fail(error,
		               "The kernel cannot pass %s on to new threads and processes. Count "
		               "it with --thread-list, or record it with operf.",
		               event->info.name);

	OpCounter counter = { op_perf_open(attr, pid, cpu, 0), place, index };
	if (counter.fd < 0 && errno == EACCES && may_narrow(counters, event)) {
		attr->exclude_kernel = attr->exclude_hv = 1;
		event->info.kernel = FALSE;
		event->has_modes = TRUE;
		counter.fd = op_perf_open(attr, pid, cpu, 0);
	}
	if (counter.fd < 0)
		return op_perf_explain(attr, pid, event->info.name, error);
	g_array_append_val(counters->counters, counter);
	return TRUE;
}

static gboolean open_place(OpCounters *counters, guint32 place, GError **error)
{
	guint before = counters->counters->len;
	g_autoptr(GError) failure = NULL;

	for (guint i = 0; i < counters->events->len && !failure; i++)
		open_counter(counters, i, place, &failure);
	if (!failure)
		return TRUE;

	/* A thread that we listed ourselves may have ended since. */
	g_array_set_size(counters->counters, before);
	if (counters->scope == OP_COUNT_PROCESSES && failure->code == ESRCH)
		return TRUE;
	g_propagate_error(error, g_steal_pointer(&failure));
	return FALSE;
}

static GArray *list_threads(const GArray *pids, GError **error)
{
	g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(guint32));

	for (guint i = 0; i < pids->len; i++) {
		guint32 pid = g_array_index(pids, guint32, i);

		if (!op_procfs_status(pid, "Tgid", &pid)) {
			op_fail(error, "There is no process %u.", pid);
			return NULL;
		}
		g_autoptr(GArray) tree = op_procfs_tree(pid);
		for (guint j = 0; j < tree->len; j++) {
			g_autoptr(GArray) threads =
				op_procfs_threads(g_array_index(tree, guint32, j));

			g_array_append_vals(all, threads->data, threads->len);
		}
	}
	return g_steal_pointer(&all);
}

OpCounters *op_counters_open(OpCountScope scope, const GArray *ids, GPtrArray *events,
                             GError **error)
{
	g_autoptr(GArray) threads = NULL;
	g_autoptr(GHashTable) opened = g_hash_table_new(NULL, NULL);
	g_autoptr(OpCounters) counters = g_new(OpCounters, 1);

	*counters = (OpCounters){ scope, g_ptr_array_ref(events),
		                  g_array_new(FALSE, FALSE, sizeof(OpCounter)) };
	g_array_set_clear_func(counters->counters, close_counter);
	if (scope == OP_COUNT_PROCESSES) {
		threads = list_threads(ids, error);
		if (!threads)
			return NULL;
		ids = threads;
	}
	for (guint i = 0; i < ids->len; i++) {
		guint32 place = g_array_index(ids, guint32, i);

		if (g_hash_table_add(opened, GUINT_TO_POINTER(place)) &&
		    !open_place(counters, place, error))
			return NULL;
	}
	for (guint i = 0; scope != OP_COUNT_COMMAND && i < counters->counters->len; i++)
		ioctl(g_array_index(counters->counters, OpCounter, i).fd, PERF_EVENT_IOC_ENABLE, 0);
	return g_steal_pointer(&counters);
}

void op_counters_free(OpCounters *counters)
{
	if (!counters)
		return;
	g_array_unref(counters->counters);
	g_ptr_array_unref(counters->events);
	g_free(counters);
}

gboolean op_counters_read(OpCounters *counters, GError **error)
{
	for (guint i = 0; i < counters->counters->len; i++) {
		OpCounter *counter = &g_array_index(counters->counters, OpCounter, i);
		OpReading before = counter->total, now;

		if (read(counter->fd, &now, sizeof(now)) != sizeof(now))
			return op_fail_errno(error, "Cannot read a counter");
		counter->total = now;
		counter->latest =
			(OpReading){ now.value - before.value, now.enabled - before.enabled,
			             now.running - before.running };
	}
	return TRUE;
}
