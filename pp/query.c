#include "pp/query.h"

#include <fnmatch.h>
#include <string.h>

#include "libop/base/error.h"
#include "pp/sources.h"
#include "pp/spec.h"

static struct {
	GStrv session_dirs, image_path, verbose, include, exclude, merge;
	char *root, *threshold, *demangle;
	int exclude_dependent;
} given;

struct poptOption op_session_options[] = {
	{ "session-dir", 0, POPT_ARG_ARGV, &given.session_dirs, 0,
	  "read this directory, not ./oprofile_data or /var/lib/oprofile; repeat it to merge",
	  "DIR" },
	{ "image-path", 'p', POPT_ARG_ARGV, &given.image_path, 0,
	  "look for missing binaries and modules in these directories", "LIST" },
	{ "root", 'R', POPT_ARG_STRING, &given.root, 0, "look for binaries under this directory",
	  "DIR" },
	{ "verbose", 'V', POPT_ARG_ARGV, &given.verbose, 0,
	  "say what was read: all,debug,bfd,level1,sfile,stats,xml", "LIST" },
	POPT_TABLEEND
};

struct poptOption op_dependent_options[] = { { "exclude-dependent", 'x', POPT_ARG_NONE,
	                                       &given.exclude_dependent, 0,
	                                       "leave out libraries, the kernel and modules" },
	                                     POPT_TABLEEND };

struct poptOption op_threshold_options[] = { { "threshold", 't', POPT_ARG_STRING, &given.threshold,
	                                       0, "leave out what has a smaller share", "PERCENT" },
	                                     POPT_TABLEEND };

struct poptOption op_symbol_options[] = {
	{ "include-symbols", 'i', POPT_ARG_ARGV, &given.include, 0, "count only these functions",
	  "LIST" },
	{ "exclude-symbols", 'e', POPT_ARG_ARGV, &given.exclude, 0, "do not count these functions",
	  "LIST" },
	{ "demangle", 'D', POPT_ARG_STRING, &given.demangle, 0,
	  "none, normal (the default) or smart", "STYLE" },
	{ "merge", 'm', POPT_ARG_ARGV, &given.merge, 0,
	  "do not tell these apart: cpu,lib,tid,tgid,unitmask,all", "LIST" },
	POPT_TABLEEND
};

gboolean op_parse_choices(const char *option, const char *list, const char *const *choices,
                          GArray *indexes, GError **error)
{
	g_auto(GStrv) items = op_split_list(list ? list : "");

	for (GStrv item = items; *item; item++) {
		guint index = 0;

		while (choices[index] && g_ascii_strcasecmp(choices[index], *item) != 0)
			index++;
		if (!choices[index]) {
			g_autofree char *known = g_strjoinv(", ", (GStrv)choices);

			return op_fail(error, "%s does not take \"%s\". Choose from: %s.", option,
			               *item, known);
		}
		g_array_append_val(indexes, index);
	}
	return TRUE;
}

gboolean op_parse_choice_set(const char *option, char *const *lists, const char *const *choices,
                             guint *set, GError **error)
{
	g_autoptr(GArray) indexes = g_array_new(FALSE, FALSE, sizeof(guint));

	for (; lists && *lists; lists++) {
		if (!op_parse_choices(option, *lists, choices, indexes, error))
			return FALSE;
	}
	*set = 0;
	for (guint i = 0; i < indexes->len; i++)
		*set |= 1U << g_array_index(indexes, guint, i);
	return TRUE;
}

GStrv op_join_lists(char *const *lists)
{
	if (!lists)
		return NULL;

	g_autoptr(GStrvBuilder) all = g_strv_builder_new();
	for (; *lists; lists++) {
		g_auto(GStrv) items = op_split_list(*lists);

		g_strv_builder_addv(all, (const char **)items);
	}
	return g_strv_builder_end(all);
}

static gboolean read_threshold(OpQuery *query, GError **error)
{
	char *end;

	if (!given.threshold)
		return TRUE;
	query->has_threshold = TRUE;
	query->threshold = g_ascii_strtod(given.threshold, &end);
	if (end == given.threshold || (*end && !g_str_equal(end, "%")) ||
	    !(query->threshold >= 0 && query->threshold <= 100))
		return op_fail(error, "--threshold takes a percentage from 0 to 100, not \"%s\".",
		               given.threshold);
	return TRUE;
}

