/* What /proc tells of processes that were running before the recording began. */
#pragma once

#include "libop/track/record.h"

/* Each returns an array of guint32, which is empty if the process is gone. */
GArray *op_procfs_processes(void);
GArray *op_procfs_threads(guint32 pid);
/* `pid` itself, first, and all its descendants. */
GArray *op_procfs_tree(guint32 pid);

/* Returns the contents of /proc/PID/NAME, or NULL. `size` may be NULL. */
char *op_procfs_read(guint32 pid, const char *name, gsize *size);
/* The last number on the line `key` of the process's status: "Tgid", "PPid", "NSpid", "Uid". */
gboolean op_procfs_status(guint32 pid, const char *key, guint32 *value);
/* When it began, in clock ticks after boot; 0 if it is gone. */
guint64 op_procfs_start_ticks(guint32 pid);
/* The thread's name, or NULL. */
char *op_procfs_comm(guint32 tid);

/*
 * Calls `func` with the records that the kernel would have sent had the process just begun: an
 * exec, then the executable mappings, the program's first. Returns FALSE if it is gone.
 */
gboolean op_procfs_describe(guint32 pid, void (*func)(void *data, const OpRecord *record),
                            void *data);
