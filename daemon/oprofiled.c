/* oprofiled: records into a session directory for as long as it runs, as opcontrol tells it. */
#include <fcntl.h>
#include <stdio.h>

#include "daemon/control.h"
#include "daemon/settings.h"
#include "daemon/signals.h"
#include "daemon/stats.h"
#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "libop/base/machine.h"

#define LOG_RESERVE (16 << 10)

typedef struct {
	OpSettings settings;
	OpRecordOptions options;
	OpSession *session;
	OpRecorder *recorder;    /* NULL while sampling is off, so that it then costs nothing */
	OpRecorderCounts counts; /* of samples/current, since this daemon began */
	OpFd log;
	GMainLoop *loop;
} Daemon;

static void clear_daemon(Daemon *daemon)
{
	g_clear_pointer(&daemon->recorder, op_recorder_free);
	g_clear_pointer(&daemon->session, op_session_free);
	g_main_loop_unref(daemon->loop);
	op_fd_close(&daemon->log);
	op_settings_clear(&daemon->settings);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Daemon, clear_daemon)

static gboolean start(Daemon *daemon, GError **error)
{
	if (daemon->recorder)
		return TRUE;
	if (!op_settings_check(&daemon->settings, error))
		return FALSE;
	daemon->recorder = op_recorder_new(&daemon->options, daemon->session, error);
	if (daemon->recorder && !op_recorder_begin_file(daemon->recorder, error))
		g_clear_pointer(&daemon->recorder, op_recorder_free);
	return daemon->recorder != NULL;
}

static gboolean write_stats(Daemon *daemon, GError **error)
{
	op_recorder_take_counts(daemon->recorder, &daemon->counts);
	return op_stats_write(daemon->session, &daemon->counts, error);
}

static gboolean dump(Daemon *daemon, GError **error)
{
	return !daemon->recorder ||
	       (op_recorder_dump(daemon->recorder, TRUE, error) && write_stats(daemon, error));
}

static gboolean stop(Daemon *daemon, GError **error)
{
	if (!daemon->recorder)
		return TRUE;
	gboolean is_written =
		op_recorder_finish(daemon->recorder, TRUE, error) && write_stats(daemon, error);

	op_stats_log(daemon->log, &daemon->counts);
	g_clear_pointer(&daemon->recorder, op_recorder_free);
	return is_written;
}

/* A failed dump does not hold up a reset, which may be what makes room on the disk. */
static gboolean move_samples(Daemon *daemon, const char *request, GError **error)
{
	guint64 now = op_clock(CLOCK_REALTIME);

	dump(daemon, NULL);
	if (!op_control_move_samples(daemon->session, request, error))
		return FALSE;
	daemon->counts = (OpRecorderCounts){ 0 };
	if (!daemon->recorder || op_recorder_begin_session(daemon->recorder, now, error))
		return TRUE;
	/* Going on would write to the file that has just been moved away. */
	g_clear_pointer(&daemon->recorder, op_recorder_free);
	g_prefix_error(error, "Profiling has stopped: ");
	return FALSE;
}

static gboolean serve(void *data, const char *request, gboolean *was_sampling, GError **error)
{
	Daemon *daemon = data;

	*was_sampling = daemon->recorder != NULL;
	if (strcmp(request, OP_REQUEST_START) == 0)
		return start(daemon, error);
	if (strcmp(request, OP_REQUEST_DUMP) == 0)
		return dump(daemon, error);
	if (strcmp(request, OP_REQUEST_RESET) == 0 || g_str_has_prefix(request, OP_REQUEST_SAVE))
		return move_samples(daemon, request, error);
	if (strcmp(request, OP_REQUEST_SHUTDOWN) == 0)
		g_main_loop_quit(daemon->loop);
	else if (strcmp(request, OP_REQUEST_STOP) != 0)
		return strcmp(request, OP_REQUEST_STATUS) == 0 ||
		       op_fail(error, "This daemon does not know the request \"%s\".", request);
	return stop(daemon, error);
}

