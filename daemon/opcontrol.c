/* opcontrol: keeps the settings of a recording, and starts, stops and commands the daemon. */
#include "daemon/opcontrol.h"

#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/daemonrc.h"
#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "libop/base/text.h"
#include "libop/events/resolve.h"

typedef enum {
	TAKES_SETTINGS = 1 << 0,
	FOR_ANY_USER = 1 << 1,
	TAKES_NAME = 1 << 2,
} ActionFlags;

typedef struct {
	const char *option;
	char short_option;
	gboolean (*run)(OpControl *control, GError **error);
	ActionFlags flags;
	const char *help;
} Action;

static gboolean list_events(OpControl *control G_GNUC_UNUSED, GError **error)
{
	return op_events_print_list(error);
}

static const Action actions[] = {
	{ "start", 's', op_action_start, TAKES_SETTINGS,
	  "start the daemon if need be, and sample" },
	{ "start-daemon", 0, op_action_start_daemon, TAKES_SETTINGS,
	  "start the daemon, with sampling off" },
	{ "dump", 'd', op_action_dump, FOR_ANY_USER, "return when all samples so far are on disk" },
	{ "stop", 't', op_action_stop, 0, "dump, and stop sampling" },
	{ "shutdown", 'h', op_action_shutdown, 0, "stop, and end the daemon" },
	{ "reset", 0, op_action_reset, 0, "delete the current samples" },
	{ "save", 0, op_action_save, TAKES_NAME, "rename the current samples to NAME" },
	{ "list-events", 'l', list_events, FOR_ANY_USER, "list this machine's events" },
	{ "init", 0, NULL, 0, "do nothing: there is no driver to load" },
	{ "deinit", 0, op_action_deinit, 0, "the same as --shutdown" },
};

/* What popt returns. The actions follow, in their order. */
enum {
	OPTION_HELP = 1,
	OPTION_USAGE,
	OPTION_VERSION,
	OPTION_VERBOSE,
	OPTION_NO_VMLINUX,
	OPTION_OFF_CPU,
	OPTION_ACTION
};

typedef struct {
	const Action *action; /* or NULL */
	char *save_name;
	GStrv typed[OP_SETTINGS];
	OpSettings given;
	int sets_up;
	int shows_status;
	gboolean verbose;
	gboolean is_answered; /* by --help or the like */
} Request;

static void clear_request(Request *request)
{
	for (OpSetting setting = 0; setting < OP_SETTINGS; setting++)
		g_strfreev(request->typed[setting]);
	op_settings_clear(&request->given);
	g_free(request->save_name);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Request, clear_request)

static void type_value(Request *request, OpSetting setting, const char *value)
{
	g_strfreev(request->typed[setting]);
	request->typed[setting] = g_strsplit(value, "\n", 1);
}

static gboolean take_option(Request *request, poptContext context, int option, GError **error)
{
	g_autofree char *value = poptGetOptArg(context);

	request->is_answered =
		option == OPTION_HELP || option == OPTION_USAGE || option == OPTION_VERSION;
	switch (option) {
	case OPTION_HELP:
		poptPrintHelp(context, stderr, 0);
		fputs("\nExample:\n  opcontrol --start; make; opcontrol --stop\n"
		      "  opreport --session-dir=" OP_DEFAULT_SESSION_DIR " --callgraph\n",
		      stderr);
		return TRUE;
	case OPTION_USAGE:
		poptPrintUsage(context, stdout, 0);
		return TRUE;
	case OPTION_VERSION:
		op_cli_print_version();
		return TRUE;
	case OPTION_VERBOSE:
		request->verbose = TRUE;
		return TRUE;
	case OPTION_NO_VMLINUX:
		type_value(request, OP_SET_VMLINUX, "none");
		return TRUE;
	case OPTION_OFF_CPU:
		type_value(request, OP_SET_OFF_CPU, value ? value : "1");
		return TRUE;
	default:
		break;
	}
	const Action *action = &actions[option - OPTION_ACTION];

	if (request->action)
		return op_fail(error, "Option \"--%s\" not valid with other options.",
		               action->option);
	request->action = action;
	request->save_name = g_steal_pointer(&value);
	return TRUE;
}

