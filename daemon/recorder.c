#include <glib-unix.h>
#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "daemon/bpf-names.h"
#include "daemon/recorder-private.h"
#include "daemon/scope.h"
#include "libop/base/arch.h"
#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "libop/base/machine.h"
#include "libop/track/jit.h"

/* A crash costs a block, which lasts less than two seconds. */
#define TICK_MILLISECONDS 550
#define TICKS_IN_A_BLOCK 3
/* After a block with fewer samples the machine is idle, and the next one takes a single tick. */
#define QUIET_SAMPLES 16
/* The hook sends whole stacks until a miss is answered, so the daemon must not wait its turn. */
#define NICENESS (-10)
#define SLICE_NANOSECONDS 200000

static void settle_names(void *all, OpProcess *process)
{
	if (process->jit)
		op_jit_settle(process->jit, GPOINTER_TO_INT(all));
}

gboolean op_recorder_write(OpRecorder *recorder, gboolean sync, GError **error)
{
	g_autoptr(GError) failure = NULL;
	OpTally tally = *op_writer_tally(recorder->writer);
	gboolean is_written = op_writer_flush(recorder->writer, sync, &failure);

	/* A tally that was not written stays for the next block. */
	for (guint cause = 0; is_written && cause < OP_LOSSES; cause++)
		recorder->counts.lost[cause] += tally.lost[cause];
	recorder->counts.samples += is_written ? recorder->block_samples : 0;
	recorder->block_samples = 0;
	/* A board's clock is set after it boots, and a machine may have been suspended. */
	op_tracker_set_time_offset(recorder->tracker,
	                           op_clock(CLOCK_REALTIME) - op_clock(CLOCK_MONOTONIC));
	if (!is_written && !recorder->is_disk_full)
		op_cli_warn("%s. Samples are lost, and counted, until there is room.",
		            failure->message);
	else if (is_written && recorder->is_disk_full)
		op_cli_warn("there is room again, and samples are being written.");
	recorder->is_disk_full = !is_written;
	if (failure)
		g_propagate_error(error, g_steal_pointer(&failure));
	return is_written;
}

static gboolean on_ring(int fd, GIOCondition condition, void *data);

static void watch_rings(OpRecorder *recorder)
{
	g_clear_handle_id(&recorder->ring_source, g_source_remove);
	if (!recorder->capture)
		return;
	recorder->ring_source =
		g_unix_fd_add(op_capture_fd(recorder->capture), G_IO_IN, on_ring, recorder);
	/* Else GLib removes the descriptor and adds it again each time, and wakes for both. */
	g_source_set_can_recurse(g_main_context_find_source_by_id(NULL, recorder->ring_source),
	                         TRUE);
}

/* Comes before each drain, lest an exec on an unwatched CPU give samples the wrong names. */
static void follow_cpus(OpRecorder *recorder, gboolean thorough)
{
	g_autoptr(GError) error = NULL;
	OpCpuChange change = recorder->capture ? op_capture_check_cpus(recorder->capture, thorough)
	                                       : OP_CPUS_UNWATCHED;

	if (change == OP_CPUS_SAME)
		return;
	recorder->is_in_doubt |= change == OP_CPUS_UNWATCHED;
	if (!op_recorder_reattach(recorder, &error))
		op_cli_warn("the CPUs have changed: %s Trying again.", error->message);
	watch_rings(recorder);
}

static void drain(OpRecorder *recorder)
{
	follow_cpus(recorder, FALSE);
	if (recorder->capture)
		op_recorder_drain(recorder);
}

static gboolean on_ring(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *data)
{
	drain(data);
	return G_SOURCE_CONTINUE;
}

static guint64 gather(OpRecorder *recorder, gboolean is_awaited)
{
	guint64 now = op_clock(CLOCK_MONOTONIC);
	OpHook *hook = recorder->capture_setup.hook;

	follow_cpus(recorder, !is_awaited);
	if (recorder->capture) {
		now = op_recorder_drain(recorder);
		op_capture_harvest(recorder->capture, op_writer_tally(recorder->writer));
	}
	if (hook)
		op_hook_harvest(hook, op_writer_tally(recorder->writer));
	op_waits_store(recorder->waits, now);
	op_processes_foreach(recorder->processes, settle_names, GINT_TO_POINTER(is_awaited));
	return now;
}

