/* ocount: exact counts of events, for a command, processes, threads or CPUs. */
#include "daemon/ocount.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "daemon/cpus.h"
#include "daemon/launch.h"
#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "libop/base/machine.h"
#include "libop/track/procfs.h"

#define MILLISECOND (OP_SECOND / 1000)
#define INTERVAL_STEP_MS 100
/* How often to look whether the tasks that we attached to have ended. */
#define LIVENESS_PERIOD (100 * MILLISECOND)
#define MAX_CPU 65535

static struct {
	const char **events;
	int system_wide;
	char *cpu_list;
	char *process_list;
	char *thread_list;
	int separate_cpu;
	int separate_thread;
	char *output_file;
	char *interval;
	int brief;
	int verbose;
} flags;

static const struct poptOption options[] = {
	{ "events", 'e', POPT_ARG_ARGV, &flags.events, 0,
	  "count these: NAME[:UNITMASK[:KERNEL[:USER]]],...", "EVENTS" },
	{ "system-wide", 's', POPT_ARG_NONE, &flags.system_wide, 0, "count on every CPU" },
	{ "cpu-list", 'C', POPT_ARG_STRING, &flags.cpu_list, 0,
	  "count on these CPUs, such as 2,4-11", "CPUS" },
	{ "process-list", 'p', POPT_ARG_STRING, &flags.process_list, 0,
	  "count these processes and their descendants", "PIDS" },
	{ "thread-list", 'r', POPT_ARG_STRING, &flags.thread_list, 0, "count only these threads",
	  "TIDS" },
	{ "separate-cpu", 'c', POPT_ARG_NONE, &flags.separate_cpu, 0,
	  "a row for each CPU, with -s or -C" },
	{ "separate-thread", 't', POPT_ARG_NONE, &flags.separate_thread, 0,
	  "a row for each thread, with -p or -r" },
	{ "output-file", 'f', POPT_ARG_STRING, &flags.output_file, 0, "write the counts to FILE",
	  "FILE" },
	{ "time-interval", 'i', POPT_ARG_STRING, &flags.interval, 0,
	  "print and zero the counts every MS milliseconds, N times", "MS[:N]" },
	{ "brief-format", 'b', POPT_ARG_NONE, &flags.brief, 0, "print comma-separated values" },
	{ "verbose", 'V', POPT_ARG_NONE, &flags.verbose, 0, "show what the kernel is asked for" },
	POPT_TABLEEND
};

static const OpCommand command = {
	.name = "ocount",
	.arguments = "[OPTION...] (COMMAND... | -p PIDS | -r TIDS | -C CPUS | -s)",
	.example = "  ocount -e PAGE_FAULTS,CONTEXT_SWITCHES make\n  ocount -p 812 -t -i 1000:10",
	.options = options,
	.runs_command = TRUE,
};

typedef struct {
	OpCountScope scope;
	GArray *ids;
	OpCountLayout layout;
	guint64 intervals_left;
	OpCounters *counters;
	OpLaunch launch;
	sigset_t signals;
	int status;
} Run;

static gboolean read_id(char *text, guint64 minimum, guint64 maximum, guint64 *id)
{
	return g_ascii_string_to_unsigned(g_strstrip(text), 10, minimum, maximum, id, NULL);
}

static gboolean parse_ids(Run *run, OpCountScope scope, const char *list, GError **error)
{
	gboolean are_cpus = scope == OP_COUNT_CPUS;
	g_auto(GStrv) items = g_strsplit(list, ",", -1);

	run->scope = scope;
	for (GStrv item = items; *item; item++) {
		char *rest = *item;
		char *start = strsep(&rest, are_cpus ? "-" : "");
		guint64 first, last;

		if (!read_id(start, !are_cpus, are_cpus ? MAX_CPU : G_MAXINT, &first) ||
		    !read_id(rest ? rest : start, first, are_cpus ? MAX_CPU : G_MAXINT, &last))
			return op_fail(error, "\"%s\" is not a list of %s.", list,
			               are_cpus ? "CPUs such as 2,4-11" : "ids such as 812,815");
		for (guint32 id = first; id <= last; id++)
			g_array_append_val(run->ids, id);
	}
	return run->ids->len || op_fail(error, "The list of what to count is empty.");
}

