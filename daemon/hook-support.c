#include "daemon/hook-support.h"

#include <linux/version.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "libop/base/error.h"

/* Debian's and Ubuntu's `uname -r` hide the upstream patch level. */
guint op_upstream_kernel_version(void)
{
	g_autofree char *signature = NULL;
	struct utsname system;
	guint parts[3] = { 0 };

	uname(&system);
	g_file_get_contents("/proc/version_signature", &signature, NULL, NULL);
	char *debian = strstr(system.version, "Debian "),
	     *ubuntu = signature ? strrchr(signature, ' ') : NULL;
	char *at = debian ? strchr(debian, ' ') : ubuntu ? ubuntu : system.release;

	for (gsize i = 0; i < G_N_ELEMENTS(parts) && (i == 0 || *at++ == '.'); i++)
		parts[i] = strtoul(at, &at, 10);
	return KERNEL_VERSION(parts[0], parts[1], parts[2]);
}

gboolean op_hook_check_kernel(guint version, const struct opw_arch *arch, GError **error)
{
	if (version < KERNEL_VERSION(5, 15, 0))
		return op_fail(error, "the hook needs Linux 5.15");
	if ((version >= KERNEL_VERSION(5, 19, 0) && version < KERNEL_VERSION(6, 1, 36)) ||
	    (version >= KERNEL_VERSION(6, 2, 0) && version < KERNEL_VERSION(6, 3, 10)))
		return op_fail(error, "reading a user's stack from BPF can hang this kernel; "
		                      "6.1.36 and 6.3.10 mend that");
	if (!arch || arch->trap.layout.slot_size != arch->abi.word_size)
		return op_fail(error, "the hook does not know this kernel's architecture");
	return TRUE;
}
