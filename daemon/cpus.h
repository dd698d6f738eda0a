/* The kernel's lists of CPUs. */
#pragma once

#include <glib.h>

/* Reads /sys/devices/system/cpu/NAME, "online" or "present", as guint32. */
GArray *op_cpus_read(const char *name);
