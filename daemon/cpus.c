#include "daemon/cpus.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* "0-3,6" */
GArray *op_cpus_read(const char *name)
{
	g_autofree char *path = g_build_filename("/sys/devices/system/cpu", name, NULL);
	g_autofree char *text = NULL;
	GArray *cpus = g_array_new(FALSE, FALSE, sizeof(guint32));

	g_file_get_contents(path, &text, NULL, NULL);
	for (char *at = text; at && g_ascii_isdigit(*at); at += *at == ',') {
		guint32 first = strtoul(at, &at, 10),
			last = *at == '-' ? strtoul(at + 1, &at, 10) : first;

		for (guint32 cpu = first; cpu <= last; cpu++)
			g_array_append_val(cpus, cpu);
	}
	/* The C library has other ways to count them where /sys is not mounted. */
	for (guint32 cpu = 0; !text && cpu < g_get_num_processors(); cpu++)
		g_array_append_val(cpus, cpu);
	return cpus;
}

int op_cpus_open_changes(void)
{
	return open("/sys/kernel/uevent_seqnum", O_RDONLY | O_CLOEXEC);
}

gboolean op_cpus_may_have_changed(int changes, guint64 *seen)
{
	char text[24] = "";
	guint64 before = *seen;

	if (pread(changes, text, sizeof(text) - 1, 0) > 0)
		*seen = strtoull(text, NULL, 10);
	return *seen != before;
}
