#include "libop/events/files.h"

#include <fnmatch.h>
#include <glob.h>
#include <string.h>

#include "libop/base/error.h"
#include "libop/base/lines.h"

#define GROUP "cpu"

char *op_events_directory(void)
{
	const char *chosen = g_getenv("OPROFILE_EVENTS_DIR");

	if (chosen && *chosen)
		return g_strdup(chosen);

	g_autofree char *tool = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *folder = g_path_get_dirname(tool ? tool : "/");
	g_autofree char *beside = g_build_filename(folder, "opwalk-events", NULL);
	return g_strdup(g_file_test(beside, G_FILE_TEST_IS_DIR) ? beside : OP_DATADIR);
}

GStrv op_cpu_types(const char *directory)
{
	g_autoptr(GStrvBuilder) types = g_strv_builder_new();
	g_autofree char *nested = g_strconcat(directory, "/*/*/events", NULL);
	g_autofree char *plain = g_strconcat(directory, "/*/events", NULL);
	glob_t found = { 0 };

	glob(nested, 0, NULL, &found);
	glob(plain, GLOB_APPEND, NULL, &found);
	for (gsize i = 0; i < found.gl_pathc; i++) {
		g_autofree char *type =
			g_path_get_dirname(found.gl_pathv[i] + strlen(directory) + 1);

		g_strv_builder_add(types, type);
	}
	globfree(&found);
	return g_strv_builder_end(types);
}

/* The file is optional, so that OProfile's own folders load. */
static GKeyFile *read_facts(const char *directory, const char *type, GError **error)
{
	g_autofree char *path = g_build_filename(directory, type, "cpu", NULL);
	g_autoptr(GKeyFile) facts = g_key_file_new();

	if (!g_file_test(path, G_FILE_TEST_EXISTS))
		return g_steal_pointer(&facts);
	g_auto(GStrv) lines = op_lines_read(path, OP_MAX_EVENT_FILE_BYTES, error);

	if (!lines)
		return NULL;
	g_autofree char *text = g_strjoinv("\n", lines);

	if (!g_key_file_load_from_data(facts, text, strlen(text), G_KEY_FILE_NONE, error)) {
		g_prefix_error(error, "%s: ", path);
		return NULL;
	}
	return g_steal_pointer(&facts);
}

static const char *text_fact(OpCpu *cpu, GKeyFile *facts, const char *key, const char *absent)
{
	g_autofree char *text = g_key_file_get_string(facts, GROUP, key, NULL);

	return text ? op_cpu_keep(cpu, g_strstrip(text)) : absent;
}

static gboolean number_fact(OpCpu *cpu, GKeyFile *facts, const char *key, guint64 maximum,
                            guint64 *number, GError **error)
{
	const char *text = text_fact(cpu, facts, key, NULL);

	if (text && !op_event_number(text, maximum, number))
		return op_fail(error, "%s/cpu: %s=%s is not a number up to %" G_GUINT64_FORMAT,
		               cpu->type, key, text, maximum);
	return TRUE;
}

static OpCpu *load_folder(const char *directory, const char *type, GError **error)
{
	g_autoptr(GKeyFile) facts = read_facts(directory, type, error);
	g_autoptr(OpCpu) cpu = op_cpu_new(type);
	guint64 counting_only = 0;

	if (!facts || !op_cpu_read_lists(cpu, directory, error) ||
	    !number_fact(cpu, facts, "maximum-count", G_MAXINT64, &cpu->maximum, error) ||
	    !number_fact(cpu, facts, "counting-only", G_MAXUINT32, &counting_only, error))
		return NULL;
	cpu->counting_only = counting_only;
	cpu->kernel_names_events =
		g_key_file_get_boolean(facts, GROUP, "kernel-names-events", NULL);
	cpu->name = text_fact(cpu, facts, "name", cpu->type);
	cpu->manual = text_fact(cpu, facts, "manual", "");
	cpu->default_event = text_fact(cpu, facts, "default-event", NULL);
	return g_steal_pointer(&cpu);
}

OpCpu *op_cpu_load(const char *directory, const char *type, GError **error)
{
	g_auto(GStrv) types = op_cpu_types(directory);

	for (GStrv known = types; *known; known++) {
		if (!g_ascii_strcasecmp(*known, type))
			return load_folder(directory, *known, error);
	}
	g_autofree char *list = g_strjoinv(", ", types);
	if (*types)
		op_fail(error, "cpu_type '%s' is not valid. The types are %s.", type, list);
	else
		op_fail(error,
		        "%s holds no event lists. Set OPROFILE_EVENTS_DIR to where they are.",
		        directory);
	return NULL;
}

static gboolean fact_matches(GKeyFile *facts, const char *key, const char *text)
{
	g_auto(GStrv) patterns = g_key_file_get_string_list(facts, GROUP, key, NULL, NULL);

	for (GStrv pattern = patterns; pattern && *pattern; pattern++) {
		if (fnmatch(g_strstrip(*pattern), text, 0) == 0)
			return TRUE;
	}
	return FALSE;
}

char *op_cpu_type_recognize(const char *directory, const char *const *pmus, const char *model)
{
	g_auto(GStrv) types = op_cpu_types(directory);

	for (GStrv type = types; *type; type++) {
		g_autoptr(GKeyFile) facts = read_facts(directory, *type, NULL);

		if (!facts || (g_key_file_has_key(facts, GROUP, "model", NULL) &&
		               !fact_matches(facts, "model", model)))
			continue;
		for (const char *const *pmu = pmus; *pmu; pmu++) {
			if (fact_matches(facts, "pmu", *pmu))
				return g_strdup(*type);
		}
	}
	return NULL;
}
