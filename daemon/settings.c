#include "daemon/settings.h"

#include <errno.h>
#include <unistd.h>

#include "daemon/scope.h"
#include "libop/base/error.h"
#include "libop/samples/session.h"
#include "libop/track/procfs.h"

/* OProfile's buffers count entries. This is about what a sample takes in a ring. */
#define ENTRY_BYTES 256
#define DEFAULT_ROTATE_SECONDS 60
#define MAX_NUMBER G_MAXINT32

const OpSettingInfo op_setting_info[OP_SETTINGS] = {
	[OP_SET_SESSION_DIR] = { "session-dir", 0, "SESSION_DIR", "DIR", "keep the samples in DIR",
	                         OP_DEFAULT_SESSION_DIR },
	[OP_SET_EVENT] = { "event", 'e', NULL, "SPEC",
	                   "sample on NAME[:COUNT[:UNITMASK[:KERNEL[:USER]]]]; see ophelp", "" },
	[OP_SET_FREQUENCY] = { "frequency", 'F', "FREQUENCY", "HZ",
	                       "samples a second, for events without a count", "0" },
	[OP_SET_OFF_CPU] = { "off-cpu", 0, "OFF_CPU", "0|1",
	                     "also record the time that threads spend waiting", "0" },
	[OP_SET_CALLGRAPH] = { "callgraph", 'c', "CALLGRAPH", "N",
	                       "keep at most N callers; 0 turns call graphs off",
	                       G_STRINGIFY(OPW_MAX_CALLERS) },
	[OP_SET_PID] = { "pid", 0, "PID", "PID", "record only this process and its descendants",
	                 "all" },
	[OP_SET_CGROUP] = { "cgroup", 0, "CGROUP", "PATH",
	                    "record only this cgroup and those below it", "all" },
	[OP_SET_CAPTURE] = { "capture", 0, "CAPTURE", "auto|hook|snapshot",
	                     "walk stacks in the kernel, or in copies", "auto" },
	[OP_SET_SEPARATE] = { "separate", 'p', NULL, "LIST",
	                      "the default view: none, lib, kernel, thread, cpu or all", "none" },
	[OP_SET_IMAGE] = { "image", 'i', "IMAGE_FILTER", "LIST",
	                   "record only these programs and libraries, or all", "all" },
	[OP_SET_VMLINUX] = { "vmlinux", 0, "VMLINUX", "FILE",
	                     "the kernel's image, for source lines and assembly", "none" },
	[OP_SET_KERNEL_RANGE] = { "kernel-range", 0, "KERNEL_RANGE", "START,END",
	                          "the kernel's text, in hex, where the kernel hides it", "" },
	[OP_SET_ROTATE] = { "rotate", 0, "ROTATE", "DURATION",
	                    "begin a new sample file this often: 30s, 10m, 1h", "0" },
	[OP_SET_KEEP] = { "keep", 0, "KEEP", "SIZE|DURATION",
	                  "delete the oldest sample files beyond this: 500M, 7d", "0" },
	[OP_SET_BUFFER_SIZE] = { "buffer-size", 0, "BUF_SIZE", "N",
	                         "write to disk at least every N samples", "0" },
	[OP_SET_BUFFER_WATERSHED] = { "buffer-watershed", 0, "BUF_WATERSHED", "N",
	                              "wake the daemon when a ring has N entries free", "0" },
	[OP_SET_CPU_BUFFER_SIZE] = { "cpu-buffer-size", 0, "CPU_BUF_SIZE", "N",
	                             "entries in each CPU's ring", "0" },
};

const char *const op_separate_names[] = { "library", "kernel", "thread", "cpu", NULL };

/* Decimal, octal or 0x hex. */
static gboolean parse_number(const char *text, guint64 *number)
{
	char *end;

	*number = g_ascii_strtoull(text, &end, 0);
	return g_ascii_isdigit(*text) && !*end && *number <= MAX_NUMBER;
}

