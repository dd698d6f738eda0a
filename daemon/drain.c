/* What a recorder does with each record from the rings. */
#include <fnmatch.h>

#include "daemon/recorder-private.h"
#include "libop/base/machine.h"

static gboolean is_wanted_image(const OpRecorder *recorder, const OpCode *code)
{
	if (!code)
		return FALSE;
	const char *path = code->info.path, *slash = strrchr(path, '/');

	for (char **pattern = recorder->image_patterns; *pattern; pattern++) {
		if (fnmatch(*pattern, strchr(*pattern, '/') || !slash ? path : slash + 1, 0) == 0)
			return TRUE;
	}
	return FALSE;
}

/* --image picks by the program or by the sampled image. */
static gboolean is_wanted(const OpRecorder *recorder, const OpProcess *process,
                          const OpStack *stack)
{
	if (!recorder->image_patterns || is_wanted_image(recorder, process->application))
		return TRUE;
	if (stack->kernel_count)
		return is_wanted_image(recorder, op_kernel_code(recorder->kernel)) ||
		       (recorder->options.vmlinux &&
		        g_strv_contains((const char *const *)recorder->image_patterns,
		                        recorder->options.vmlinux));
	const OpMapping *mapping =
		stack->user_count ? op_space_find(process->space, stack->user[0]) : NULL;

	return mapping && is_wanted_image(recorder, mapping->code);
}

static void store(OpRecorder *recorder, OpTask *task, const OpSample *sample, const OpStack *stack)
{
	if (!is_wanted(recorder, task->process, stack))
		return;
	op_tracker_store(recorder->tracker, task, *sample, stack);
	if (++recorder->block_samples == recorder->options.block_samples ||
	    op_writer_is_full(recorder->writer))
		op_recorder_write(recorder, FALSE, NULL);
}

void op_recorder_store(void *data, guint32 pid, guint32 tid, const OpSample *sample,
                       const OpStack *stack)
{
	OpRecorder *recorder = data;

	store(recorder, op_processes_task(recorder->processes, pid, tid), sample, stack);
}

/* Pid 0 is the idle task, or one outside our namespace. Until its exec, a command is still us. */
static gboolean is_in_scope(const OpRecorder *recorder, const OpRecord *record,
                            const OpSampler *sampler)
{
	return record->pid != 0 && record->pid != recorder->pid &&
	       recorder->options.scope.kind != OP_SCOPE_COMMAND &&
	       (!sampler->may_be_foreign || op_processes_find(recorder->processes, record->pid));
}

static void take_sample(OpRecorder *recorder, const OpRecord *record, const OpSampler *sampler)
{
	const struct opw_sample *hooked = op_hook_sample(record);
	OpSample sample = { .time = record->time,
		            .count = 1,
		            .cpu = record->cpu,
		            .event = hooked ? hooked->event : sampler->index };
	const OpEvent *event = recorder->events->pdata[sample.event];
	gboolean is_reaped = hooked && (record->pid == G_MAXUINT32 || record->tid == G_MAXUINT32);
	OpTask *task =
		recorder->is_in_doubt ? NULL
		: is_reaped
			? op_processes_task(recorder->processes, hooked->task >> 32, hooked->task)
			: op_processes_task(recorder->processes, record->pid, record->tid);

	if (!task || (record->time < task->process->known_since && task->process->application)) {
		op_writer_tally(recorder->writer)->lost[OP_LOSS_MAPPINGS]++;
		return;
	}
	/* A timer that fires late has not seen more of the program: the machine was taken away. */
	if (event->attr.freq && !event->info.is_timer)
		sample.period = hooked ? hooked->period : record->sample.period;
	else
		sample.period = event->attr.freq ? OP_SECOND / event->attr.sample_freq
		                                 : event->attr.sample_period;
	if (hooked ? hooked->in_kernel : record->in_kernel)
		sample.flags |= OP_SAMPLE_KERNEL;
	if (!hooked)
		op_holes_fill(recorder->holes, record->tid,
		              op_tracker_unwind(recorder->tracker, task->process, record,
		                                &sampler->attr, &recorder->stack));
	else if (op_pager_unwind(recorder->pager, recorder->tracker, task->process, record,
	                         &recorder->stack))
		sample.flags |= OP_SAMPLE_BY_HOOK;
	if (event->source != OP_SOURCE_OFF_CPU)
		store(recorder, task, &sample, &recorder->stack);
	else if (!task->exit_time && record->tid != G_MAXUINT32)
		op_waits_begin(recorder->waits, record, &sample, &recorder->stack);
}

static void take_record(void *data, const OpRecord *record, OpRingKind ring,
                        const OpSampler *sampler)
{
	OpRecorder *recorder = data;
	OpScope *scope = &recorder->options.scope;

	switch (record->kind) {
	case OP_RECORD_SAMPLE:
		op_census_need(recorder, record->pid);
		if (is_in_scope(recorder, record, sampler) &&
		    !op_pager_hold(recorder->pager, record))
			take_sample(recorder, record, sampler);
		return;
	case OP_RECORD_SWITCH_IN:
	case OP_RECORD_SWITCH_OUT:
		op_waits_switch(recorder->waits, record);
		return;
	case OP_RECORD_THROTTLE:
		op_writer_tally(recorder->writer)->throttles++;
		return;
	case OP_RECORD_KERNEL_SYMBOL:
		op_kernel_set_program(recorder->kernel, record->map.start, record->map.end,
		                      record->map.path);
		return;
	case OP_RECORD_LOST:
		op_waits_forget(recorder->waits);
		recorder->is_in_doubt |= ring == OP_RING_TASKS;
		break;
	case OP_RECORD_FORK:
		op_census_need(recorder, record->parent.pid);
		if (recorder->followed &&
		    g_hash_table_contains(recorder->followed,
		                          GUINT_TO_POINTER(record->parent.tid))) {
			g_hash_table_add(recorder->followed, GUINT_TO_POINTER(record->tid));
			recorder->has_forked = TRUE;
		}
		break;
	default:
		break;
	}
	/* From its exec on, which may be among the lost records, a command is a running process. */
	if (scope->kind == OP_SCOPE_COMMAND &&
	    (recorder->is_in_doubt ||
	     (record->kind == OP_RECORD_EXEC && record->pid == scope->pid)))
		scope->kind = OP_SCOPE_PID;
	op_processes_apply(recorder->processes, record);
}

guint64 op_recorder_drain(OpRecorder *recorder)
{
	guint64 now = op_clock(CLOCK_MONOTONIC);

	op_kernel_recheck(recorder->kernel, now);
	op_capture_drain(recorder->capture, now, take_record, recorder);
	if (recorder->is_in_doubt)
		op_recorder_rescan(recorder);
	/* A new program must be opened before it is deleted, while a known one can wait. */
	if (recorder->capture_setup.hook)
		op_hook_set_patient(recorder->capture_setup.hook,
		                    op_files_are_settled(recorder->files, now));
	return now;
}
