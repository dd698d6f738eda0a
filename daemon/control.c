#include "daemon/control.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "libop/base/error.h"

#define SOCKET_NAME "control"
#define MAX_MESSAGE 8192
#define ANSWER_SECONDS 120
#define STATUS_SECONDS 15

/* An answer is one of these letters, in upper case if sampling was on, and any error's text. */
#define DONE 'd'
#define FAILED 'f'

typedef struct {
	OpControlFunc func;
	void *data;
} Server;

/* Through the descriptor, since a socket's path holds only about a hundred bytes. */
static struct sockaddr_un address_in(int directory)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	g_snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" SOCKET_NAME,
	           directory);
	return address;
}

/* Returns the pid at the other end if it is root's or our own user's, else 0. */
static int trusted_peer(int fd)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
	    (peer.uid != 0 && peer.uid != geteuid()))
		return 0;
	/* One in another pid namespace has no pid here. */
	return peer.pid ? peer.pid : -1;
}

gboolean op_control_request(const char *session_dir, const char *request, OpDaemonState *state,
                            GError **error)
{
	g_auto(OpFd) directory = open(session_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	g_auto(OpFd) fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = address_in(directory);
	struct timeval patience = { strcmp(request, OP_REQUEST_STATUS) == 0 ? STATUS_SECONDS
		                                                            : ANSWER_SECONDS };
	struct stat status;
	char answer[MAX_MESSAGE + 1] = { 0 };

	*state = (OpDaemonState){ 0 };
	if (directory < 0 || fstatat(directory, SOCKET_NAME, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return errno != EACCES ||
		       op_fail_errno(error,
		                     "Cannot reach the daemon of %s, which serves only its owner",
		                     session_dir);
	if (!S_ISSOCK(status.st_mode))
		return TRUE;
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return errno == ECONNREFUSED || errno == ENOENT ||
		       op_fail_errno(error, "Cannot reach the daemon of %s", session_dir);
	state->pid = trusted_peer(fd);
	if (!state->pid)
		return op_fail(error,
		               "The daemon of %s is another user's. Choose another --session-dir.",
		               session_dir);
	send(fd, request, strlen(request), MSG_NOSIGNAL);
	if (TEMP_FAILURE_RETRY(recv(fd, answer, MAX_MESSAGE, 0)) <= 0) {
		if (errno == EAGAIN)
			return op_fail(error,
			               "The daemon, pid %d, does not answer. Has it been stopped "
			               "by a signal?",
			               state->pid);
		/* It died meanwhile. */
		state->pid = 0;
		return TRUE;
	}
	state->was_sampling = g_ascii_isupper(*answer);
	return g_ascii_tolower(*answer) == DONE || op_fail(error, "%s", answer + 1);
}

static gboolean on_request(int connection, GIOCondition condition G_GNUC_UNUSED, void *data)
{
	const Server *server = data;
	g_auto(OpFd) fd = connection;
	g_autoptr(GError) error = NULL;
	char request[MAX_MESSAGE + 1] = { 0 };
	gboolean was_sampling = FALSE;

	if (recv(fd, request, MAX_MESSAGE, 0) <= 0)
		return G_SOURCE_REMOVE;
	char letter = server->func(server->data, request, &was_sampling, &error) ? DONE : FAILED;
	g_autofree char *answer =
		g_strdup_printf("%c%s", was_sampling ? g_ascii_toupper(letter) : letter,
	                        error ? error->message : "");

	send(fd, answer, strlen(answer), MSG_NOSIGNAL);
	return G_SOURCE_REMOVE;
}

static gboolean on_connection(int listener, GIOCondition condition G_GNUC_UNUSED, void *server)
{
	g_auto(OpFd) fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (fd >= 0 && trusted_peer(fd))
		g_unix_fd_add(g_steal_fd(&fd), G_IO_IN | G_IO_HUP, on_request, server);
	return G_SOURCE_CONTINUE;
}

gboolean op_control_listen(OpSession *session, OpControlFunc func, void *data, GError **error)
{
	g_auto(OpFd) fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = address_in(op_session_fd(session));

	op_control_remove(session);
	/* The file takes the socket's mode. */
	if (fchmod(fd, 0600) < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return op_fail_errno(error, "cannot make the socket %s/" SOCKET_NAME,
		                     op_session_path(session));
	g_unix_fd_add_full(G_PRIORITY_DEFAULT, g_steal_fd(&fd), G_IO_IN, on_connection,
	                   g_memdup2(&(Server){ func, data }, sizeof(Server)), g_free);
	return TRUE;
}

void op_control_remove(OpSession *session)
{
	unlinkat(op_session_fd(session), SOCKET_NAME, 0);
}

gboolean op_control_move_samples(OpSession *session, const char *request, GError **error)
{
	if (strcmp(request, OP_REQUEST_RESET) == 0)
		return op_session_remove(session, "current", error);
	const char *name = request + strlen(OP_REQUEST_SAVE);

	if (op_session_has(session, name))
		return op_fail(error, "session %s/samples/%s already exists",
		               op_session_path(session), name);
	return op_session_rename(session, "current", name, FALSE, error);
}