/* Minutes and megabytes differ only in case, so "m" and "M" are taken as written. */
static gboolean parse_amount(const char *text, guint64 *seconds, guint64 *bytes)
{
	static const struct {
		const char *names;
		guint32 seconds;
		guint bits;
	} units[] = {
		{ " s sec ", 1 },        { " m min ", 60 },       { " h ", 3600 },
		{ " d ", 86400 },        { " w ", 604800 },       { " k kb kib ", 0, 10 },
		{ " M mb mib ", 0, 20 }, { " g gb gib ", 0, 30 }, { " t tb tib ", 0, 40 },
	};
	char *end;
	double amount = g_ascii_strtod(text, &end);
	g_autofree char *lower = g_ascii_strdown(end + strspn(end, " "), -1);
	g_autofree char *unit =
		g_strdup_printf(" %s ", g_str_has_suffix(end, "M") && !lower[1] ? "M" : lower);

	*seconds = *bytes = 0;
	if (!g_ascii_isdigit(*text) || amount > 1e6)
		return FALSE;
	for (gsize i = 0; i < G_N_ELEMENTS(units); i++) {
		if (strstr(units[i].names, unit)) {
			*seconds = amount * units[i].seconds;
			*bytes = units[i].bits ? amount * (G_GUINT64_CONSTANT(1) << units[i].bits)
			                       : 0;
		}
	}
	return *seconds || *bytes || strcmp(text, "0") == 0;
}

static gboolean parse_separate(const char *text, OpSeparate *separate)
{
	static const struct {
		const char *word;
		OpSeparate bits;
	} words[] = {
		{ "none", 0 },
		{ "lib", OP_SEPARATE_LIBRARY },
		{ "library", OP_SEPARATE_LIBRARY },
		{ "kernel", OP_SEPARATE_KERNEL | OP_SEPARATE_LIBRARY },
		{ "thread", OP_SEPARATE_THREAD },
		{ "cpu", OP_SEPARATE_CPU },
		{ "all", 2 * OP_SEPARATE_CPU - 1 },
	};
	g_auto(GStrv) list = g_strsplit(text, ",", 0);

	*separate = 0;
	for (char **word = list; *word; word++) {
		gsize i = 0;

		while (i < G_N_ELEMENTS(words) &&
		       g_ascii_strcasecmp(g_strstrip(*word), words[i].word) != 0)
			i++;
		if (i == G_N_ELEMENTS(words))
			return FALSE;
		*separate = words[i].bits ? *separate | words[i].bits : 0;
	}
	return *list != NULL;
}

static gboolean parse_range(const char *text, guint64 *start, guint64 *end)
{
	char *rest;

	*start = g_ascii_strtoull(text, &rest, 16);
	*end = *rest == ',' ? g_ascii_strtoull(rest + 1, &rest, 16) : 0;
	return !*rest && *start < *end;
}

static gboolean parse_capture(const char *text, OpCaptureKind *kind)
{
	static const char *const names[] = { [OP_CAPTURE_AUTO] = "auto",
		                             [OP_CAPTURE_HOOK] = "hook",
		                             [OP_CAPTURE_SNAPSHOT] = "snapshot" };

	for (*kind = 0; *kind < G_N_ELEMENTS(names); ++*kind) {
		if (g_ascii_strcasecmp(text, names[*kind]) == 0)
			return TRUE;
	}
	return FALSE;
}

static gboolean is_number(OpSetting setting)
{
	return setting == OP_SET_FREQUENCY || setting == OP_SET_OFF_CPU ||
	       setting == OP_SET_CALLGRAPH || setting == OP_SET_PID ||
	       setting >= OP_SET_BUFFER_SIZE;
}

