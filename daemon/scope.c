#include "daemon/scope.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "libop/base/error.h"
#include "libop/track/procfs.h"

static gboolean is_cgroup(const char *directory)
{
	struct statfs filesystem;

	return statfs(directory, &filesystem) == 0 && g_file_test(directory, G_FILE_TEST_IS_DIR) &&
	       (filesystem.f_type == CGROUP2_SUPER_MAGIC ||
	        filesystem.f_type == CGROUP_SUPER_MAGIC);
}

char *op_scope_find_cgroup(const char *path)
{
	static const char *const mounts[] = { "/sys/fs/cgroup", "/sys/fs/cgroup/unified" };

	for (gsize i = 0; !is_cgroup(path) && i < G_N_ELEMENTS(mounts); i++) {
		g_autofree char *directory = g_build_filename(mounts[i], path, NULL);

		if (is_cgroup(directory))
			return g_steal_pointer(&directory);
	}
	return g_canonicalize_filename(path, NULL);
}

gboolean op_scope_check(const OpScope *scope, GError **error)
{
	guint32 process;

	if (scope->kind == OP_SCOPE_CGROUP && !is_cgroup(scope->name))
		return op_fail(error, "%s is not a cgroup. Name a directory under /sys/fs/cgroup.",
		               scope->name);
	if (scope->kind != OP_SCOPE_PID)
		return TRUE;
	if (!op_procfs_status(scope->pid, "Tgid", &process))
		return op_fail(error, "there is no process %u. Choose a running one with --pid.",
		               scope->pid);
	if (process != scope->pid)
		return op_fail(error, "%u is a thread. Name its process, with --pid=%u.",
		               scope->pid, process);
	return TRUE;
}

char *op_scope_describe(const OpScope *scope)
{
	switch (scope->kind) {
	case OP_SCOPE_COMMAND:
		return g_strconcat("command ", scope->name, NULL);
	case OP_SCOPE_PID:
		return g_strdup_printf("process %u", scope->pid);
	case OP_SCOPE_CGROUP:
		return g_strconcat("cgroup ", scope->name, NULL);
	default:
		return g_strdup("the whole machine");
	}
}

GArray *op_scope_processes(const OpScope *scope)
{
	if (scope->kind != OP_SCOPE_COMMAND)
		return scope->kind == OP_SCOPE_PID ? op_procfs_tree(scope->pid)
		                                   : op_procfs_processes();
	GArray *child = g_array_new(FALSE, FALSE, sizeof(guint32));

	return g_array_append_val(child, scope->pid);
}
