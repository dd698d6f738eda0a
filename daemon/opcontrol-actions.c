/* opcontrol's actions, with OProfile's messages. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>

#include "daemon/opcontrol.h"
#include "libop/base/error.h"
#include "libop/base/text.h"
#include "libop/events/resolve.h"

#define EXIT_PATIENCE_MILLISECONDS 15000
#define LOCK_PATIENCE_MILLISECONDS 1000
#define POLL_MILLISECONDS 5

static void say(FILE *stream, const char *before, const char *name, const char *after)
{
	g_autofree char *text = op_text(name);

	fprintf(stream, "%s%s%s\n", before, text, after);
}

char *op_control_spell_events(const OpSettings *settings, GError **error)
{
	OpRecordOptions options;

	op_settings_to_options(settings, &options);
	g_autoptr(GPtrArray) events =
		op_events_resolve((const char *[]){ options.events, NULL },
	                          &(OpEventOptions){ .frequency = options.frequency }, error);

	if (!events)
		return NULL;
	GString *specs = g_string_new(NULL);

	for (guint i = 0; i < events->len; i++)
		g_string_append_printf(specs, "%s%s", i ? "," : "",
		                       ((const OpEvent *)events->pdata[i])->spec);
	return g_string_free(specs, FALSE);
}

/* Beside this program, under the same prefix and suffix. */
static char *find_daemon(void)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
	char *name = self ? g_strrstr(self, "opcontrol") : NULL;

	return name ? g_strdup_printf("%.*soprofiled%s", (int)(name - self), self,
	                              name + strlen("opcontrol"))
	            : g_strdup("oprofiled");
}

static gboolean spawn_daemon(const OpControl *control, gboolean starts, GError **error)
{
	g_autoptr(GPtrArray) argv = g_ptr_array_new_null_terminated(0, g_free, TRUE);
	int status;

	g_ptr_array_add(argv, find_daemon());
	g_ptr_array_add(argv, g_strdup("--background"));
	if (starts)
		g_ptr_array_add(argv, g_strdup("--start"));
	if (control->verbose)
		g_ptr_array_add(argv, g_strdup("--verbose"));
	for (OpSetting setting = 0; setting < OP_SETTINGS; setting++) {
		const char *value = control->settings.values[setting];

		if (value && *value)
			g_ptr_array_add(
				argv,
				g_strdup_printf("--%s=%s", op_setting_info[setting].option, value));
	}
	if (!g_spawn_sync(NULL, (char **)argv->pdata, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL,
	                  NULL, &status, error))
		return FALSE;
	return status == 0 || op_fail(error, "Couldn't start oprofiled.");
}

/* Returns the session if there is one. Taking and dropping the lock removes a stale file. */
static OpSession *open_idle_session(const OpControl *control, GError **error)
{
	if (!g_file_test(control->session_dir, G_FILE_TEST_EXISTS))
		return NULL;
	g_autoptr(OpSession) session = op_session_open(control->session_dir, 0, error);

	if (session && op_session_holder(session) < 0)
		fputs("Detected stale lock file. Removing.\n", stderr);
	if (!session)
		return NULL;
	/* Another opcontrol holds it only for a moment. */
	for (int waited = 0; waited < LOCK_PATIENCE_MILLISECONDS && !op_session_lock(session, NULL);
	     waited += POLL_MILLISECONDS)
		poll(NULL, 0, POLL_MILLISECONDS);
	if (!op_session_lock(session, error))
		return NULL;
	op_control_remove(session);
	return g_steal_pointer(&session);
}

static void clear_stale_lock(const OpControl *control)
{
	g_autofree char *lock = g_build_filename(control->session_dir, "lock", NULL);
	g_autoptr(OpSession) session =
		g_file_test(lock, G_FILE_TEST_EXISTS) ? open_idle_session(control, NULL) : NULL;
}

static gboolean launch(OpControl *control, gboolean starts, GError **error)
{
	g_autofree char *events = op_control_spell_events(&control->settings, error);

	if (!events || !op_settings_check(&control->settings, error))
		return FALSE;
	clear_stale_lock(control);
	if (!spawn_daemon(control, starts, error))
		return FALSE;
	if (!*op_settings_get(&control->settings, OP_SET_EVENT))
		say(stdout, "Using default event: ", events, "");
	puts("Using 2.6+ OProfile kernel interface.");
	say(stdout, "Using log file ", control->session_dir, "/samples/oprofiled.log");
	puts("Daemon started.");
	return TRUE;
}

static gboolean ask(OpControl *control, const char *request, GError **error)
{
	return op_control_request(control->session_dir, request, &control->daemon, error);
}

gboolean op_action_start_daemon(OpControl *control, GError **error)
{
	return ask(control, OP_REQUEST_STATUS, error) &&
	       (control->daemon.pid || launch(control, FALSE, error));
}

gboolean op_action_start(OpControl *control, GError **error)
{
	if (!ask(control, OP_REQUEST_START, error) ||
	    (!control->daemon.pid && !launch(control, TRUE, error)))
		return FALSE;
	puts("Profiler running.");
	return TRUE;
}

gboolean op_action_dump(OpControl *control, GError **error)
{
	if (ask(control, OP_REQUEST_DUMP, error) && !control->daemon.pid)
		op_fail(error, "no daemon is running in %s. Start one with opcontrol --start.",
		        control->session_dir);
	g_prefix_error(error, "Unable to complete dump of oprofile data: ");
	return !*error;
}

