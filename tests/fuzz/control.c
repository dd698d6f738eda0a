/* Requests to a daemon's control socket. This process is both ends. */
#include <sys/socket.h>
#include <sys/un.h>

#include "daemon/control.h"
#include "libop/base/error.h"
#include "libop/samples/files.h"
#include "tests/fuzz/fuzz.h"

static gboolean serve(void *session, const char *request, gboolean *was_sampling, GError **error)
{
	*was_sampling = TRUE;
	if (strcmp(request, OP_REQUEST_RESET) == 0 || g_str_has_prefix(request, OP_REQUEST_SAVE))
		return op_control_move_samples(session, request, error);
	return op_fail(error, "no request \"%s\"", request);
}

static OpSession *open_session(void)
{
	g_autofree char *path = g_build_filename(fuzz_scratch(), "session", NULL);
	OpSession *session = op_session_open(path, OP_SESSION_CREATE, NULL);

	g_assert(session && op_control_listen(session, serve, session, NULL));
	return session;
}

/* Each request is answered, and none moves anything out of samples/. */
void fuzz_control(OpBytes input)
{
	static OpSession *session;
	g_auto(OpFd) fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	char answer;

	session = session ?: open_session();
	g_auto(OpFd) current = op_session_open_samples(session, "current", NULL);

	g_snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/control",
	           op_session_fd(session));
	g_assert(current >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0);
	ssize_t sent = send(fd, input.at, op_bytes_left(&input), 0);

	while (g_main_context_iteration(NULL, FALSE))
		continue;
	g_assert(sent <= 0 || recv(fd, &answer, 1, MSG_DONTWAIT) == 1);
	g_assert(op_files_remove(op_session_fd(session), "samples"));
	g_autoptr(GPtrArray) rest = op_files_list(op_session_fd(session), "");

	g_assert(rest->len == 1);
}
