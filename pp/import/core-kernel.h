/* The kernel or firmware that a debugger's dumps are of. */
#pragma once

#include "libop/symbols/symbols.h"
#include "pp/import/core-file.h"

typedef struct {
	OpCode *code;
	OpSymbolizer *symbolizer;
	OpSymbols *symbols;
	guint64 stack_size; /* of its threads, or 0 */
} OpCoreKernel;

OpCoreKernel *op_core_kernel_open(const char *path, GError **error);
void op_core_kernel_free(OpCoreKernel *kernel);

/* Whether the dump has other code around `pc`, which lies in `mapping`, than the file has. */
gboolean op_core_kernel_differs(const OpCore *core, const OpMapping *mapping, guint64 pc);

/* The part of `memory` that can be the stack of the thread whose stack holds `address`. */
OpPiece op_core_kernel_stack(const OpCoreKernel *kernel, OpPiece memory, guint64 address);

/* Whether `address`, one of the file's own, is in code that nothing in the kernel calls. */
gboolean op_core_kernel_is_entry(const OpCoreKernel *kernel, guint64 address);
/* Whether it is a return address that such code sets up by hand, and that follows no call. */
gboolean op_core_kernel_is_planted(const OpCoreKernel *kernel, guint64 address);

/* Whether a walk has crossed an interrupt frame into user mode. */
gboolean op_core_kernel_is_left(const struct opw_arch *arch, const struct opw_cursor *cursor);
