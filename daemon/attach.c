/* Gets the kernel to send a recorder the samples of its scope. */
#include "daemon/recorder-private.h"
#include "daemon/scope.h"
#include "libop/base/error.h"
#include "libop/track/kallsyms.h"
#include "libop/track/procfs.h"

/* Threads are listed again until no new one turns up, but a busy server never stops. */
#define MAX_LISTINGS 8
#define ORDINARY_MAPPINGS 256

static OpCode *open_code(void *data, const OpProcess *process, guint32 tid, const OpMapRecord *map,
                         guint64 time)
{
	guint count;

	op_space_mappings(process->space, &count);
	return op_files_open(((OpRecorder *)data)->files, tid, map, time,
	                     count > ORDINARY_MAPPINGS);
}

static void on_begun(void *data, OpProcess *process)
{
	op_pager_begin(((OpRecorder *)data)->pager, process);
}

static void on_remapped(void *data, OpProcess *process)
{
	op_pager_remap(((OpRecorder *)data)->pager, process);
}

static void on_ended(void *data, OpProcess *process)
{
	op_pager_end(((OpRecorder *)data)->pager, process);
}

static void make_processes(OpRecorder *recorder)
{
	OpProcessHooks hooks = { .is_live = TRUE, .open = open_code, .data = recorder };

	if (recorder->capture_setup.hook) {
		recorder->pager = op_pager_new(op_hook_tables(recorder->capture_setup.hook));
		hooks.rules = op_pager_rules(recorder->pager);
		hooks.begun = on_begun;
		hooks.remapped = on_remapped;
		hooks.ended = on_ended;
	} else {
		hooks.rules = recorder->own_rules = op_rule_table_new();
	}
	recorder->processes = op_processes_new(&hooks);
}

static void forget_processes(OpRecorder *recorder)
{
	op_census_end(recorder);
	op_processes_forget_all(recorder->processes);
}

void op_recorder_rescan(OpRecorder *recorder)
{
	g_autoptr(GArray) pids = op_scope_processes(&recorder->options.scope);

	forget_processes(recorder);
	for (guint i = 0; i < pids->len; i++)
		op_processes_scan(recorder->processes, g_array_index(pids, guint32, i));
	recorder->is_in_doubt = FALSE;
}

static gboolean follow_process(OpRecorder *recorder, guint32 pid, GError **error)
{
	OpHook *hook = recorder->capture_setup.hook;

	if (hook && !op_hook_add_root(hook, pid, error))
		return FALSE;
	g_autoptr(GArray) threads = op_procfs_threads(pid);

	for (guint i = 0; i < threads->len; i++) {
		guint32 tid = g_array_index(threads, guint32, i);

		if (g_hash_table_add(recorder->followed, GUINT_TO_POINTER(tid)) &&
		    !op_capture_follow(recorder->capture, tid, error))
			return FALSE;
	}
	return TRUE;
}

/* Returns the processes of the scope. */
static GArray *follow_scope(OpRecorder *recorder, GError **error)
{
	const OpScope *scope = &recorder->options.scope;

	for (guint listing = 1;; listing++) {
		g_autoptr(GArray) pids = op_scope_processes(scope);
		guint known = g_hash_table_size(recorder->followed);

		for (guint i = 0; op_scope_is_tree(scope) && i < pids->len; i++) {
			if (!follow_process(recorder, g_array_index(pids, guint32, i), error))
				return NULL;
		}
		if (scope->kind != OP_SCOPE_PID || known == g_hash_table_size(recorder->followed) ||
		    listing == MAX_LISTINGS)
			return g_steal_pointer(&pids);
		/* The records tell which new threads have inherited their events. */
		recorder->has_forked = FALSE;
		op_recorder_drain(recorder);
		/* With the hook they tell of every fork since before the listing. */
		if (recorder->capture_setup.hook && !recorder->has_forked)
			return g_steal_pointer(&pids);
	}
}

