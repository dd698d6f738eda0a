/* operf: records a command, a process, a cgroup or the whole machine, in the foreground. */
#include <glib-unix.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "daemon/launch.h"
#include "daemon/settings.h"
#include "daemon/signals.h"
#include "daemon/stats.h"
#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "libop/base/text.h"

/* Losing more than one sample in this many is worth a warning. */
#define TOLERATED_LOSS 10000

typedef struct {
	OpSettings settings;
	GStrv command;
	gboolean is_system_wide;
	gboolean appends;
	gboolean verbose;
} Request;

typedef struct {
	GMainLoop *loop;
	OpLaunch launch;
	int status;
	guint interruptions;
} Run;

static void clear_request(Request *request)
{
	op_settings_clear(&request->settings);
	g_strfreev(request->command);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Request, clear_request)

static struct poptOption renamed(OpSetting setting, GStrv *typed, const char *name, char short_name)
{
	struct poptOption option = op_setting_option(setting, typed);

	option.longName = name ? name : option.longName;
	option.shortName = short_name;
	return option;
}

static gboolean takes_value(const struct poptOption *options, const char *word)
{
	for (; options->longName || options->shortName; options++) {
		gboolean is_it = word[1] == '-'
		                         ? g_strcmp0(word + 2, options->longName) == 0
		                         : word[strlen(word) - 1] == options->shortName &&
		                                   strspn(word + 1, "sagtcl") + 2 >= strlen(word);

		if (is_it)
			return options->argInfo != POPT_ARG_NONE;
	}
	return FALSE;
}

/* OProfile's --callgraph has no value, and popt would take the command for an optional one. */
static void shorten_bare_callgraph(char **argv, const struct poptOption *options)
{
	for (char **word = argv + 1; *word && **word == '-' && strcmp(*word, "--") != 0; word++) {
		if (strcmp(*word, "--callgraph") == 0)
			g_strlcpy(*word, "-g", sizeof("-g"));
		else if (word[1] && takes_value(options, *word))
			word++;
	}
}

static gboolean parse(int argc, char **argv, Request *request, GError **error)
{
	GStrv typed[OP_SETTINGS] = { NULL };
	g_autofree char *verbose = NULL;
	int by_thread = 0, by_cpu = 0, off_cpu = 0, is_default = 0;
	const struct poptOption options[] = {
		{ "system-wide", 's', POPT_ARG_NONE, &request->is_system_wide, 0,
		  "record the whole machine" },
		renamed(OP_SET_PID, typed, NULL, 'p'),
		op_setting_option(OP_SET_CGROUP, typed),
		renamed(OP_SET_SESSION_DIR, typed, NULL, 'd'),
		{ "append", 'a', POPT_ARG_NONE, &request->appends, 0,
		  "add to the current samples" },
		renamed(OP_SET_EVENT, typed, "events", 'e'),
		op_setting_option(OP_SET_FREQUENCY, typed),
		{ "off-cpu", 0, POPT_ARG_NONE, &off_cpu, 0, op_setting_info[OP_SET_OFF_CPU].help },
		{ NULL, 'g', POPT_ARG_NONE, &is_default, 0,
		  "record call graphs, which is the default" },
		renamed(OP_SET_CALLGRAPH, typed, NULL, 0),
		op_setting_option(OP_SET_CAPTURE, typed),
		{ "separate-thread", 't', POPT_ARG_NONE, &by_thread, 0,
		  "have reports show threads apart" },
		{ "separate-cpu", 'c', POPT_ARG_NONE, &by_cpu, 0, "have reports show CPUs apart" },
		renamed(OP_SET_VMLINUX, typed, NULL, 'k'),
		op_setting_option(OP_SET_ROTATE, typed),
		op_setting_option(OP_SET_KEEP, typed),
		op_setting_option(OP_SET_CPU_BUFFER_SIZE, typed),
		{ "lazy-conversion", 'l', POPT_ARG_NONE, &is_default, 0,
		  "accepted; there is nothing to convert" },
		{ "verbose", 'V', POPT_ARG_STRING, &verbose, 0,
		  "show why the kernel refuses the hook, if it does", "LIST" },
		POPT_TABLEEND
	};
	const OpCommand command = {
		"operf",
		"[OPTION...] (COMMAND [ARGUMENT...] | --pid PID | --cgroup PATH | --system-wide)",
		"  operf make -j4\n  opreport --callgraph", options, .runs_command = TRUE
	};

	shorten_bare_callgraph(argv, options);
	request->command = op_cli_parse(&command, argc, argv);
	request->verbose = verbose != NULL;
	if (!!*request->command + request->is_system_wide + !!typed[OP_SET_PID] +
	            !!typed[OP_SET_CGROUP] !=
	    1)
		op_fail(error, "give exactly one thing to record: a command, --pid, --cgroup or "
		               "--system-wide. See operf --help.");
	g_autofree char *separate =
		g_strconcat("kernel", by_thread ? ",thread" : "", by_cpu ? ",cpu" : "", NULL);

	op_settings_set(&request->settings, OP_SET_SEPARATE, separate, NULL);
	op_settings_set(&request->settings, OP_SET_OFF_CPU, off_cpu ? "1" : "0", NULL);
	return op_settings_take(&request->settings, typed, *error ? NULL : error) && !*error;
}