gboolean op_recorder_dump(OpRecorder *recorder, gboolean sync, GError **error)
{
	gather(recorder, TRUE);
	op_store_drain(recorder->store);
	return op_recorder_write(recorder, sync, error);
}

gboolean op_recorder_finish(OpRecorder *recorder, gboolean sync, GError **error)
{
	follow_cpus(recorder, FALSE);
	if (recorder->capture)
		op_capture_enable(recorder->capture, FALSE);
	return op_recorder_dump(recorder, sync, error);
}

gboolean op_recorder_begin_file(OpRecorder *recorder, GError **error)
{
	g_auto(OpFd) directory = op_session_open_samples(recorder->session, "current", error);

	if (directory < 0 || !op_writer_set_directory(recorder->writer, directory, error))
		return FALSE;
	recorder->file_time = op_clock(CLOCK_MONOTONIC);
	return TRUE;
}

gboolean op_recorder_begin_session(OpRecorder *recorder, guint64 start_time, GError **error)
{
	op_writer_begin_run(recorder->writer, start_time);
	return op_recorder_begin_file(recorder, error);
}

/* Pruning comes first, since it may be what makes room for the new file. */
static void rotate(OpRecorder *recorder)
{
	const OpRecordOptions *options = &recorder->options;
	g_autoptr(GError) error = NULL;

	if (!op_session_prune(recorder->session, options->keep_bytes, options->keep_seconds,
	                      &error) ||
	    !op_recorder_begin_file(recorder, &error) ||
	    !op_session_prune(recorder->session, options->keep_bytes, options->keep_seconds,
	                      &error)) {
		if (!recorder->is_disk_full)
			op_cli_warn("%s", error->message);
	}
}

static void end_block(OpRecorder *recorder)
{
	guint64 now = gather(recorder, FALSE);
	guint64 rotation = recorder->options.rotate_seconds * OP_SECOND;

	recorder->is_quiet = recorder->block_samples < QUIET_SAMPLES;
	op_processes_sweep(recorder->processes, now - OP_SECOND / 2);
	op_files_sweep(recorder->files);
	malloc_trim(0);
	op_recorder_write(recorder, FALSE, NULL);
	if (rotation && now >= recorder->file_time + rotation)
		rotate(recorder);
}

static gboolean on_tick(void *data);

/* Waits for the next tick that has work to do. */
static void await_tick(OpRecorder *recorder, guint ticks)
{
	recorder->ticks += ticks;
	recorder->tick_source = g_timeout_add(ticks * TICK_MILLISECONDS, on_tick, recorder);
}

static gboolean on_tick(void *data)
{
	OpRecorder *recorder = data;
	guint64 rotation = recorder->options.rotate_seconds;
	gboolean rotates_often = rotation && rotation < 2 * TICKS_IN_A_BLOCK;

	if (rotates_often || recorder->ticks % TICKS_IN_A_BLOCK == 0)
		end_block(recorder);
	else
		drain(recorder);
	await_tick(recorder, recorder->is_quiet && !rotates_often ? TICKS_IN_A_BLOCK : 1);
	return G_SOURCE_REMOVE;
}

static void keep_image(void *data, OpCode *code)
{
	if (code->image && !code->is_kept)
		op_store_keep(((OpRecorder *)data)->store, code->image);
	code->is_kept = TRUE;
}

static void make_writer(OpRecorder *recorder, const char *scope)
{
	const OpRecordOptions *options = &recorder->options;
	gboolean is_pc_only = recorder->capture_setup.content == OP_SAMPLE_PC && options->callers;
	OpRunInfo run = { .capture = recorder->capture_setup.hook ? "hook"
		                     : is_pc_only                 ? "pc"
		                                                  : "snapshot",
		          .capture_reason =
		                  recorder->capture_reason ? recorder->capture_reason : "",
		          .scope = scope,
		          .vmlinux = options->vmlinux ? options->vmlinux : "",
		          .separate = options->separate,
		          .start_time = op_clock(CLOCK_REALTIME) };
	OpTrackerSetup setup = { .arch = op_arch_of_kernel(),
		                 .kernel = recorder->kernel,
		                 .callers = options->callers,
		                 .is_depth_chosen = options->callers < OPW_MAX_CALLERS,
		                 .time_offset = run.start_time - op_clock(CLOCK_MONOTONIC),
		                 .is_live = TRUE,
		                 .used = keep_image,
		                 .data = recorder };

	op_events_describe_run(recorder->events, &run);
	setup.writer = recorder->writer = op_writer_new(&run);
	for (guint i = 0; i < recorder->events->len; i++)
		setup.tracepoints |= (((const OpEvent *)recorder->events->pdata[i])->source ==
		                      OP_SOURCE_TRACEPOINT)
		                     << i;
	recorder->tracker = op_tracker_new(&setup);
}