/* Returns what is wrong with a value, or NULL. */
static const char *find_fault(OpSetting setting, const char *value)
{
	OpRecordOptions unused;
	guint64 number = 0, bytes;

	if (is_number(setting) && !parse_number(value, &number))
		return "is not a valid number";
	switch (setting) {
	case OP_SET_CALLGRAPH:
		return number > OPW_MAX_CALLERS
		               ? "is above the limit of " G_STRINGIFY(OPW_MAX_CALLERS) " callers"
		               : NULL;
	case OP_SET_PID:
		return number == 0 ? "is not a process. Give its id, or all" : NULL;
	case OP_SET_CAPTURE:
		return parse_capture(value, &unused.capture) ? NULL
		                                             : "is not auto, hook or snapshot";
	case OP_SET_SEPARATE:
		return parse_separate(value, &unused.separate)
		               ? NULL
		               : "is not a list of none, lib, kernel, thread, cpu and all";
	case OP_SET_KERNEL_RANGE:
		return parse_range(value, &number, &bytes) ? NULL : "is not START,END in hex";
	case OP_SET_ROTATE:
		return parse_amount(value, &number, &bytes) && !bytes
		               ? NULL
		               : "is not a duration such as 30s, 10m or 1h";
	case OP_SET_KEEP:
		return parse_amount(value, &number, &bytes) ? NULL
		                                            : "is not a size such as 500M or 2G, "
		                                              "or a duration such as 30m or 7d";
	default:
		return !*value ? "is empty" : strpbrk(value, "\r\n") ? "holds a line break" : NULL;
	}
}

static char *spell_separate(const char *value)
{
	GString *words = g_string_new("none");
	OpSeparate separate;

	parse_separate(value, &separate);
	for (guint i = 0; op_separate_names[i]; i++) {
		if (separate >> i & 1)
			g_string_append_printf(words, ",%s", op_separate_names[i]);
	}
	return g_string_free(words, FALSE);
}

static char *normalize(const OpSettings *settings, OpSetting setting, const char *value)
{
	guint64 number;

	if (setting == OP_SET_EVENT && settings->values[setting] && *settings->values[setting])
		return g_strjoin(",", settings->values[setting], value, NULL);
	if (setting == OP_SET_SESSION_DIR || setting == OP_SET_VMLINUX)
		return g_canonicalize_filename(value, NULL);
	if (setting == OP_SET_CGROUP)
		return op_scope_find_cgroup(value);
	if (setting == OP_SET_SEPARATE)
		return spell_separate(value);
	if (is_number(setting) && parse_number(value, &number))
		return g_strdup_printf("%" G_GUINT64_FORMAT, number);
	return g_strdup(value);
}

static void replace(OpSettings *settings, OpSetting setting, char *value)
{
	g_free(settings->values[setting]);
	settings->values[setting] = value;
}

gboolean op_settings_set(OpSettings *settings, OpSetting setting, const char *value, GError **error)
{
	const OpSettingInfo *info = &op_setting_info[setting];
	gboolean is_default = setting == OP_SET_EVENT
	                              ? g_ascii_strcasecmp(value, "default") == 0
	                              : g_ascii_strcasecmp(value, info->initial) == 0;
	const char *fault = is_default ? NULL : find_fault(setting, value);

	if (fault)
		return op_fail(error, "Argument for --%s, %s, %s.", info->option, value, fault);
	replace(settings, setting,
	        is_default ? g_strdup(info->initial) : normalize(settings, setting, value));
	return TRUE;
}

const char *op_settings_get(const OpSettings *settings, OpSetting setting)
{
	return settings->values[setting] ? settings->values[setting]
	                                 : op_setting_info[setting].initial;
}

/* NULL for a setting that is at its default. */
static const char *chosen(const OpSettings *settings, OpSetting setting)
{
	const char *value = op_settings_get(settings, setting);

	return strcmp(value, op_setting_info[setting].initial) != 0 ? value : NULL;
}

void op_settings_merge(OpSettings *settings, const OpSettings *newer)
{
	if (newer->values[OP_SET_PID] || newer->values[OP_SET_CGROUP]) {
		replace(settings, OP_SET_PID, NULL);
		replace(settings, OP_SET_CGROUP, NULL);
		settings->pid_start = newer->pid_start;
	}
	for (OpSetting setting = 0; setting < OP_SETTINGS; setting++) {
		if (newer->values[setting])
			replace(settings, setting, g_strdup(newer->values[setting]));
	}
}

void op_settings_clear(OpSettings *settings)
{
	for (OpSetting setting = 0; setting < OP_SETTINGS; setting++)
		replace(settings, setting, NULL);
	settings->pid_start = 0;
}