static gboolean open_capture(OpRecorder *recorder, GError **error)
{
	recorder->capture = op_capture_new(&recorder->capture_setup, error);
	if (!recorder->capture)
		return FALSE;
	recorder->followed = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) pids = follow_scope(recorder, error);

	g_clear_pointer(&recorder->followed, g_hash_table_unref);
	if (pids && recorder->options.scope.kind != OP_SCOPE_COMMAND)
		op_census_begin(recorder, pids);
	return pids != NULL;
}

static gboolean attach_hook(OpRecorder *recorder, GError **error)
{
	OpCaptureSetup *setup = &recorder->capture_setup;

	if (op_hook_needs_snapshots(setup->hook))
		setup->content = recorder->options.callers ? OP_SAMPLE_SNAPSHOT : OP_SAMPLE_PC;
	make_processes(recorder);
	if (open_capture(recorder, error))
		return TRUE;
	g_clear_pointer(&recorder->capture, op_capture_free);
	g_clear_pointer(&recorder->processes, op_processes_free);
	g_clear_pointer(&recorder->pager, op_pager_free);
	g_clear_pointer(&setup->hook, op_hook_free);
	return FALSE;
}

static gboolean attach_snapshots(OpRecorder *recorder, const char *why_no_hook, GError **error)
{
	gboolean is_user_only = op_attr_fit_permissions(recorder->events);
	gboolean has_snapshots = op_attr_has_snapshots();

	recorder->capture_setup.content =
		has_snapshots && recorder->options.callers ? OP_SAMPLE_SNAPSHOT : OP_SAMPLE_PC;
	recorder->capture_reason = g_strconcat(
		why_no_hook, has_snapshots ? "" : "; this kernel cannot copy a user's stack",
		is_user_only
			? "; kernel.perf_event_paranoid keeps time in the kernel from this user"
			: "",
		NULL);
	make_processes(recorder);
	return open_capture(recorder, error);
}

static void *make_kernel(void *data)
{
	const OpRecordOptions *options = data;
	OpKernel *kernel = op_kernel_new_live();

	if (options->kernel_end && op_kernel_code(kernel)->info.identity.kind == OP_IDENTITY_NONE)
		op_kernel_add(kernel, options->kernel_start, options->kernel_end,
		              &(OpImageInfo){ OP_IMAGE_KERNEL, op_kallsyms_identity(), "kallsyms" },
		              NULL);
	return kernel;
}

gboolean op_recorder_attach(OpRecorder *recorder, GError **error)
{
	g_autoptr(GError) refusal = NULL;
	gboolean wants_hook = recorder->options.capture != OP_CAPTURE_SNAPSHOT;
	/* The first reading of a kernel's names takes as long as loading the hook. */
	GThread *kernel = g_thread_new("kernel", make_kernel, &recorder->options);
	OpHook *hook =
		wants_hook ? op_hook_new(&recorder->options, recorder->events, &refusal) : NULL;

	recorder->kernel = g_thread_join(kernel);
	recorder->capture_setup =
		(OpCaptureSetup){ &recorder->options, recorder->events, hook, OP_SAMPLE_HOOKED };
	if (!wants_hook)
		return attach_snapshots(recorder, "chosen with --capture", error);
	if (hook && attach_hook(recorder, &refusal))
		return TRUE;
	if (recorder->options.capture == OP_CAPTURE_HOOK)
		return op_fail(error,
		               "--capture=hook is not possible, and without it opwalk would try "
		               "snapshots: %s",
		               refusal->message);
	return attach_snapshots(recorder, refusal->message, error);
}

gboolean op_recorder_reattach(OpRecorder *recorder, GError **error)
{
	if (recorder->capture) {
		op_capture_enable(recorder->capture, FALSE);
		op_recorder_drain(recorder);
		op_capture_harvest(recorder->capture, op_writer_tally(recorder->writer));
	}
	op_waits_forget(recorder->waits);
	forget_processes(recorder);
	g_clear_pointer(&recorder->capture, op_capture_free);
	if (!open_capture(recorder, error)) {
		g_clear_pointer(&recorder->capture, op_capture_free);
		return FALSE;
	}
	op_capture_enable(recorder->capture, TRUE);
	return TRUE;
}
