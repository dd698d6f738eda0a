#include "daemon/signals.h"

#include <glib-unix.h>

typedef struct {
	OpSignalFunc func;
	void *data;
} Watch;

static gboolean on_signal(int fd, GIOCondition condition G_GNUC_UNUSED, void *data)
{
	const Watch *watch = data;
	struct signalfd_siginfo received;

	if (read(fd, &received, sizeof(received)) == sizeof(received))
		watch->func(watch->data, &received);
	return G_SOURCE_CONTINUE;
}

/* g_unix_signal_add() would not tell who sent a signal, and starts a thread. */
void op_signals_watch(OpSignalFunc func, void *data)
{
	static const int watched[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGCHLD };
	struct sigaction hangup;
	sigset_t set;

	sigemptyset(&set);
	for (gsize i = 0; i < G_N_ELEMENTS(watched); i++)
		sigaddset(&set, watched[i]);
	/* As nohup asks. */
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN)
		sigdelset(&set, SIGHUP);
	sigprocmask(SIG_BLOCK, &set, NULL);
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	g_unix_fd_add_full(G_PRIORITY_DEFAULT, signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK),
	                   G_IO_IN, on_signal, g_memdup2(&(Watch){ func, data }, sizeof(Watch)),
	                   g_free);
}
