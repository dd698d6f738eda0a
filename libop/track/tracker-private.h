/* Shared by the tracker's two halves: unwind.c makes stacks and tracker.c stores them. */
#pragma once

#include "libop/track/tracker.h"

#define OP_KNOWN_KERNEL_BITS 12

/* A kernel address that has been placed and named in this block. */
typedef struct {
	guint64 address;
	guint64 offset;
	guint32 image;
	guint32 epoch;
} OpKnownKernelFrame;

struct OpTracker {
	OpTrackerSetup setup;
	OpCode *unknown;
	OpKnownKernelFrame known[1 << OP_KNOWN_KERNEL_BITS];
	OpFrame frames[OP_MAX_KERNEL_FRAMES + OPW_MAX_CALLERS + 1];
};
