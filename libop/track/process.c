#include "libop/track/process.h"

#include <errno.h>
#include <signal.h>

#include "libop/base/machine.h"
#include "libop/track/jit.h"
#include "libop/track/procfs.h"

/* A process that maps without end gets its space before its first sample. */
#define MAX_PENDING 2048
/* No record tells of an unmapping, so past this many a process is read from /proc again. */
#define MAX_NEW_MAPPINGS 8192

/* Reference-counted, since forks share them. */
typedef struct {
	OpMapRecord map;
	guint64 time;
	char path[];
} PendingMap;

struct OpProcesses {
	OpProcessHooks hooks;
	GHashTable *by_pid;
	OpCode *generated; /* stands for all generated code; the tracker tells processes apart */
};

static void notify(OpProcesses *processes, void (*hook)(void *data, OpProcess *process),
                   OpProcess *process)
{
	if (hook)
		hook(processes->hooks.data, process);
}

static void end_process(OpProcesses *processes, OpProcess *process)
{
	notify(processes, processes->hooks.ended, process);
	g_clear_pointer(&process->jit, op_jit_free);
	g_hash_table_unref(process->tasks);
	g_clear_pointer(&process->space, op_space_free);
	g_clear_pointer(&process->pending, g_ptr_array_unref);
	g_clear_pointer(&process->application, op_code_unref);
	g_free(process->jitdump);
	g_free(process);
}

OpProcesses *op_processes_new(const OpProcessHooks *hooks)
{
	OpProcesses *processes = g_new0(OpProcesses, 1);

	processes->hooks = *hooks;
	processes->by_pid = g_hash_table_new(NULL, NULL);
	processes->generated = op_code_new(OP_IMAGE_ANON, "anon", NULL, NULL);
	return processes;
}

static gboolean forget(void *pid G_GNUC_UNUSED, void *process, void *processes)
{
	end_process(processes, process);
	return TRUE;
}

void op_processes_forget_all(OpProcesses *processes)
{
	g_hash_table_foreach_remove(processes->by_pid, forget, processes);
}

void op_processes_free(OpProcesses *processes)
{
	op_processes_forget_all(processes);
	g_hash_table_unref(processes->by_pid);
	op_code_unref(processes->generated);
	g_free(processes);
}

OpProcess *op_processes_find(const OpProcesses *processes, guint32 pid)
{
	return g_hash_table_lookup(processes->by_pid, GUINT_TO_POINTER(pid));
}

static OpTask *find_task(const OpProcess *process, guint32 tid)
{
	return g_hash_table_lookup(process->tasks, GUINT_TO_POINTER(tid));
}

static OpTask *name_task(OpProcess *process, guint32 tid, const char *comm)
{
	OpTask *task = find_task(process, tid);

	if (!task) {
		task = g_new0(OpTask, 1);
		g_hash_table_insert(process->tasks, GUINT_TO_POINTER(tid), task);
	}
	*task = (OpTask){ .process = process, .tid = tid };
	g_strlcpy(task->comm, comm, sizeof(task->comm));
	return task;
}

static OpProcess *begin_process(OpProcesses *processes, guint32 pid, const char *comm)
{
	OpProcess *earlier = op_processes_find(processes, pid), *process = g_new0(OpProcess, 1);

	process->pid = pid;
	process->tasks = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	process->pending = g_ptr_array_new_with_free_func(g_rc_box_release);
	name_task(process, pid, comm);
	if (earlier)
		end_process(processes, earlier);
	g_hash_table_insert(processes->by_pid, GUINT_TO_POINTER(pid), process);
	notify(processes, processes->hooks.begun, process);
	return process;
}

static void add_mapping(OpProcesses *processes, OpProcess *process, guint32 tid,
                        const OpMapRecord *map, guint64 time)
{
	g_autoptr(OpCode) code =
		processes->hooks.open(processes->hooks.data, process, tid, map, time);
	OpMapping mapping = { map->start, map->end,
		              code ? code->header_size + map->offset : map->start,
		              code ? code : processes->generated };

	/* An exec maps the program first. */
	if (code && !process->application) {
		process->application = op_code_ref(code);
		for (GList *tasks = g_hash_table_get_values(process->tasks); tasks;
		     tasks = g_list_delete_link(tasks, tasks))
			((OpTask *)tasks->data)->writer_epoch = 0;
	}
	if (op_space_map(process->space, &mapping, time))
		notify(processes, processes->hooks.remapped, process);
	/* ARM gives every process this page too, and no event tells of it. */
	if (strcmp(map->path, "[sigpage]") == 0)
		add_mapping(processes, process, tid,
		            &(OpMapRecord){ 0xffff0000, 0xffff1000, .path = "[vectors]" }, time);
}