static guint64 number_of(const OpSettings *settings, OpSetting setting)
{
	guint64 number;

	return parse_number(op_settings_get(settings, setting), &number) ? number : 0;
}

void op_settings_to_options(const OpSettings *settings, OpRecordOptions *options)
{
	guint64 no_bytes;

	*options = (OpRecordOptions){
		.scope = { OP_SCOPE_SYSTEM, number_of(settings, OP_SET_PID),
		           chosen(settings, OP_SET_CGROUP) },
		.events = chosen(settings, OP_SET_EVENT),
		.frequency = number_of(settings, OP_SET_FREQUENCY),
		.off_cpu = number_of(settings, OP_SET_OFF_CPU) != 0,
		.callers = number_of(settings, OP_SET_CALLGRAPH),
		.images = chosen(settings, OP_SET_IMAGE),
		.vmlinux = chosen(settings, OP_SET_VMLINUX),
		.ring_bytes = number_of(settings, OP_SET_CPU_BUFFER_SIZE) * ENTRY_BYTES,
		.watershed_bytes = number_of(settings, OP_SET_BUFFER_WATERSHED) * ENTRY_BYTES,
		.block_samples = number_of(settings, OP_SET_BUFFER_SIZE),
	};
	if (options->scope.pid || options->scope.name)
		options->scope.kind = options->scope.pid ? OP_SCOPE_PID : OP_SCOPE_CGROUP;
	parse_capture(op_settings_get(settings, OP_SET_CAPTURE), &options->capture);
	parse_separate(op_settings_get(settings, OP_SET_SEPARATE), &options->separate);
	parse_range(op_settings_get(settings, OP_SET_KERNEL_RANGE), &options->kernel_start,
	            &options->kernel_end);
	parse_amount(op_settings_get(settings, OP_SET_ROTATE), &options->rotate_seconds, &no_bytes);
	parse_amount(op_settings_get(settings, OP_SET_KEEP), &options->keep_seconds,
	             &options->keep_bytes);
	/* Only whole files are deleted. */
	if (!options->rotate_seconds && (options->keep_seconds || options->keep_bytes))
		options->rotate_seconds =
			MIN(DEFAULT_ROTATE_SECONDS,
		            options->keep_seconds ? options->keep_seconds / 4 + 1 : G_MAXUINT);
}

gboolean op_settings_check(const OpSettings *settings, GError **error)
{
	OpRecordOptions options;

	op_settings_to_options(settings, &options);
	if (options.scope.pid && options.scope.name)
		return op_fail(error, "--pid and --cgroup exclude each other. Give one of them.");
	if (options.vmlinux && access(options.vmlinux, R_OK) != 0)
		return op_fail(error, "The specified vmlinux file \"%s\" doesn't exist.",
		               options.vmlinux);
	if (settings->pid_start && settings->pid_start != op_procfs_start_ticks(options.scope.pid))
		return op_fail(error,
		               "Process %u, which --pid chose, has ended. Choose another, or the "
		               "whole machine with --pid=all.",
		               options.scope.pid);
	return op_scope_check(&options.scope, error);
}

struct poptOption op_setting_option(OpSetting setting, GStrv typed[OP_SETTINGS])
{
	const OpSettingInfo *info = &op_setting_info[setting];

	return (struct poptOption){
		info->option, info->short_option, POPT_ARG_ARGV, &typed[setting], 0,
		info->help,   info->argument
	};
}

gboolean op_settings_take(OpSettings *settings, GStrv typed[OP_SETTINGS], GError **error)
{
	gboolean is_valid = TRUE;

	for (OpSetting setting = 0; setting < OP_SETTINGS; setting++) {
		for (char **value = typed[setting]; is_valid && value && *value; value++)
			is_valid = op_settings_set(settings, setting, *value, error);
		g_clear_pointer(&typed[setting], g_strfreev);
	}
	if (is_valid && chosen(settings, OP_SET_PID))
		settings->pid_start = op_procfs_start_ticks(number_of(settings, OP_SET_PID));
	return is_valid && op_settings_check(settings, error);
}
