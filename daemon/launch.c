#include "daemon/launch.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libop/base/error.h"

#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127

/* A byte through the gate means go; the answer is errno, or the end of file that exec causes. */
static G_NORETURN void run_child(int gate, char *const *argv)
{
	char go;

	if (read(gate, &go, 1) == 1) {
		execvp(argv[0], argv);
		send(gate, &errno, sizeof(int), MSG_NOSIGNAL);
	}
	_exit(STATUS_NOT_FOUND);
}

gboolean op_launch_prepare(OpLaunch *launch, char *const *argv, GError **error)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return op_fail_errno(error, "cannot start %s", argv[0]);
	g_auto(OpFd) ours = ends[0], theirs = ends[1];
	GPid pid = fork();

	if (pid < 0)
		return op_fail_errno(error, "cannot start %s", argv[0]);
	if (pid == 0) {
		close(ours);
		run_child(theirs, argv);
	}
	*launch = (OpLaunch){ pid, g_steal_fd(&ours), argv[0] };
	return TRUE;
}

gboolean op_launch_release(OpLaunch *launch, int *status, GError **error)
{
	int cause;

	send(launch->gate, "", 1, MSG_NOSIGNAL);
	if (TEMP_FAILURE_RETRY(read(launch->gate, &cause, sizeof(cause))) != sizeof(cause)) {
		op_fd_close(&launch->gate);
		return TRUE;
	}
	op_launch_clear(launch);
	*status = cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
	return op_fail(error, "cannot run %s: %s. Check its path and its permissions.",
	               launch->name, g_strerror(cause));
}

void op_launch_clear(OpLaunch *launch)
{
	if (!launch->pid || launch->gate < 0)
		return;
	op_fd_close(&launch->gate);
	waitpid(launch->pid, NULL, 0);
	launch->pid = 0;
}

int op_launch_exit_status(int wait_status)
{
	return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}