static void make_space(OpProcesses *processes, OpProcess *process, guint32 tid)
{
	g_autoptr(GPtrArray) pending = g_steal_pointer(&process->pending);

	process->space = op_space_new(processes->hooks.rules);
	for (guint i = 0; i < pending->len; i++) {
		const PendingMap *waiting = pending->pdata[i];

		add_mapping(processes, process, tid, &waiting->map, waiting->time);
	}
}

static void apply_map(OpProcesses *processes, OpProcess *process, const OpRecord *record)
{
	gsize path_size = strlen(record->map.path) + 1;

	/* A JIT maps its dump file only so that profilers learn of it. */
	if (g_str_has_suffix(record->map.path, ".dump") && strstr(record->map.path, "/jit-")) {
		g_free(process->jitdump);
		process->jitdump = g_strdup(record->map.path);
		return;
	}
	if (!process->space && process->pending->len == MAX_PENDING)
		make_space(processes, process, record->tid);
	if (process->space) {
		add_mapping(processes, process, record->tid, &record->map, record->time);
		return;
	}
	PendingMap *waiting = g_rc_box_alloc(sizeof(PendingMap) + path_size);

	waiting->map = record->map;
	waiting->map.path = memcpy(waiting->path, record->map.path, path_size);
	waiting->time = record->time;
	g_ptr_array_add(process->pending, waiting);
}

static void *share_pending(const void *waiting, void *unused G_GNUC_UNUSED)
{
	return g_rc_box_acquire((void *)waiting);
}

static const char *comm_of(const OpProcess *process, guint32 tid)
{
	const OpTask *task = find_task(process, tid);

	return (task ? task : find_task(process, process->pid))->comm;
}

/* A thread that ran before the recording has no task until it is needed. */
static const char *inherited_comm(const OpProcesses *processes, OpProcess *parent, guint32 tid)
{
	if (processes->hooks.is_live && !find_task(parent, tid)) {
		g_autofree char *comm = op_procfs_comm(tid);

		if (comm)
			name_task(parent, tid, comm);
	}
	return comm_of(parent, tid);
}

static void apply_fork(OpProcesses *processes, const OpRecord *record)
{
	OpProcess *parent = op_processes_find(processes, record->parent.pid);
	OpProcess *child = op_processes_find(processes, record->pid);

	if (record->pid != record->tid) {
		if (child && !find_task(child, record->tid))
			name_task(child, record->tid,
			          inherited_comm(processes, child, record->parent.tid));
		return;
	}
	if (child && child->known_since > record->time)
		return;
	/* What was read of the parent later need not hold for the child. */
	if (!parent || parent == child || parent->known_since > record->time) {
		if (child && processes->hooks.is_live) {
			g_hash_table_remove(processes->by_pid, GUINT_TO_POINTER(record->pid));
			end_process(processes, child);
		}
		return;
	}
	child = begin_process(processes, record->pid,
	                      inherited_comm(processes, parent, record->parent.tid));
	child->scanned = parent->scanned;
	if (!parent->space) {
		g_ptr_array_extend(child->pending, parent->pending, share_pending, NULL);
		return;
	}
	g_clear_pointer(&child->pending, g_ptr_array_unref);
	child->space = op_space_copy(parent->space);
	child->application = parent->application ? op_code_ref(parent->application) : NULL;
}

static void apply_exit(OpProcess *process, const OpRecord *record)
{
	OpTask *task = find_task(process, record->tid);

	if (task)
		task->exit_time = record->time;
	if (record->tid == record->pid)
		process->exit_time = record->time;
}

void op_processes_apply(OpProcesses *processes, const OpRecord *record)
{
	/* Pid 0 is any process outside our namespace. */
	if (record->pid == 0)
		return;
	if (record->kind == OP_RECORD_FORK) {
		apply_fork(processes, record);
		return;
	}
	if (record->kind == OP_RECORD_EXEC) {
		begin_process(processes, record->pid, record->comm)->is_fresh = TRUE;
		return;
	}
	OpProcess *process = op_processes_find(processes, record->pid);

	/* A file tells of running processes by their names and mappings alone. */
	if (!process && !processes->hooks.is_live)
		process = begin_process(processes, record->pid, "");
	if (!process)
		return;
	if (record->kind == OP_RECORD_MAP && !record->in_kernel)
		apply_map(processes, process, record);
	else if (record->kind == OP_RECORD_COMM)
		name_task(process, record->tid, record->comm);
	else if (record->kind == OP_RECORD_EXIT)
		apply_exit(process, record);
}