/* Snapshots take a descriptor for each thread and CPU, and every mapped file takes one. */
static void claim_resources(void)
{
	op_raise_file_limit();
	setpriority(PRIO_PROCESS, 0, NICENESS);
	/* Since Linux 6.12 any user's task may ask for short slices, and then runs as soon as it
	 * wakes. */
	struct {
		guint32 size, policy;
		guint64 flags;
		gint32 niceness;
		guint32 priority;
		guint64 slice, deadline, period;
	} attr = { sizeof(attr), SCHED_OTHER, .niceness = getpriority(PRIO_PROCESS, 0),
		   .slice = SLICE_NANOSECONDS };

	if (sched_getscheduler(0) == SCHED_OTHER)
		syscall(SYS_sched_setattr, 0, &attr, 0);
}

static gboolean start(OpRecorder *recorder, GError **error)
{
	const OpRecordOptions *options = &recorder->options;
	g_autofree char *scope = op_scope_describe(&options->scope);

	if (!op_arch_of_kernel())
		return op_fail(error, "opwalk cannot record on this architecture.");
	recorder->events = op_events_resolve(
		(const char *[]){ options->events, NULL },
		&(OpEventOptions){ options->frequency, FALSE, options->off_cpu }, error);
	if (!recorder->events || !op_scope_check(&options->scope, error))
		return FALSE;
	claim_resources();
	if (!op_recorder_attach(recorder, error))
		return FALSE;
	op_name_bpf_programs(recorder->kernel);
	make_writer(recorder, scope);
	op_capture_enable(recorder->capture, TRUE);
	watch_rings(recorder);
	await_tick(recorder, 1);
	return TRUE;
}

OpRecorder *op_recorder_new(const OpRecordOptions *options, OpSession *session, GError **error)
{
	OpRecorder *recorder = g_new0(OpRecorder, 1);

	recorder->options = *options;
	recorder->session = session;
	recorder->pid = getpid();
	recorder->image_patterns = options->images ? g_strsplit(options->images, ",", 0) : NULL;
	recorder->files = op_files_new();
	recorder->holes = op_holes_new();
	recorder->store = op_store_new(session);
	recorder->waits = op_waits_new(op_recorder_store, recorder);
	if (!start(recorder, error))
		g_clear_pointer(&recorder, op_recorder_free);
	return recorder;
}

void op_recorder_free(OpRecorder *recorder)
{
	g_clear_handle_id(&recorder->tick_source, g_source_remove);
	g_clear_handle_id(&recorder->ring_source, g_source_remove);
	op_census_end(recorder);
	g_clear_pointer(&recorder->capture, op_capture_free);
	g_clear_pointer(&recorder->processes, op_processes_free);
	g_clear_pointer(&recorder->pager, op_pager_free);
	g_clear_pointer(&recorder->own_rules, op_rule_table_free);
	g_clear_pointer(&recorder->capture_setup.hook, op_hook_free);
	g_clear_pointer(&recorder->tracker, op_tracker_free);
	g_clear_pointer(&recorder->writer, op_writer_free);
	g_clear_pointer(&recorder->kernel, op_kernel_free);
	g_clear_pointer(&recorder->events, g_ptr_array_unref);
	op_waits_free(recorder->waits);
	op_store_free(recorder->store);
	op_holes_free(recorder->holes);
	op_files_free(recorder->files);
	g_strfreev(recorder->image_patterns);
	g_free(recorder->capture_reason);
	g_free(recorder);
}

void op_recorder_take_counts(OpRecorder *recorder, OpRecorderCounts *counts)
{
	counts->samples += recorder->counts.samples;
	for (guint cause = 0; cause < OP_LOSSES; cause++)
		counts->lost[cause] += recorder->counts.lost[cause];
	recorder->counts = (OpRecorderCounts){ 0 };
}