static gboolean parse(int argc, char **argv, Request *request, GError **error)
{
	struct poptOption action_options[G_N_ELEMENTS(actions) + 1] = { 0 },
								 settings[OP_SETTINGS + 2] = { 0 };
	const struct poptOption options[] = {
		{ NULL, 0, POPT_ARG_INCLUDE_TABLE, action_options, 0, "Actions, one at a time:" },
		{ NULL, 0, POPT_ARG_INCLUDE_TABLE, settings, 0, "Settings, which are saved:" },
		{ "status", 0, POPT_ARG_NONE, &request->shows_status, 0,
		  "show the daemon's state and the settings" },
		{ "setup", 0, POPT_ARG_NONE, &request->sets_up, 0, "only save the settings" },
		{ "verbose", 'V', POPT_ARG_STRING | POPT_ARGFLAG_OPTIONAL, NULL, OPTION_VERBOSE,
		  "show why the kernel refuses the hook, if it does", "LIST" },
		{ "version", 'v', POPT_ARG_NONE, NULL, OPTION_VERSION, "show the version" },
		{ "usage", 0, POPT_ARG_NONE, NULL, OPTION_USAGE, "list the options" },
		{ "help", '?', POPT_ARG_NONE, NULL, OPTION_HELP, "show this help" },
		POPT_TABLEEND
	};

	for (gsize i = 0; i < G_N_ELEMENTS(actions); i++) {
		gboolean takes_name = actions[i].flags & TAKES_NAME;

		action_options[i] =
			(struct poptOption){ actions[i].option,
			                     actions[i].short_option,
			                     takes_name ? POPT_ARG_STRING : POPT_ARG_NONE,
			                     NULL,
			                     OPTION_ACTION + i,
			                     actions[i].help,
			                     takes_name ? "NAME" : NULL };
	}
	for (OpSetting setting = 0; setting < OP_SETTINGS; setting++)
		settings[setting] = op_setting_option(setting, request->typed);
	settings[OP_SET_OFF_CPU].argInfo = POPT_ARG_STRING | POPT_ARGFLAG_OPTIONAL;
	settings[OP_SET_OFF_CPU].arg = NULL;
	settings[OP_SET_OFF_CPU].val = OPTION_OFF_CPU;
	settings[OP_SETTINGS] = (struct poptOption){
		"no-vmlinux",      0,
		POPT_ARG_NONE,     NULL,
		OPTION_NO_VMLINUX, "name the kernel's functions from /proc/kallsyms alone"
	};

	g_auto(poptContext) context =
		poptGetContext("opcontrol", argc, (const char **)argv, options, 0);
	int option = argc > 1 ? poptGetNextOpt(context) : OPTION_HELP;

	for (; option > 0; option = poptGetNextOpt(context)) {
		if (!take_option(request, context, option, error) || request->is_answered)
			return request->is_answered;
	}
	if (option == POPT_ERROR_NOARG)
		return op_fail(error, "No value given for option %s. See opcontrol --help.",
		               poptBadOption(context, 0));
	if (option < -1 || poptPeekArg(context))
		return op_fail(error, "Unknown option \"%s\". See opcontrol --help",
		               option < -1 ? poptBadOption(context, 0) : poptPeekArg(context));
	return op_settings_take(&request->given, request->typed, error);
}

/* Beside an action that takes no settings, or --status, --session-dir only says which session. */
static gboolean has_settings(const Request *request)
{
	gboolean is_saving =
		request->action ? request->action->flags & TAKES_SETTINGS : !request->shows_status;

	for (OpSetting setting = 0; setting < OP_SETTINGS; setting++) {
		if (request->given.values[setting] && (setting != OP_SET_SESSION_DIR || is_saving))
			return TRUE;
	}
	return request->sets_up;
}

static gboolean check(const Request *request, GError **error)
{
	const Action *action = request->action;
	gboolean starts = action && action->flags & TAKES_SETTINGS;
	gboolean is_harmless = action ? action->flags & FOR_ANY_USER : !has_settings(request);

	if (action && !starts && has_settings(request))
		return op_fail(error, "Option \"--setup\" not valid with \"--%s\".",
		               action->option);
	if (request->verbose && !starts)
		return op_fail(
			error,
			"Option \"--verbose\" may only be used with --start or --start-daemon");
	if (!is_harmless && geteuid() != 0 && !op_has_capability(CAP_PERFMON) &&
	    !op_has_capability(CAP_SYS_ADMIN))
		return op_fail(error, "Normal users are limited to either '--dump' or "
		                      "'--list-events'. Run it as root, or use operf.");
	return TRUE;
}

static gboolean is_same(const OpSettings *a, const OpSettings *b)
{
	for (OpSetting setting = 0; setting < OP_SETTINGS; setting++) {
		if (strcmp(op_settings_get(a, setting), op_settings_get(b, setting)) != 0)
			return FALSE;
	}
	return TRUE;
}

/* Events are saved with all five fields. */
static gboolean merge(OpSettings *settings, const OpSettings *given, GError **error)
{
	op_settings_merge(settings, given);
	if (!given->values[OP_SET_EVENT] || !*given->values[OP_SET_EVENT])
		return TRUE;
	char *specs = op_control_spell_events(settings, error);

	g_free(settings->values[OP_SET_EVENT]);
	settings->values[OP_SET_EVENT] = specs;
	return specs != NULL;
}

