#include "libop/track/jit.h"
#include "libop/track/tracker-private.h"

OpTracker *op_tracker_new(const OpTrackerSetup *setup)
{
	OpTracker *tracker = g_new0(OpTracker, 1);

	tracker->setup = *setup;
	tracker->unknown = op_code_new(OP_IMAGE_UNKNOWN, "[unknown]", NULL, NULL);
	tracker->kernel_gap =
		op_code_new(OP_IMAGE_UNKNOWN_KERNEL, "[missing-kernel-frames]", NULL, NULL);
	return tracker;
}

void op_tracker_free(OpTracker *tracker)
{
	op_code_unref(tracker->unknown);
	op_code_unref(tracker->kernel_gap);
	g_free(tracker);
}

void op_tracker_set_time_offset(OpTracker *tracker, guint64 offset)
{
	tracker->setup.time_offset = offset;
}

static OpFrame place_user_frame(OpTracker *tracker, OpProcess *process, const OpMapping *mapping,
                                guint64 pc, guint64 time, guint32 epoch)
{
	if (G_UNLIKELY(!mapping))
		return (OpFrame){ 0, op_tracker_number(tracker, tracker->unknown, epoch) };
	if (G_UNLIKELY(mapping->code->info.kind == OP_IMAGE_ANON))
		return op_jit_place(
			op_jit_of(process, tracker->setup.writer, tracker->setup.is_live), mapping,
			pc, time);
	return (OpFrame){ op_mapping_offset(mapping, pc),
		          op_tracker_number(tracker, mapping->code, epoch) };
}

/* Whether a walk failed at once because the address space was being replaced or torn down. */
static gboolean is_in_exec_or_exit(OpTracker *tracker, const OpTask *task, const OpStack *stack,
                                   guint64 time)
{
	/* A link register gives one caller without any stack. */
	guint in_registers =
		tracker->setup.arch && tracker->setup.arch->abi.link != OPW_NO_REG ? 2 : 1;

	return opw_end_is_truncated(stack->end) && stack->end != OPW_END_DEPTH_LIMIT &&
	       stack->user_count <= in_registers && stack->kernel_count &&
	       (task->exit_time || (task->process->is_fresh && stack->end == OPW_END_NO_MAPPING) ||
	        op_tracker_is_in_exec_or_exit(tracker, stack, time));
}

static guint32 number_thread(OpTracker *tracker, OpTask *task, guint32 epoch)
{
	if (G_UNLIKELY(task->writer_epoch != epoch)) {
		const OpProcess *process = task->process;
		OpCode *application = process->application ? process->application
		                                           : op_kernel_code(tracker->setup.kernel);
		OpThread thread = { process->pid, task->tid, task->comm,
			            op_tracker_number(tracker, application, epoch) };

		task->number = op_writer_thread(tracker->setup.writer, &thread);
		task->writer_epoch = epoch;
	}
	return task->number;
}

void op_tracker_store(OpTracker *tracker, OpTask *task, OpSample sample, const OpStack *stack)
{
	OpProcess *process = task->process;
	guint32 epoch = op_writer_epoch(tracker->setup.writer);
	guint count = op_tracker_place_kernel_frames(tracker, &sample, stack, epoch);
	guint user_count = stack->user_count, most = tracker->setup.callers + 1;
	const OpMapping *mapping = NULL;

	sample.end = stack->end;
	if (is_in_exec_or_exit(tracker, task, stack, sample.time)) {
		sample.end = OPW_END_EXEC_OR_EXIT;
		/* Until an exec is done, the pc is one of the program that is gone. */
		if (process->is_fresh)
			user_count = 0;
	} else {
		process->is_fresh = FALSE;
	}
	for (guint i = 0; i < user_count; i++) {
		mapping = op_space_find_near(process->space, mapping, stack->user[i]);
		tracker->frames[count++] = place_user_frame(tracker, process, mapping,
		                                            stack->user[i], sample.time, epoch);
	}
	if (count == 0)
		tracker->frames[count++] = place_user_frame(tracker, process, NULL, 0, 0, epoch);
	if (tracker->setup.is_depth_chosen &&
	    (count > most || (count == most && opw_end_is_truncated(sample.end)))) {
		count = most;
		sample.end = OPW_END_DEPTH_CHOSEN;
	}
	sample.thread = number_thread(tracker, task, epoch);
	sample.time += tracker->setup.time_offset;
	op_writer_add(tracker->setup.writer, &sample, tracker->frames, count);
}