static void on_signal(void *data, const struct signalfd_siginfo *signal)
{
	Daemon *daemon = data;
	g_autoptr(GError) error = NULL;

	if (signal->ssi_signo == SIGCHLD)
		return;
	if (signal->ssi_signo != SIGHUP)
		g_main_loop_quit(daemon->loop);
	else if (daemon->recorder &&
	         !(dump(daemon, &error) && op_recorder_begin_file(daemon->recorder, &error)))
		op_cli_error(error);
}

/* The parent stays until the daemon is ready, and fails if it does. Returns the pipe to it. */
static int fork_away(GError **error)
{
	int ends[2];
	char is_ready = FALSE;
	pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();

	if (child < 0) {
		op_fail_errno(error, "cannot fork");
		return -1;
	}
	close(ends[child != 0]);
	if (child)
		_exit(read(ends[0], &is_ready, 1) == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
	setsid();
	return ends[1];
}

static gboolean leave_terminal(const Daemon *daemon, int parent, GError **error)
{
	g_auto(OpFd) nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

	if (chdir("/") < 0 || dup2(nothing, STDIN_FILENO) < 0 ||
	    dup2(daemon->log, STDOUT_FILENO) < 0 || dup2(daemon->log, STDERR_FILENO) < 0 ||
	    write(parent, "", 1) != 1)
		return op_fail_errno(error, "cannot go into the background");
	close(parent);
	return TRUE;
}

static gboolean run(Daemon *daemon, gboolean starts, gboolean forks, GError **error)
{
	/* On a failure it stays open until we exit, with the message out and the lock gone. */
	int parent = forks ? fork_away(error) : -1;

	if (forks && parent < 0)
		return FALSE;
	op_signals_watch(on_signal, daemon);
	daemon->session = op_session_open(op_settings_get(&daemon->settings, OP_SET_SESSION_DIR),
	                                  OP_SESSION_CREATE, error);
	if (!daemon->session || !op_session_lock(daemon->session, error))
		return FALSE;
	daemon->log = op_session_open_log(daemon->session, "oprofiled.log", error);
	if (daemon->log < 0 || !op_control_listen(daemon->session, serve, daemon, error))
		return FALSE;
	/* So that the log can still say that the disk is full. */
	fallocate(daemon->log, FALLOC_FL_KEEP_SIZE, lseek(daemon->log, 0, SEEK_END), LOG_RESERVE);
	gboolean is_running = (!starts || start(daemon, error)) &&
	                      (!forks || leave_terminal(daemon, parent, error));

	if (is_running)
		g_main_loop_run(daemon->loop);
	op_control_remove(daemon->session);
	return is_running && stop(daemon, error);
}

int main(int argc, char **argv)
{
	g_auto(Daemon) daemon = { .log = -1, .loop = g_main_loop_new(NULL, FALSE) };
	g_autoptr(GError) error = NULL;
	GStrv typed[OP_SETTINGS] = { NULL };
	struct poptOption settings[OP_SETTINGS + 1] = { 0 };
	int starts = 0, forks = 0, verbose = 0;
	const struct poptOption options[] = {
		{ "start", 's', POPT_ARG_NONE, &starts, 0, "begin to sample at once" },
		{ "background", 0, POPT_ARG_NONE, &forks, 0,
		  "fork when ready, and write messages to the log" },
		{ "verbose", 'V', POPT_ARG_NONE, &verbose, 0,
		  "show why the kernel refuses the hook, if it does" },
		{ NULL, 0, POPT_ARG_INCLUDE_TABLE, settings, 0, "Settings, as in opcontrol:" },
		POPT_TABLEEND
	};

	for (OpSetting setting = 0; setting < OP_SETTINGS; setting++)
		settings[setting] = op_setting_option(setting, typed);
	g_auto(GStrv) words =
		op_cli_parse(&(OpCommand){ "oprofiled", "[OPTION...]",
	                                   "  oprofiled --start --rotate=10m --keep=2G", options },
	                     argc, argv);

	if (op_settings_take(&daemon.settings, typed, &error) && *words)
		op_fail(&error, "unexpected word \"%s\". See oprofiled --help.", *words);
	op_settings_to_options(&daemon.settings, &daemon.options);
	daemon.options.verbose = verbose;
	return !error && run(&daemon, starts, forks, &error) ? EXIT_SUCCESS : op_cli_error(error);
}