/* The running daemon keeps its settings; the changes wait for the next one. */
static gboolean defer(const Request *request, const OpControl *control, GError **error)
{
	g_autofree char *active = op_daemonrc_path(FALSE), *pending = op_daemonrc_path(TRUE);
	g_auto(OpSettings) settings = { 0 };
	gboolean is_pending = g_file_test(pending, G_FILE_TEST_EXISTS);
	const char *directory = request->given.values[OP_SET_SESSION_DIR];

	if (request->action && directory && strcmp(directory, control->session_dir) != 0)
		return op_fail(error,
		               "A daemon, pid %d, is already running in %s. End it first with "
		               "opcontrol --shutdown.",
		               control->daemon.pid, control->session_dir);
	if (!op_daemonrc_load(is_pending ? pending : active, &settings, error) ||
	    !merge(&settings, &request->given, error))
		return FALSE;
	if (is_same(&settings, &control->settings)) {
		unlink(pending);
		return TRUE;
	}
	if (!op_daemonrc_save(pending, &settings, error))
		return FALSE;
	puts("The profiling daemon is currently active, so changes to the configuration\n"
	     "take effect when it next starts, after opcontrol --shutdown.");
	return TRUE;
}

static gboolean find_daemon(OpControl *control, const OpSettings *settings, GError **error)
{
	control->session_dir = op_settings_get(settings, OP_SET_SESSION_DIR);
	return op_control_request(control->session_dir, OP_REQUEST_STATUS, &control->daemon, error);
}

/* Deferred changes apply once the daemon that they waited for has gone, however it went. */
static gboolean load_settings(OpControl *control, GError **error)
{
	g_autofree char *active = op_daemonrc_path(FALSE), *pending = op_daemonrc_path(TRUE);

	if (!op_daemonrc_load(active, &control->settings, error))
		return FALSE;
	if (access(pending, F_OK) != 0 || !find_daemon(control, &control->settings, NULL) ||
	    control->daemon.pid || rename(pending, active) < 0)
		return TRUE;
	op_settings_clear(&control->settings);
	return op_daemonrc_load(active, &control->settings, error);
}

static gboolean act(const Request *request, OpControl *control, GError **error)
{
	return !request->action || !request->action->run || request->action->run(control, error);
}

/* Settings are saved only once they have been seen to work. */
static gboolean set_up(const Request *request, OpControl *control, GError **error)
{
	g_autofree char *active = op_daemonrc_path(FALSE);

	if (find_daemon(control, &control->settings, NULL) && !control->daemon.pid &&
	    request->given.values[OP_SET_SESSION_DIR] &&
	    !find_daemon(control, &request->given, error))
		return FALSE;
	if (control->daemon.pid)
		return defer(request, control, error) && act(request, control, error);
	if (!merge(&control->settings, &request->given, error))
		return FALSE;
	control->session_dir = op_settings_get(&control->settings, OP_SET_SESSION_DIR);
	return act(request, control, error) && op_daemonrc_save(active, &control->settings, error);
}

static gboolean carry_out(const Request *request, OpControl *control, GError **error)
{
	const OpSettings *locator =
		request->given.values[OP_SET_SESSION_DIR] ? &request->given : &control->settings;

	if (request->action && request->action->run == list_events)
		return list_events(control, error);
	if (!load_settings(control, error))
		return FALSE;
	if (has_settings(request)) {
		if (!set_up(request, control, error))
			return FALSE;
	} else {
		control->session_dir = op_settings_get(locator, OP_SET_SESSION_DIR);
		if (!act(request, control, error))
			return FALSE;
	}
	if (request->shows_status) {
		if (!op_control_request(control->session_dir, OP_REQUEST_STATUS, &control->daemon,
		                        error))
			return FALSE;
		op_action_status(control);
	}
	/* A shutdown lets the deferred changes in. */
	op_settings_clear(&control->settings);
	return load_settings(control, error);
}

int main(int argc, char **argv)
{
	g_auto(Request) request = { 0 };
	g_autoptr(GError) error = NULL;

	g_set_prgname("opcontrol");
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (parse(argc, argv, &request, &error) && !request.is_answered &&
	    check(&request, &error)) {
		OpControl control = { .save_name = request.save_name, .verbose = request.verbose };

		carry_out(&request, &control, &error);
		op_settings_clear(&control.settings);
	}
	if (!error)
		return EXIT_SUCCESS;
	g_autofree char *message = op_text(error->message);

	fprintf(stderr, "%s\n", message);
	return EXIT_FAILURE;
}
