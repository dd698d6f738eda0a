/* For the tracker's parts: unwind.c makes stacks, tracker.c and kernel-frames.c store them. */
#pragma once

#include "libop/track/tracker.h"

#define OP_KERNEL_FRAME_BITS 12

/* A kernel address that has been placed and named in this block. */
typedef struct {
	guint64 address;
	OpFrame frame;
	guint32 epoch;
	guint8 is_code;
	guint8 has_callers; /* it is known not to be where a user's code enters */
} OpKernelFrame;

struct OpTracker {
	OpTrackerSetup setup;
	OpCode *unknown;
	OpCode *kernel_gap;
	OpKernelFrame kernel_frames[1 << OP_KERNEL_FRAME_BITS];
	OpFrame frames[OPW_MAX_KERNEL_FRAMES + 1 + OPW_MAX_CALLERS + 1];
};

/* The writer's number for `code`, in the block of `epoch`. */
static inline guint32 op_tracker_number(OpTracker *tracker, OpCode *code, guint32 epoch)
{
	if (G_UNLIKELY(code->writer_epoch != epoch)) {
		code->number = op_writer_image(tracker->setup.writer, op_code_info(code));
		code->writer_epoch = epoch;
		if (tracker->setup.used)
			tracker->setup.used(tracker->setup.data, code);
	}
	return code->number;
}

/* Puts the kernel's part of a stack at the start of `tracker->frames`, and returns its length. */
guint op_tracker_place_kernel_frames(OpTracker *tracker, const OpSample *sample,
                                     const OpStack *stack, guint32 epoch);

gboolean op_tracker_is_in_exec_or_exit(OpTracker *tracker, const OpStack *stack, guint64 time);
