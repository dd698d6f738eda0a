/* Makes frames of what the kernel's unwinder gives, which has no marks and may stop anywhere. */
#include "libop/track/tracker-private.h"

/* Prefixes of the kernel's functions, on x86, arm64, ARM and MIPS. */
static const char *const interrupt_entries[] = { "asm_",       "el1h_64_",  "__irq_svc",
	                                         "__dabt_svc", "ret_from_", "except_vec_",
	                                         "handle_int", NULL };
static const char *const planted_returns[] = { "ret_", "__ret_", "__sys_trace_return", NULL };
static const char *const user_entries[] = { "entry_",
	                                    "asm_",
	                                    "ret_",
	                                    "error_entry",
	                                    "common_interrupt_return",
	                                    "swapgs_",
	                                    "syscall_",
	                                    "native_irq_return",
	                                    "end_repeat_nmi",
	                                    "int80_",
	                                    "el0",
	                                    "vectors",
	                                    "__ret_",
	                                    "__sys_trace",
	                                    "__irq_usr",
	                                    "__dabt_usr",
	                                    "__pabt_usr",
	                                    "__und_usr",
	                                    "vector_",
	                                    "slow_work_pending",
	                                    "no_work_pending",
	                                    "local_restart",
	                                    "handle_sys",
	                                    "handle_int",
	                                    "handle_tlb",
	                                    "handle_cpu",
	                                    "handle_ri",
	                                    "handle_ad",
	                                    "handle_fpe",
	                                    "load_a",
	                                    "except_vec_",
	                                    "work_",
	                                    "resume_",
	                                    "tlb_do_page_fault",
	                                    "stack_done",
	                                    "loads_done",
	                                    NULL };
static const char *const execs_and_exits[] = {
	"do_exit",        "do_task_dead",       "bprm_execve", "load_elf_binary",
	"begin_new_exec", "do_execveat_common", NULL
};
static const char *const profilers_own[] = { "perf_trace_", "perf_syscall_", "__traceiter_", NULL };

static gboolean has_prefix_among(const char *name, const char *const *prefixes)
{
	while (name && *prefixes && (*name != **prefixes || !g_str_has_prefix(name, *prefixes)))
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
 * A caller is looked up inside its call. But a frame that an interrupt stopped may be at the
 * first instruction of its function, and so is a return address that entry code has planted.
 */
static guint64 place_of_caller(OpTracker *tracker, const guint64 *frame, guint64 time)
{
	guint64 in_call = *frame - tracker->setup.arch->abi.call_back;
	OpKernelPlace place;

	op_kernel_find(tracker->setup.kernel, *frame, time, &place);
	if (!place.name.name || place.offset - place.name.offset >= *frame - in_call)
		return in_call;
	return has_prefix_among(place.name.name, planted_returns) ||
	                       is_in(tracker, frame[-1], time, interrupt_entries)
	               ? *frame
	               : in_call;
}

static const OpKernelFrame *place_frame(OpTracker *tracker, const guint64 *address,
                                        gboolean is_caller, guint64 time, guint32 epoch)
{
	guint hash = *address * 0x9e3779b97f4a7c15 >> (64 - OP_KERNEL_FRAME_BITS);
	OpKernelFrame *known = &tracker->kernel_frames[(hash & ~1) | is_caller];
	OpKernelPlace place;

	if (known->address == *address && known->epoch == epoch)
		return known;
	known->is_code = op_kernel_find(
		tracker->setup.kernel,
		is_caller ? place_of_caller(tracker, address, time) : *address, time, &place);
	known->frame = (OpFrame){ place.offset, op_tracker_number(tracker, place.code, epoch) };
	known->has_callers = place.name.name && !has_prefix_among(place.name.name, user_entries);
	known->address = *address;
	/* Modules and BPF programs come and go. */
	known->epoch = place.code->info.kind == OP_IMAGE_KERNEL ? epoch : 0;
	if (place.name.name)
		op_writer_name(tracker->setup.writer, known->frame.image, &place.name);
	return known;
}

/* A tracepoint's stack begins in the code that serves profilers. */
static guint count_own_frames(OpTracker *tracker, const OpSample *sample, const OpStack *stack)
{
	guint count = 0;

	while (tracker->setup.tracepoints >> sample->event & 1 && count + 1 < stack->kernel_count &&
	       is_in(tracker, stack->kernel[count], sample->time, profilers_own))
		count++;
	return count;
}

guint op_tracker_place_kernel_frames(OpTracker *tracker, const OpSample *sample,
                                     const OpStack *stack, guint32 epoch)
{
	guint count = 0, sound = 0;
	gboolean stops_short = FALSE;

	for (guint i = count_own_frames(tracker, sample, stack); i < stack->kernel_count; i++) {
		const OpKernelFrame *placed =
			place_frame(tracker, &stack->kernel[i], i > 0, sample->time, epoch);

		tracker->frames[count++] = placed->frame;
		/* Some of the kernel's unwinders run on into what is not kernel code. */
		if (placed->is_code || count == 1) {
			sound = count;
			stops_short = placed->has_callers;
		}
	}
	/* Else the last one would seem called by the user's function, or to begin a thread. */
	if (stops_short &&
	    (stack->user_count || (tracker->setup.is_live && stack->end == OPW_END_KERNEL_THREAD)))
		tracker->frames[sound++] =
			(OpFrame){ 0, op_tracker_number(tracker, tracker->kernel_gap, epoch) };
	return sound;
}

gboolean op_tracker_is_in_exec_or_exit(OpTracker *tracker, const OpStack *stack, guint64 time)
{
	for (guint i = 0; i < stack->kernel_count; i++) {
		if (is_in(tracker, stack->kernel[i], time, execs_and_exits))
			return TRUE;
	}
	return FALSE;
}
