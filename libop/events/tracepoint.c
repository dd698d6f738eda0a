#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libop/base/error.h"
#include "libop/events/host.h"
#include "libop/events/nearest.h"
#include "libop/events/probes.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

/* Where tracefs is not mounted, a detached mount, which nobody else sees, stands in. */
static int open_tracepoints(void)
{
	int mounted = open("/sys/kernel/tracing/events", FOLDER_FLAGS);

	if (mounted >= 0)
		return mounted;

	g_auto(OpFd) context = syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		return -1;
	g_auto(OpFd) root = syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
	return root < 0 ? -1 : openat(root, "events", FOLDER_FLAGS);
}

static GPtrArray *list_folders(int parent, const char *name)
{
	GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
	struct dirent **entries = NULL;
	int count = scandirat(parent, name, &entries, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		if (entries[i]->d_type == DT_DIR && entries[i]->d_name[0] != '.')
			g_ptr_array_add(names, g_strdup(entries[i]->d_name));
		free(entries[i]);
	}
	free(entries);
	return names;
}

static GPtrArray *list_tracepoints(int root)
{
	GPtrArray *sites = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) subsystems = list_folders(root, ".");

	for (guint i = 0; i < subsystems->len; i++) {
		g_autoptr(GPtrArray) names = list_folders(root, subsystems->pdata[i]);

		for (guint j = 0; j < names->len; j++)
			g_ptr_array_add(sites, g_build_filename(subsystems->pdata[i],
			                                        names->pdata[j], NULL));
	}
	return sites;
}

static gboolean try_site(OpEvent *event, int root, const char *site)
{
	g_autofree char *path = g_build_filename(site, "id", NULL);
	gint64 id = *site == '/' || strchr(site, '.') ? -1 : op_read_number_at(root, path, -1);

	if (id < 0)
		return FALSE;

	g_autofree char *name = g_strconcat("tracepoint=", site, NULL);
	event->source = OP_SOURCE_TRACEPOINT;
	event->info.name = g_intern_string(name);
	event->info.description = "Hits of a kernel tracepoint";
	event->attr.type = PERF_TYPE_TRACEPOINT;
	event->attr.config = id;
	return TRUE;
}

gboolean op_event_set_tracepoint(OpEvent *event, const char *site, GError **error)
{
	g_auto(OpFd) root = open_tracepoints();

	if (root < 0 && errno == ENODEV)
		return op_fail(error,
		               "This kernel has no tracepoints: it needs CONFIG_EVENT_TRACING.");
	if (root < 0)
		return op_fail_errno(
			error,
			"Finding the tracepoint %s needs root, or a readable /sys/kernel/tracing",
			site);
	if (try_site(event, root, site))
		return TRUE;

	g_autoptr(GPtrArray) sites = list_tracepoints(root);
	for (guint i = 0; i < sites->len; i++) {
		if (!op_event_names_equal(sites->pdata[i], site))
			continue;
		return try_site(event, root, sites->pdata[i]) ||
		       op_fail(error, "Cannot read the id of the tracepoint %s. Run as root.",
		               site);
	}
	g_autofree char *hint = op_suggest_names(site, sites);
	return op_fail(error, "No tracepoint named %s is available.%s", site,
	               *hint ? hint : " The form is tracepoint=SUBSYSTEM/NAME.");
}