static void reap(Run *run)
{
	int wait_status;

	if (!run->launch.pid || waitpid(run->launch.pid, &wait_status, WNOHANG) <= 0)
		return;
	run->launch.pid = 0;
	run->status = op_launch_exit_status(wait_status);
	g_main_loop_quit(run->loop);
}

/* A command decides for itself what a signal means; a second one ends the recording anyway. */
static void on_signal(void *data, const struct signalfd_siginfo *signal)
{
	Run *run = data;
	gboolean is_from_keyboard = signal->ssi_code == SI_KERNEL && signal->ssi_signo != SIGHUP;

	if (signal->ssi_signo == SIGCHLD) {
		reap(run);
		return;
	}
	if (run->launch.pid && is_from_keyboard)
		return;
	if (run->launch.pid)
		kill(run->launch.pid, signal->ssi_signo);
	if (run->launch.pid && run->interruptions++ > 0)
		run->status = 128 + signal->ssi_signo;
	if (!run->launch.pid || run->interruptions > 1)
		g_main_loop_quit(run->loop);
}

static gboolean on_process_exit(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED,
                                void *loop)
{
	g_main_loop_quit(loop);
	return G_SOURCE_REMOVE;
}

static void wait_for_end(Run *run, const OpScope *scope)
{
	g_auto(OpFd) process =
		scope->kind == OP_SCOPE_PID ? syscall(SYS_pidfd_open, scope->pid, 0) : -1;

	if (process >= 0)
		g_unix_fd_add(process, G_IO_IN, on_process_exit, run->loop);
	if (scope->kind != OP_SCOPE_COMMAND)
		fprintf(stderr, "operf: Press Ctl-c or 'kill -SIGINT %d' to stop profiling\n",
		        getpid());
	g_main_loop_run(run->loop);
}

static void sum_up(OpRecorder *recorder, OpSession *session)
{
	OpRecorderCounts counts = { 0 };
	g_auto(OpFd) log = op_session_open_log(session, "operf.log", NULL);

	op_recorder_take_counts(recorder, &counts);
	op_stats_log(log, &counts);
	op_stats_write(session, &counts, NULL);
	fputs("\nProfiling done.\n", stderr);
	if (op_stats_lost(&counts) * TOLERATED_LOSS > counts.samples) {
		g_autofree char *directory = op_text(op_session_path(session));

		fprintf(stderr,
		        "WARNING: Lost samples detected! See %s/samples/operf.log for details.\n",
		        directory);
	}
}

/* The earlier samples stay where they are until it is certain that there will be new ones. */
static gboolean record(const Request *request, const OpRecordOptions *options, OpSession *session,
                       Run *run, GError **error)
{
	g_autoptr(OpRecorder) recorder = op_recorder_new(options, session, error);

	if (!recorder)
		return FALSE;
	if (run->launch.pid && !op_launch_release(&run->launch, &run->status, error))
		return FALSE;
	if (!request->appends && !op_session_retire_current(session, error))
		return FALSE;
	if (!op_recorder_begin_file(recorder, error))
		return FALSE;
	fputs("operf: Profiler started\n", stderr);
	wait_for_end(run, &options->scope);
	if (!op_recorder_finish(recorder, FALSE, error))
		return FALSE;
	sum_up(recorder, session);
	return TRUE;
}

static gboolean profile(const Request *request, Run *run, GError **error)
{
	const char *directory = request->settings.values[OP_SET_SESSION_DIR];
	g_autofree char *command_line = g_strjoinv(" ", request->command);
	OpRecordOptions options;

	op_settings_to_options(&request->settings, &options);
	options.verbose = request->verbose;
	if (*request->command) {
		if (!op_launch_prepare(&run->launch, request->command, error))
			return FALSE;
		options.scope = (OpScope){ OP_SCOPE_COMMAND, run->launch.pid, command_line };
	}
	op_signals_watch(on_signal, run);
	g_autoptr(OpSession) session =
		op_session_open(directory ? directory : OP_LOCAL_SESSION_DIR,
	                        OP_SESSION_CREATE | OP_SESSION_FOR_INVOKER, error);

	return session && op_session_lock(session, error) &&
	       op_session_check_room(session, error) &&
	       record(request, &options, session, run, error);
}

int main(int argc, char **argv)
{
	g_auto(Request) request = { 0 };
	g_autoptr(GError) error = NULL;
	g_autoptr(GMainLoop) loop = g_main_loop_new(NULL, FALSE);
	Run run = { loop };

	if (parse(argc, argv, &request, &error) && profile(&request, &run, &error)) {
		if (run.status)
			fprintf(stderr, "profiled app exited with the following status: %d\n",
			        run.status);
		return run.status;
	}
	op_cli_error(error);
	op_launch_clear(&run.launch);
	/* A command that is running is not ours to end. */
	if (run.launch.pid)
		g_main_loop_run(loop);
	return run.status ? run.status : EXIT_FAILURE;
}
