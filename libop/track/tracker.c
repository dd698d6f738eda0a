#include "libop/track/jit.h"
#include "libop/track/tracker-private.h"

OpTracker *op_tracker_new(const OpTrackerSetup *setup)
{
	OpTracker *tracker = g_new0(OpTracker, 1);

	tracker->setup = *setup;
	tracker->unknown = op_code_new(OP_IMAGE_UNKNOWN, "[unknown]", NULL, NULL);
	return tracker;
}

void op_tracker_free(OpTracker *tracker)
{
	op_code_unref(tracker->unknown);
	g_free(tracker);
}

static guint32 number_image(OpTracker *tracker, OpCode *code, guint32 epoch)
{
	if (G_UNLIKELY(code->writer_epoch != epoch)) {
		code->number = op_writer_image(tracker->setup.writer, op_code_info(code));
		code->writer_epoch = epoch;
		if (tracker->setup.used)
			tracker->setup.used(tracker->setup.data, code);
	}
	return code->number;
}

static gboolean has_prefix_among(const char *name, const char *const *prefixes)
{
	while (name && *prefixes && !g_str_has_prefix(name, *prefixes))
		prefixes++;
	return name && *prefixes;
}

static gboolean is_in(OpTracker *tracker, guint64 address, guint64 time,
                      const char *const *prefixes)
{
	OpKernelPlace place;

	op_kernel_find(tracker->setup.kernel, address, time, &place);
	return has_prefix_among(place.name.name, prefixes);
}

/*
 * A kernel caller is looked up inside its call. But the kernel does not mark the frames that an
 * interrupt stopped, and one of those may be at the first instruction of its function.
 * So is a return address that entry code has planted.
 */
static guint64 kernel_caller(OpTracker *tracker, const guint64 *frame, guint64 time)
{
	static const char *const entries[] = { "asm_",       "el1h_64_",  "__irq_svc",
		                               "__dabt_svc", "ret_from_", "except_vec_",
		                               "handle_int", NULL };
	static const char *const planted[] = { "ret_", "__ret_", "__sys_trace_return", NULL };
	guint64 in_call = *frame - tracker->setup.arch->abi.call_back;
	OpKernelPlace place;

	op_kernel_find(tracker->setup.kernel, *frame, time, &place);
	gboolean crosses_functions =
		place.name.name && place.offset - place.name.offset < *frame - in_call;

	return crosses_functions && (has_prefix_among(place.name.name, planted) ||
	                             is_in(tracker, frame[-1], time, entries))
	               ? *frame
	               : in_call;
}

static gboolean place_kernel_frame(OpTracker *tracker, const guint64 *address, gboolean is_caller,
                                   guint64 time, guint32 epoch, OpFrame *frame)
{
	OpKnownKernelFrame *known =
		&tracker->known[(*address * 0x9e3779b97f4a7c15 >> (64 - OP_KNOWN_KERNEL_BITS) &
	                         ~1) |
	                        is_caller];
	OpKernelPlace place;

	if (known->address == *address && known->epoch == epoch) {
		*frame = (OpFrame){ known->offset, known->image };
		return TRUE;
	}
	gboolean is_known = op_kernel_find(
		tracker->setup.kernel, is_caller ? kernel_caller(tracker, address, time) : *address,
		time, &place);

	*frame = (OpFrame){ place.offset, number_image(tracker, place.code, epoch) };
	if (place.name.name)
		op_writer_name(tracker->setup.writer, frame->image, &place.name);
	if (place.code->info.kind == OP_IMAGE_KERNEL)
		*known = (OpKnownKernelFrame){ *address, frame->offset, frame->image, epoch };
	return is_known;
}

static guint place_kernel_frames(OpTracker *tracker, const OpSample *sample, const OpStack *stack,
                                 guint first, guint32 epoch)
{
	guint count = 0, sound = 0;

	for (guint i = first; i < stack->kernel_count; i++) {
		/* Some of the kernel's unwinders run on into what is not kernel code. */
		if (place_kernel_frame(tracker, &stack->kernel[i], i > 0, sample->time, epoch,
		                       &tracker->frames[count++]) ||
		    count == 1)
			sound = count;
	}
	return sound;
}

static OpFrame place_user_frame(OpTracker *tracker, OpProcess *process, const OpMapping *mapping,
                                guint64 pc, guint64 time, guint32 epoch)
{
	if (G_UNLIKELY(!mapping))
		return (OpFrame){ 0, number_image(tracker, tracker->unknown, epoch) };
	if (G_UNLIKELY(mapping->code->info.kind == OP_IMAGE_ANON))
		return op_jit_place(
			op_jit_of(process, tracker->setup.writer, tracker->setup.is_live), mapping,
			pc, time);
	return (OpFrame){ op_mapping_offset(mapping, pc),
		          number_image(tracker, mapping->code, epoch) };
}

/* Whether a walk failed at once because the address space was being replaced or torn down. */
static gboolean is_in_exec_or_exit(OpTracker *tracker, const OpTask *task, const OpStack *stack,
                                   guint64 time)
{
	static const char *const functions[] = {
		"do_exit",        "do_task_dead",       "bprm_execve", "load_elf_binary",
		"begin_new_exec", "do_execveat_common", NULL
	};

	if (!opw_end_is_truncated(stack->end) || stack->end == OPW_END_DEPTH_LIMIT ||
	    stack->user_count > 1 || !stack->kernel_count)
		return FALSE;
	for (guint i = 0; i < stack->kernel_count; i++) {
		if (is_in(tracker, stack->kernel[i], time, functions))
			return TRUE;
	}
	return task->exit_time != 0;
}

/* A tracepoint's stack begins in the code that serves profilers. */
static guint count_own_frames(OpTracker *tracker, const OpSample *sample, const OpStack *stack)
{
	static const char *const own[] = { "perf_trace_", "perf_syscall_", "__traceiter_", NULL };
	guint count = 0;

	if (!(tracker->setup.tracepoints >> sample->event & 1))
		return 0;
	while (count + 1 < stack->kernel_count &&
	       is_in(tracker, stack->kernel[count], sample->time, own))
		count++;
	return count;
}

static guint32 number_thread(OpTracker *tracker, OpTask *task, guint32 epoch)
{
	if (G_UNLIKELY(task->writer_epoch != epoch)) {
		const OpProcess *process = task->process;
		OpCode *application = process->application ? process->application
		                                           : op_kernel_code(tracker->setup.kernel);
		OpThread thread = { process->pid, task->tid, task->comm,
			            number_image(tracker, application, epoch) };

		task->number = op_writer_thread(tracker->setup.writer, &thread);
		task->writer_epoch = epoch;
	}
	return task->number;
}

void op_tracker_store(OpTracker *tracker, OpTask *task, OpSample sample, const OpStack *stack)
{
	OpProcess *process = task->process;
	guint32 epoch = op_writer_epoch(tracker->setup.writer);
	guint count = place_kernel_frames(tracker, &sample, stack,
	                                  count_own_frames(tracker, &sample, stack), epoch);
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
