#include "daemon/roots.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <glib-unix.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#include "libop/base/error.h"

struct OpRoots {
	int map;
	GHashTable *processes; /* a pidfd by pid */
	OpFd ends;             /* polls them */
	guint source;
};

static void close_process(void *fd)
{
	close(GPOINTER_TO_INT(fd));
}

/* The next process with this id is a stranger, and may be born at once. */
static gboolean on_end(int fd, GIOCondition condition G_GNUC_UNUSED, void *data)
{
	OpRoots *roots = data;
	struct epoll_event ended;

	while (epoll_wait(fd, &ended, 1, 0) == 1) {
		guint32 pid = ended.data.u32;

		bpf_map_delete_elem(roots->map, &pid);
		g_hash_table_remove(roots->processes, GUINT_TO_POINTER(pid));
	}
	return G_SOURCE_CONTINUE;
}

OpRoots *op_roots_new(int map)
{
	OpRoots *roots = g_new(OpRoots, 1);

	*roots = (OpRoots){ map, g_hash_table_new_full(NULL, NULL, NULL, close_process),
		            epoll_create1(EPOLL_CLOEXEC) };
	roots->source = g_unix_fd_add(roots->ends, G_IO_IN, on_end, roots);
	return roots;
}

void op_roots_free(OpRoots *roots)
{
	g_source_remove(roots->source);
	op_fd_close(&roots->ends);
	g_hash_table_unref(roots->processes);
	g_free(roots);
}

gboolean op_roots_add(OpRoots *roots, guint32 pid, GError **error)
{
	if (g_hash_table_contains(roots->processes, GUINT_TO_POINTER(pid)))
		return TRUE;
	g_auto(OpFd) process = syscall(SYS_pidfd_open, pid, 0);
	struct epoll_event end = { .events = EPOLLIN | EPOLLONESHOT, .data.u32 = pid };

	if (process < 0 || epoll_ctl(roots->ends, EPOLL_CTL_ADD, process, &end) < 0)
		return errno == ESRCH || errno == EINVAL || errno == ENOENT ||
		       op_fail_errno(error, "the hook cannot watch process %u", pid);
	g_hash_table_insert(roots->processes, GUINT_TO_POINTER(pid),
	                    GINT_TO_POINTER(g_steal_fd(&process)));
	if (bpf_map_update_elem(roots->map, &pid, "", BPF_ANY) < 0)
		return op_fail(error, "the hook can attach to at most %d processes", OP_MAX_ROOTS);
	return TRUE;
}