static void apply_scanned(void *processes, const OpRecord *scanned)
{
	OpRecord record = *scanned;

	record.time = op_clock(CLOCK_MONOTONIC);
	if (record.kind == OP_RECORD_EXEC)
		begin_process(processes, record.pid, record.comm)->known_since = record.time;
	else
		op_processes_apply(processes, &record);
	/* Another thread stands in for a main one that has exited, of which no record will tell. */
	if (record.tid != record.pid)
		op_processes_find(processes, record.pid)->exit_time = record.time;
}

void op_processes_scan(OpProcesses *processes, guint32 pid)
{
	op_procfs_describe(pid, apply_scanned, processes);
}

static OpProcess *meet_process(OpProcesses *processes, guint32 pid)
{
	if (processes->hooks.is_live)
		op_processes_scan(processes, pid);
	OpProcess *process = op_processes_find(processes, pid);

	if (!process) {
		process = begin_process(processes, pid, pid ? "[exited]" : "swapper");
		process->exit_time = processes->hooks.is_live ? op_clock(CLOCK_MONOTONIC) : 0;
	}
	return process;
}

OpTask *op_processes_task(OpProcesses *processes, guint32 pid, guint32 tid)
{
	OpProcess *process = op_processes_find(processes, pid);

	if (G_UNLIKELY(!process))
		process = meet_process(processes, pid);
	if (G_UNLIKELY(!process->space))
		make_space(processes, process, tid);
	OpTask *task = find_task(process, tid);

	if (G_LIKELY(task))
		return task;
	g_autofree char *comm = processes->hooks.is_live ? op_procfs_comm(tid) : NULL;

	task = name_task(process, tid, comm ? comm : comm_of(process, pid));
	if (!comm && processes->hooks.is_live)
		task->exit_time = op_clock(CLOCK_MONOTONIC);
	return task;
}

void op_processes_foreach(OpProcesses *processes, void (*func)(void *data, OpProcess *process),
                          void *data)
{
	GHashTableIter iter;
	void *process;

	for (g_hash_table_iter_init(&iter, processes->by_pid);
	     g_hash_table_iter_next(&iter, NULL, &process);)
		func(data, process);
}

static gboolean has_task_ended(void *tid G_GNUC_UNUSED, void *value, void *time)
{
	const OpTask *task = value;

	return task->tid != task->process->pid && task->exit_time &&
	       task->exit_time < *(guint64 *)time;
}

/* Other threads may outlive the main one, and only a file tells of all of them. */
static gboolean has_process_ended(const OpProcesses *processes, const OpProcess *process,
                                  guint64 time)
{
	if (!process->exit_time || process->exit_time >= time)
		return FALSE;
	if (!processes->hooks.is_live)
		return g_hash_table_size(process->tasks) == 1;
	return (gint32)process->pid <= 0 || (kill(process->pid, 0) < 0 && errno == ESRCH);
}

static guint count_mappings(const OpProcess *process)
{
	guint count = 0;

	if (process->space)
		op_space_mappings(process->space, &count);
	return count;
}

static void drop_dead_mappings(OpProcesses *processes, guint32 pid)
{
	guint64 exit_time = op_processes_find(processes, pid)->exit_time;

	op_processes_scan(processes, pid);
	OpProcess *process = op_processes_find(processes, pid);

	process->exit_time = exit_time;
	process->scanned = count_mappings(process);
}

void op_processes_sweep(OpProcesses *processes, guint64 time)
{
	GSList *bloated = NULL;
	GHashTableIter iter;
	OpProcess *process;

	for (g_hash_table_iter_init(&iter, processes->by_pid);
	     g_hash_table_iter_next(&iter, NULL, (void **)&process);) {
		if (has_process_ended(processes, process, time)) {
			g_hash_table_iter_remove(&iter);
			end_process(processes, process);
		} else {
			g_hash_table_foreach_remove(process->tasks, has_task_ended, &time);
			if (processes->hooks.is_live &&
			    count_mappings(process) > 2 * process->scanned + MAX_NEW_MAPPINGS)
				bloated = g_slist_prepend(bloated, GUINT_TO_POINTER(process->pid));
		}
	}
	for (; bloated; bloated = g_slist_delete_link(bloated, bloated))
		drop_dead_mappings(processes, GPOINTER_TO_UINT(bloated->data));
}