static gboolean choose_scope(Run *run, GStrv words, GError **error)
{
	if (!!*words + flags.system_wide + !!flags.cpu_list + !!flags.process_list +
	            !!flags.thread_list !=
	    1)
		return op_fail(error,
		               "Give exactly one of a command, --process-list, --thread-list, "
		               "--cpu-list and --system-wide. See ocount --help.");
	if (flags.separate_cpu && !flags.system_wide && !flags.cpu_list)
		return op_fail(error, "--separate-cpu needs --system-wide or --cpu-list.");
	if (flags.separate_thread && !flags.process_list && !flags.thread_list)
		return op_fail(error, "--separate-thread needs --process-list or --thread-list.");

	if (flags.process_list)
		return parse_ids(run, OP_COUNT_PROCESSES, flags.process_list, error);
	if (flags.thread_list)
		return parse_ids(run, OP_COUNT_THREADS, flags.thread_list, error);
	if (flags.cpu_list)
		return parse_ids(run, OP_COUNT_CPUS, flags.cpu_list, error);
	if (flags.system_wide) {
		g_autoptr(GArray) online = op_cpus_read("online");

		g_array_append_vals(run->ids, online->data, online->len);
	}
	run->scope = flags.system_wide ? OP_COUNT_SYSTEM : OP_COUNT_COMMAND;
	return TRUE;
}

static gboolean parse_interval(Run *run, GError **error)
{
	g_autofree char *text = g_strdup(flags.interval);
	char *times = text;
	guint64 ms;

	run->intervals_left = G_MAXUINT64;
	if (!text)
		return TRUE;
	if (!read_id(strsep(&times, ":"), INTERVAL_STEP_MS, G_MAXINT, &ms) ||
	    (times && !read_id(times, 1, G_MAXINT, &run->intervals_left)))
		return op_fail(error,
		               "--time-interval takes MS[:N], with at least %d milliseconds and a "
		               "positive N, not \"%s\".",
		               INTERVAL_STEP_MS, flags.interval);
	run->layout.interval_ms = (ms + INTERVAL_STEP_MS / 2) / INTERVAL_STEP_MS * INTERVAL_STEP_MS;
	return TRUE;
}

static gboolean is_alive(guint32 id, OpCountScope scope)
{
	g_autofree char *status = op_procfs_read(id, "status", NULL);
	guint32 threads = 0;

	/* A main thread that has ended stays a zombie while the others run. */
	return status && (!strstr(status, "\nState:\tZ") ||
	                  (scope == OP_COUNT_PROCESSES &&
	                   op_procfs_status(id, "Threads", &threads) && threads > 1));
}

static gboolean target_has_ended(Run *run)
{
	int status;

	if (run->scope == OP_COUNT_COMMAND) {
		if (run->launch.pid && waitpid(run->launch.pid, &status, WNOHANG) > 0) {
			run->status = op_launch_exit_status(status);
			run->launch.pid = 0;
		}
		return !run->launch.pid;
	}
	for (guint i = 0; i < run->ids->len; i++) {
		if (op_scope_is_cpus(run->scope) ||
		    is_alive(g_array_index(run->ids, guint32, i), run->scope))
			return FALSE;
	}
	return TRUE;
}

/* Returns FALSE if counting is over before `deadline`. */
static gboolean wait_until(Run *run, guint64 deadline)
{
	gboolean polls = run->scope == OP_COUNT_PROCESSES || run->scope == OP_COUNT_THREADS;

	while (!target_has_ended(run)) {
		guint64 now = op_clock(CLOCK_MONOTONIC);
		siginfo_t info;

		if (now >= deadline)
			return TRUE;

		guint64 pause = MIN(deadline - now, polls ? LIVENESS_PERIOD : 3600 * OP_SECOND);
		struct timespec timeout = { pause / OP_SECOND, pause % OP_SECOND };
		int received = sigtimedwait(&run->signals, &info, &timeout);
		if (received < 0 || received == SIGCHLD)
			continue;
		if (run->scope != OP_COUNT_COMMAND)
			return FALSE;
		/* The terminal has already signalled the command. */
		if (info.si_code != SI_KERNEL)
			kill(run->launch.pid, received);
	}
	return FALSE;
}