static gboolean read_choices(OpQuery *query, GError **error)
{
	static const char *const styles[] = { "none", "normal", "smart", NULL };
	static const char *const merges[] = {
		"cpu", "lib", "tid", "tgid", "unitmask", "all", NULL
	};
	static const char *const topics[] = { "all",   "debug", "bfd", "level1",
		                              "sfile", "stats", "xml", NULL };
	const guint merge_all = OP_MERGE_UNIT_MASK << 1;
	g_autoptr(GArray) style = g_array_new(FALSE, FALSE, sizeof(guint));
	guint merge, verbose;

	if (!op_parse_choices("--demangle", given.demangle, styles, style, error) ||
	    !op_parse_choice_set("--merge", given.merge, merges, &merge, error) ||
	    !op_parse_choice_set("--verbose", given.verbose, topics, &verbose, error))
		return FALSE;
	query->demangle = style->len ? g_array_index(style, guint, 0) : OP_DEMANGLE_NORMAL;
	query->merge = merge & merge_all ? merge_all - 1 : merge;
	if (query->merge & OP_MERGE_TGID)
		query->merge |= OP_MERGE_TID;
	query->verbose = verbose != 0;
	return TRUE;
}

static gboolean read_specification(OpQuery *query, const char *const *words, GError **error)
{
	g_autofree char *default_dir = op_default_session_dir();
	const char *const default_dirs[] = { default_dir, NULL };
	const char *const *dirs = (const char *const *)given.session_dirs;
	OpSpec *specs[OP_SIDES];

	query->text = g_strjoinv(" ", (GStrv)words);
	query->side_count = op_spec_parse(words, given.root, specs, error);
	for (guint side = 0; side < query->side_count; side++)
		query->sides[side].spec = specs[side];
	for (guint side = 0; side < query->side_count; side++) {
		if (!op_selection_find(&query->sides[side], dirs ? dirs : default_dirs, given.root,
		                       error))
			return FALSE;
	}
	query->is_dir_implicit =
		!dirs && query->side_count && !op_spec_values(specs[OP_SIDE_NEW], OP_TAG_ARCHIVE);
	return query->side_count > 0;
}

OpQuery *op_query_new(const char *const *words, GError **error)
{
	g_autoptr(OpQuery) query = g_new0(OpQuery, 1);

	query->image_path = op_join_lists(given.image_path);
	query->include_symbols = op_join_lists(given.include);
	query->exclude_symbols = op_join_lists(given.exclude);
	query->exclude_dependent = given.exclude_dependent;
	if (given.root && !g_file_test(given.root, G_FILE_TEST_IS_DIR)) {
		op_fail(error, "--root: %s is not a directory.", given.root);
		return NULL;
	}
	if (!read_threshold(query, error) || !read_choices(query, error) ||
	    !read_specification(query, words, error))
		return NULL;
	return g_steal_pointer(&query);
}

void op_query_free(OpQuery *query)
{
	if (!query)
		return;
	for (guint side = 0; side < OP_SIDES; side++)
		op_selection_clear(&query->sides[side]);
	g_free(query->text);
	g_strfreev(query->image_path);
	g_strfreev(query->include_symbols);
	g_strfreev(query->exclude_symbols);
	g_clear_pointer(&query->focus, g_regex_unref);
	g_free(query);
}

/* "f" also names "f(int)". With a parameter list, a star is a pointer and not a glob. */
static gboolean is_listed(char *const *patterns, const char *name)
{
	for (; *patterns; patterns++) {
		gsize length = strlen(*patterns);

		if (strncmp(*patterns, name, length) == 0 && (!name[length] || name[length] == '('))
			return TRUE;
		if (!strchr(*patterns, '(') && **patterns != '[' &&
		    fnmatch(*patterns, name, 0) == 0)
			return TRUE;
	}
	return FALSE;
}

gboolean op_query_wants_symbol(const OpQuery *query, const char *name)
{
	return (!query->include_symbols || is_listed(query->include_symbols, name)) &&
	       !(query->exclude_symbols && is_listed(query->exclude_symbols, name));
}
