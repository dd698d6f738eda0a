/* The running kernel's functions, as tables of offsets that are the same after every boot. */
#pragma once

#include "libop/samples/sample.h"

/* The address of _stext, or 0 if the kernel hides it from this user. */
guint64 op_kallsyms_text_start(void);
/* The same for any symbol in the kernel's text. */
guint64 op_kallsyms_address(const char *name);

/* The kernel's build id, else a hash of its version. */
OpIdentity op_kallsyms_identity(void);

/*
 * The table of the kernel itself. Reading /proc/kallsyms is slow, so the table is kept in the
 * directory `cache`, unless that is -1.
 */
GBytes *op_kallsyms_kernel(guint64 text_start, int cache);

/* Takes a table from module names to addresses (guint64 *); returns one from names to GBytes. */
GHashTable *op_kallsyms_modules(GHashTable *bases);

/* The size of the code that a table covers. */
guint64 op_kallsyms_size(GBytes *table);
gboolean op_kallsyms_find(GBytes *table, guint64 offset, OpName *name);
