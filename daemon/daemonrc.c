#include "daemon/daemonrc.h"

#include "libop/base/error.h"
#include "libop/base/lines.h"

#define MAX_FILE_BYTES 65536
#define EVENT_KEY "CHOSEN_EVENTS_"

static const char *const separate_keys[] = { "SEPARATE_LIB", "SEPARATE_KERNEL", "SEPARATE_THREAD",
	                                     "SEPARATE_CPU" };
/* OProfile writes these too. */
static const char *const ignored_keys[] = { "XENIMAGE",
	                                    "XEN_RANGE",
	                                    "ACTIVE_DOMAINS",
	                                    "S390_HW_SAMPLER",
	                                    "S390_HW_SAMPLER_BUFSIZE",
	                                    "NOTE_SIZE",
	                                    "IBS_FETCH_EVENTS",
	                                    "IBS_OP_EVENTS",
	                                    NULL };

typedef struct {
	OpSettings *settings;
	char *events[OPW_MAX_EVENTS];
	guint64 event_count;
	gboolean separates[G_N_ELEMENTS(separate_keys)];
} Loader;

char *op_daemonrc_path(gboolean is_pending)
{
	return g_build_filename(g_get_home_dir(), ".oprofile",
	                        is_pending ? "daemonrc_new" : "daemonrc", NULL);
}

static gboolean take_number(const char *key, const char *text, guint64 most, guint64 *number,
                            GError **error)
{
	return g_ascii_string_to_unsigned(text, 10, 0, most, number, NULL) ||
	       op_fail(error, "%s needs a number from 0 to %" G_GUINT64_FORMAT ", not \"%s\".", key,
	               most, text);
}

static gboolean take_value(Loader *loader, const char *key, const char *value, GError **error)
{
	guint64 number;

	for (OpSetting setting = 0; setting < OP_SETTINGS; setting++) {
		if (g_strcmp0(key, op_setting_info[setting].key) == 0)
			return op_settings_set(loader->settings, setting,
			                       *value ? value : op_setting_info[setting].initial,
			                       error);
	}
	for (gsize i = 0; i < G_N_ELEMENTS(separate_keys); i++) {
		if (strcmp(key, separate_keys[i]) != 0)
			continue;
		if (!take_number(key, value, 1, &number, error))
			return FALSE;
		loader->separates[i] = number;
		return TRUE;
	}
	if (g_str_has_prefix(key, EVENT_KEY)) {
		if (!take_number(EVENT_KEY, key + strlen(EVENT_KEY), OPW_MAX_EVENTS - 1, &number,
		                 error))
			return FALSE;
		g_free(loader->events[number]);
		loader->events[number] = g_strdup(value);
		return TRUE;
	}
	if (strcmp(key, "NR_CHOSEN") == 0)
		return take_number(key, value, OPW_MAX_EVENTS, &loader->event_count, error);
	if (strcmp(key, "PID_START") == 0)
		return take_number(key, value, G_MAXINT64, &loader->settings->pid_start, error);
	return g_strv_contains(ignored_keys, key) || op_fail(error, "there is no setting %s.", key);
}

/* Takes off the quotes, or else a comment that follows a space. */
static char *unquote(char *value)
{
	char *closing = *value == '"' || *value == '\'' ? strrchr(value + 1, *value) : NULL;

	if (closing) {
		*closing = '\0';
		return value + 1;
	}
	for (char *mark = value; (mark = strchr(mark, '#')); mark++) {
		if (mark == value || g_ascii_isspace(mark[-1])) {
			*mark = '\0';
			break;
		}
	}
	return g_strchomp(value);
}

static gboolean take_line(Loader *loader, char *line, GError **error)
{
	char *value = strchr(line, '=');

	if (!*line || *line == '#')
		return TRUE;
	if (!value)
		return op_fail(error, "expected KEY=value.");
	*value++ = '\0';
	g_autofree char *key = g_ascii_strup(g_strstrip(line), -1);

	return take_value(loader, key, unquote(g_strstrip(value)), error);
}

static gboolean take_lists(Loader *loader, GError **error)
{
	g_autoptr(GString) separate = g_string_new("none");

	for (gsize i = 0; i < G_N_ELEMENTS(separate_keys); i++) {
		if (loader->separates[i])
			g_string_append_printf(separate, ",%s", op_separate_names[i]);
	}
	for (guint i = 0; i < loader->event_count; i++) {
		if (loader->events[i] &&
		    !op_settings_set(loader->settings, OP_SET_EVENT, loader->events[i], error))
			return FALSE;
	}
	return op_settings_set(loader->settings, OP_SET_SEPARATE, separate->str, error);
}

static gboolean take_lines(Loader *loader, const char *path, GStrv lines, GError **error)
{
	for (guint i = 0; lines[i]; i++) {
		if (!take_line(loader, lines[i], error)) {
			g_prefix_error(error, "%s, line %u: ", path, i + 1);
			return FALSE;
		}
	}
	return take_lists(loader, error);
}

gboolean op_daemonrc_load(const char *path, OpSettings *settings, GError **error)
{
	Loader loader = { settings, .event_count = OPW_MAX_EVENTS };

	if (!g_file_test(path, G_FILE_TEST_EXISTS))
		return TRUE;
	g_auto(GStrv) lines = op_lines_read(path, MAX_FILE_BYTES, error);
	gboolean is_loaded = lines && take_lines(&loader, path, lines, error);

	for (guint i = 0; i < OPW_MAX_EVENTS; i++)
		g_free(loader.events[i]);
	return is_loaded;
}

gboolean op_daemonrc_save(const char *path, const OpSettings *settings, GError **error)
{
	g_autoptr(GString) text = g_string_new(NULL);
	g_autofree char *directory = g_path_get_dirname(path);
	g_auto(GStrv) events = g_strsplit(op_settings_get(settings, OP_SET_EVENT), ",", 0);
	OpRecordOptions options;

	op_settings_to_options(settings, &options);
	for (OpSetting setting = 0; setting < OP_SETTINGS; setting++) {
		const char *value = op_settings_get(settings, setting);
		const char *quote = strpbrk(value, "# \t") ? "\"" : "";

		if (op_setting_info[setting].key)
			g_string_append_printf(text, "%s=%s%s%s\n", op_setting_info[setting].key,
			                       quote, strcmp(value, "all") == 0 ? "" : value,
			                       quote);
	}
	if (settings->pid_start)
		g_string_append_printf(text, "PID_START=%" G_GUINT64_FORMAT "\n",
		                       settings->pid_start);
	for (guint i = 0; events[i]; i++)
		g_string_append_printf(text, EVENT_KEY "%u=%s\n", i, events[i]);
	g_string_append_printf(text, "NR_CHOSEN=%u\n", g_strv_length(events));
	for (gsize i = 0; i < G_N_ELEMENTS(separate_keys); i++)
		g_string_append_printf(text, "%s=%u\n", separate_keys[i],
		                       options.separate >> i & 1);
	g_mkdir_with_parents(directory, 0700);
	return g_file_set_contents_full(path, text->str, text->len, G_FILE_SET_CONTENTS_CONSISTENT,
	                                0600, error);
}
