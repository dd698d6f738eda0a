/* Turns kernel addresses into images and offsets, which tell nothing of the boot-time slide. */
#pragma once

#include "libop/unwind/code.h"

typedef struct OpKernel OpKernel;

typedef struct {
	OpCode *code;
	guint64 offset;
	OpName name; /* `name.name` is NULL where there is none */
} OpKernelPlace;

/* A kernel of which nothing is known yet. */
OpKernel *op_kernel_new(void);
/* The running kernel and its modules, as far as this user may see their addresses. */
OpKernel *op_kernel_new_live(void);
void op_kernel_free(OpKernel *kernel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpKernel, op_kernel_free)

/* Adds the kernel's own text or a module. `names` is a table of kallsyms.h, or NULL. */
void op_kernel_add(OpKernel *kernel, guint64 start, guint64 end, const OpImageInfo *image,
                   GBytes *names);

/* Names a BPF program or a trampoline; an empty range removes the one at `start`. */
void op_kernel_set_program(OpKernel *kernel, guint64 start, guint64 end, const char *name);

/* Tells a live kernel that modules may have come or gone before `now`. */
void op_kernel_recheck(OpKernel *kernel, guint64 now);

/* The image of the kernel itself, which is the application of its threads. */
OpCode *op_kernel_code(const OpKernel *kernel);

/* Returns FALSE, and the unknown image, for an address that cannot be placed. */
gboolean op_kernel_find(OpKernel *kernel, guint64 address, guint64 time, OpKernelPlace *place);