static gboolean count(Run *run, guint64 start, GError **error)
{
	guint64 interval = run->layout.interval_ms * MILLISECOND;
	guint64 deadline = start;

	for (gboolean more = TRUE; more && run->intervals_left; run->intervals_left--) {
		deadline = interval ? deadline + interval : G_MAXUINT64;
		more = wait_until(run, deadline);
		if (!op_counters_read(run->counters, error))
			return FALSE;
		op_counters_print(run->counters, &run->layout, op_clock(CLOCK_MONOTONIC) - start);
		if (fflush(run->layout.out) || ferror(run->layout.out))
			return op_fail_errno(error, "Cannot write the counts");
	}
	return TRUE;
}

/* After the fork, so that the command inherits none of this. */
static void prepare_process(Run *run)
{
	static const int handled[] = { SIGINT, SIGTERM, SIGHUP, SIGCHLD };

	sigemptyset(&run->signals);
	for (gsize i = 0; i < G_N_ELEMENTS(handled); i++)
		sigaddset(&run->signals, handled[i]);
	sigprocmask(SIG_BLOCK, &run->signals, NULL);
	signal(SIGCHLD, SIG_DFL);
	op_raise_file_limit();
}

static void show_requests(const GPtrArray *events)
{
	for (guint i = 0; i < events->len; i++) {
		const OpEventInfo *info = &((const OpEvent *)events->pdata[i])->info;

		fprintf(stderr,
		        "ocount: event %u has type %u, config 0x%" G_GINT64_MODIFIER
		        "x, kernel %d, user %d\n",
		        i, info->perf_type, info->perf_config, info->kernel, info->user);
	}
}

static gboolean start_and_count(Run *run, GPtrArray *events, GStrv words, GError **error)
{
	if (*words && !op_launch_prepare(&run->launch, words, error))
		return FALSE;
	if (*words)
		g_array_append_val(run->ids, run->launch.pid);
	prepare_process(run);
	run->counters = op_counters_open(run->scope, run->ids, events, error);
	if (!run->counters)
		return FALSE;
	if (flags.verbose)
		show_requests(events);

	/* Earlier counts in the file stay until there will be new ones. */
	run->layout.out = flags.output_file ? fopen(flags.output_file, "ae") : stdout;
	if (!run->layout.out)
		return op_fail_errno(error, "Cannot write %s", flags.output_file);

	guint64 start = op_clock(CLOCK_MONOTONIC);
	if (*words && !op_launch_release(&run->launch, &run->status, error))
		return FALSE;
	if (flags.output_file && g_file_test(flags.output_file, G_FILE_TEST_IS_REGULAR) &&
	    ftruncate(fileno(run->layout.out), 0))
		return op_fail_errno(error, "Cannot empty %s", flags.output_file);
	if (!*words && !flags.interval)
		fprintf(stderr, "ocount: Press Ctrl-C or 'kill -SIGINT %d' to stop counting\n",
		        getpid());
	if (!count(run, start, error))
		return FALSE;
	if (*words)
		wait_until(run, G_MAXUINT64);
	return TRUE;
}

static gboolean run_ocount(Run *run, GStrv words, GError **error)
{
	if (!choose_scope(run, words, error) || !parse_interval(run, error))
		return FALSE;

	g_autoptr(GPtrArray) events =
		op_events_resolve(flags.events, &(OpEventOptions){ .counting = TRUE }, error);
	g_autofree char *program = *words ? g_find_program_in_path(*words) : NULL;
	g_autofree char *path = program ? g_canonicalize_filename(program, NULL) : NULL;
	run->layout.command = path ? path : *words;
	run->layout.brief = flags.brief;
	run->layout.separate = flags.separate_cpu || flags.separate_thread;
	return events && start_and_count(run, events, words, error);
}

int main(int argc, char **argv)
{
	g_auto(GStrv) words = op_cli_parse(&command, argc, argv);
	g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(guint32));
	g_autoptr(GError) error = NULL;
	Run run = { .ids = ids };

	if (!run_ocount(&run, words, &error))
		op_cli_error(error);
	if (error && !run.status)
		run.status = EXIT_FAILURE;
	op_counters_free(run.counters);
	op_launch_clear(&run.launch);
	return run.status;
}
