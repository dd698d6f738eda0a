/* The kernel's lists of CPUs. */
#pragma once

#include <glib.h>

/* Reads /sys/devices/system/cpu/NAME, "online" or "present", as guint32. */
GArray *op_cpus_read(const char *name);

/* Opens the kernel's count of the devices that have come or gone, CPUs among them. */
int op_cpus_open_changes(void);
/* Whether that count has moved on from `*seen`. This takes one system call. */
gboolean op_cpus_may_have_changed(int changes, guint64 *seen);