static gboolean halt(OpControl *control, const char *request, GError **error)
{
	if (!ask(control, request, error))
		return FALSE;
	if (control->daemon.was_sampling)
		puts("Stopping profiling.");
	if (!control->daemon.pid) {
		clear_stale_lock(control);
		fputs("Daemon not running\n", stderr);
	}
	return TRUE;
}

gboolean op_action_stop(OpControl *control, GError **error)
{
	return halt(control, OP_REQUEST_STOP, error);
}

/* Its lock goes with it, even if nobody reaps it. */
static gboolean wait_for_exit(const OpControl *control, int pid)
{
	g_autoptr(OpSession) session = op_session_open(control->session_dir, 0, NULL);

	for (int waited = 0; waited < EXIT_PATIENCE_MILLISECONDS; waited += POLL_MILLISECONDS) {
		if (!session || op_session_holder(session) != pid)
			return TRUE;
		poll(NULL, 0, POLL_MILLISECONDS);
	}
	return FALSE;
}

gboolean op_action_shutdown(OpControl *control, GError **error)
{
	gboolean is_halted = halt(control, OP_REQUEST_SHUTDOWN, error);
	int pid = control->daemon.pid;

	if (pid)
		puts("Killing daemon.");
	if (pid > 0 && !wait_for_exit(control, pid)) {
		kill(pid, SIGKILL);
		wait_for_exit(control, pid);
	}
	return is_halted;
}

gboolean op_action_deinit(OpControl *control, GError **error)
{
	if (!op_action_shutdown(control, error))
		return FALSE;
	fputs("Unloading oprofile module\n", stderr);
	return TRUE;
}

static gboolean move_samples(OpControl *control, const char *request, GError **error)
{
	if (!ask(control, request, error))
		return FALSE;
	if (control->daemon.pid) {
		puts("Signalling daemon... done");
		return TRUE;
	}
	g_autoptr(OpSession) session = open_idle_session(control, error);

	return session ? op_control_move_samples(session, request, error) : !*error;
}

gboolean op_action_reset(OpControl *control, GError **error)
{
	return move_samples(control, OP_REQUEST_RESET, error);
}

gboolean op_action_save(OpControl *control, GError **error)
{
	const char *name = control->save_name;
	g_autofree char *current =
		g_build_filename(control->session_dir, "samples", "current", NULL);
	g_autofree char *request = g_strconcat(OP_REQUEST_SAVE, name, NULL);

	if (!*name || *name == '.' || strchr(name, '/') || strlen(name) > NAME_MAX)
		return op_fail(error,
		               "Argument for --save, %s, is not a name. It may hold no slash and "
		               "not begin with a dot.",
		               name);
	if (g_file_test(current, G_FILE_TEST_EXISTS))
		return move_samples(control, request, error);
	say(stderr, "", current, " doesn't exist: nothing to save");
	return TRUE;
}

void op_action_status(const OpControl *control)
{
	static const struct {
		OpSetting setting;
		const char *label;
		gboolean is_always_shown;
	} lines[] = {
		{ OP_SET_VMLINUX, "vmlinux file: ", TRUE },
		{ OP_SET_IMAGE, "Image filter: ", TRUE },
		{ OP_SET_CALLGRAPH, "Call-graph depth: ", TRUE },
		{ OP_SET_BUFFER_SIZE, "Buffer size: " },
		{ OP_SET_BUFFER_WATERSHED, "CPU buffer watershed: " },
		{ OP_SET_CPU_BUFFER_SIZE, "CPU buffer size: " },
		{ OP_SET_PID, "Process: " },
		{ OP_SET_CGROUP, "Cgroup: " },
		{ OP_SET_FREQUENCY, "Frequency: " },
		{ OP_SET_OFF_CPU, "Off-CPU: " },
		{ OP_SET_CAPTURE, "Capture: " },
		{ OP_SET_ROTATE, "Rotate: " },
		{ OP_SET_KEEP, "Keep: " },
	};
	g_auto(GStrv) events =
		g_strsplit(op_settings_get(&control->settings, OP_SET_EVENT), ",", 0);
	OpRecordOptions options;

	op_settings_to_options(&control->settings, &options);
	if (control->daemon.pid)
		printf("Daemon %s: pid %d\n", control->daemon.was_sampling ? "running" : "paused",
		       control->daemon.pid);
	else
		puts("Daemon not running");
	say(stdout, "Session-dir: ", control->session_dir, "");
	for (guint i = 0; events[i]; i++) {
		printf("Event %u: ", i);
		say(stdout, "", events[i], "");
	}
	fputs("Separate options:", stdout);
	for (guint i = 0; op_separate_names[i]; i++) {
		if (options.separate >> i & 1)
			printf(" %s", op_separate_names[i]);
	}
	puts(options.separate ? "" : " none");
	for (gsize i = 0; i < G_N_ELEMENTS(lines); i++) {
		const char *value = op_settings_get(&control->settings, lines[i].setting);

		if (lines[i].is_always_shown ||
		    strcmp(value, op_setting_info[lines[i].setting].initial) != 0)
			say(stdout, lines[i].label, strcmp(value, "all") == 0 ? "none" : value, "");
	}
}
