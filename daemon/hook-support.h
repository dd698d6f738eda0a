/* Which kernels can run the hook. */
#pragma once

#include <glib.h>

#include "kernel/arch.h"

/* As KERNEL_VERSION() packs it. */
guint op_upstream_kernel_version(void);

/* `arch` may be NULL. The error says what the kernel lacks. */
gboolean op_hook_check_kernel(guint version, const struct opw_arch *arch, GError **error);
