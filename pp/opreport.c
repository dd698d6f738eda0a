#include <stdlib.h>
#include <unistd.h>

#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "pp/format.h"
#include "pp/heap.h"
#include "pp/output.h"
#include "pp/watch.h"

#define MAX_WATCH_SECONDS 3600

static OpView view;

static struct {
	int symbols, xml, health, inlines;
	char *format, *tree, *focus, *watch, *output;
	GStrv sort, separate;
} given;

static struct poptOption views[] = {
	{ "symbols", 'l', POPT_ARG_NONE, &given.symbols, 0, "list the functions" },
	{ "details", 'd', POPT_ARG_NONE, &view.details, 0, "list each function's addresses too" },
	{ "callgraph", 'c', POPT_ARG_NONE, &view.call_graph, 0,
	  "list each function's callers and callees too" },
	{ "tree", 0, POPT_ARG_STRING | POPT_ARGFLAG_OPTIONAL, &given.tree, 0,
	  "show the call tree; with callers, from the sampled functions up", "callers" },
	{ "health", 0, POPT_ARG_NONE, &given.health, 0, "count the lost and truncated samples" },
	{ "xml", 'X', POPT_ARG_NONE, &given.xml, 0, "write OProfile's XML" },
	{ "format", 0, POPT_ARG_STRING, &given.format, 0,
	  "text, xml, folded, html, pprof, callgrind or json", "FORMAT" },
	{ "watch", 0, POPT_ARG_STRING | POPT_ARGFLAG_OPTIONAL, &given.watch, 0,
	  "draw a running session again every second", "SECONDS" },
	{ "output-file", 'o', POPT_ARG_STRING, &given.output, 0, "write to this file", "FILE" },
	POPT_TABLEEND
};

static struct poptOption columns[] = {
	{ "debug-info", 'g', POPT_ARG_NONE, &view.debug_info, 0, "show source files and lines" },
	{ "show-address", 'w', POPT_ARG_NONE, &view.show_address, 0, "show addresses" },
	{ "accumulated", 'a', POPT_ARG_NONE, &view.accumulated, 0, "show running totals" },
	{ "long-filenames", 'f', POPT_ARG_NONE, &view.long_filenames, 0, "show whole paths" },
	{ "no-header", 'n', POPT_ARG_NONE, &view.no_header, 0, "leave out the headings" },
	{ "global-percent", '%', POPT_ARG_NONE, &view.global_percent, 0,
	  "give indented rows their share of the whole profile" },
	{ "separate", 0, POPT_ARG_ARGV, &given.separate, 0, "a column for each: thread or cpu",
	  "LIST" },
	POPT_TABLEEND
};

static struct poptOption rows[] = {
	{ "inline", 0, POPT_ARG_NONE, &given.inlines, 0, "show inlined calls as frames" },
	{ "focus", 0, POPT_ARG_STRING, &given.focus, 0,
	  "keep the stacks that pass through a matching function", "REGEX" },
	{ "sort", 's', POPT_ARG_ARGV, &given.sort, 0,
	  "sort by sample,image,app-name,symbol,debug,vma", "LIST" },
	{ "reverse-sort", 'r', POPT_ARG_NONE, &view.reverse_sort, 0, "reverse the order" },
	{ NULL, 0, POPT_ARG_INCLUDE_TABLE, op_threshold_options },
	{ NULL, 0, POPT_ARG_INCLUDE_TABLE, op_dependent_options },
	{ NULL, 0, POPT_ARG_INCLUDE_TABLE, op_symbol_options },
	POPT_TABLEEND
};

static const struct poptOption options[] = {
	{ NULL, 0, POPT_ARG_INCLUDE_TABLE, views, 0, "Views (by default, the images):" },
	{ NULL, 0, POPT_ARG_INCLUDE_TABLE, columns, 0, "Columns:" },
	{ NULL, 0, POPT_ARG_INCLUDE_TABLE, rows, 0, "Rows:" },
	{ NULL, 0, POPT_ARG_INCLUDE_TABLE, op_session_options, 0, "Input:" },
	POPT_TABLEEND
};

static const OpCommand command = {
	.name = "opreport",
	.arguments = "[OPTION...] [SPECIFICATION...]",
	.example = "  opreport -l                           the busiest functions\n"
		   "  opreport --tree comm:cc1plus time:2-5  a call tree of some of the samples\n"
		   "  opreport -l { session:previous } { }   what changed since the last run\n"
		   "  opreport --format=html -o profile.html",
	.options = options,
};

typedef struct {
	gboolean applies;
	const char *message;
} Objection;

static gboolean raise_first(const Objection *objections, gsize count, GError **error)
{
	for (gsize i = 0; i < count; i++) {
		if (objections[i].applies)
			return op_fail(error, "%s", objections[i].message);
	}
	return TRUE;
}

static gboolean names_a_page(const char *path)
{
	const char *extension = path ? strrchr(path, '.') : NULL;

	return extension && g_ascii_strcasecmp(extension, ".html") == 0;
}

static const OpFormat *choose_format(GError **error)
{
	gboolean is_named = given.format && g_ascii_strcasecmp(given.format, "text") != 0;
	gboolean is_xml = given.xml || (is_named && g_ascii_strcasecmp(given.format, "xml") == 0);
	gboolean is_listing = given.symbols || view.details || view.call_graph;
	gboolean is_foreign = is_named && g_ascii_strcasecmp(given.format, "xml") != 0;

	/* Exchange formats hold functions and stacks anyway, so -l and -c add nothing to them. */
	if (!!given.tree + given.health + is_foreign + (is_xml || (is_listing && !is_foreign)) >
	    1) {
		op_fail(error, "Choose one of --tree, --health, --format and OProfile's views "
		               "(--symbols, --details, --callgraph, --xml).");
		return NULL;
	}
	if (is_foreign)
		return op_format_find(given.format, error);
	if (given.tree || given.health)
		return given.tree ? &op_format_tree : &op_format_health;
	if (is_xml)
		return &op_format_xml;
	if (is_listing || given.watch)
		return &op_format_symbols;
	return !given.format && names_a_page(given.output) ? op_format_find("html", error)
	                                                   : &op_format_summary;
}

static gboolean read_sort(gboolean *sorts_by_address, GError **error)
{
	static const char *const keys[] = { "sample", "image", "app-name", "symbol",
		                            "debug",  "vma",   NULL };
	g_autoptr(GArray) order = g_array_new(FALSE, FALSE, sizeof(guint));
	guint named, placed = 0, count = 0;

	if (!op_parse_choice_set("--sort", given.sort, keys, &named, error))
		return FALSE;
	for (GStrv list = given.sort; list && *list; list++)
		op_parse_choices("--sort", *list, keys, order, NULL);
	for (guint key = 0; key < OP_SORT_KEYS; key++)
		g_array_append_val(order, key);
	for (guint i = 0; i < order->len; i++) {
		guint key = g_array_index(order, guint, i);

		if (!(placed & 1U << key))
			view.sort[count++] = key;
		placed |= 1U << key;
	}
	view.sorts_by_source = !!(named & 1U << OP_SORT_DEBUG);
	*sorts_by_address = !!(named & 1U << OP_SORT_VMA);
	return TRUE;
}

static gboolean read_view(const OpFormat *format, GError **error)
{
	static const char *const directions[] = { "callees", "callers", NULL };
	gboolean is_summary = format == &op_format_summary, is_xml = format == &op_format_xml;
	gboolean is_text = is_summary || format == &op_format_symbols ||
	                   format == &op_format_tree || format == &op_format_health;
	gboolean sorts_by_address;
	guint direction;

	if (!read_sort(&sorts_by_address, error) ||
	    !op_parse_choice_set("--tree", (char *[]){ given.tree, NULL }, directions, &direction,
	                         error))
		return FALSE;
	view.inverted = direction >> 1;
	view.show_address |= view.details;
	if (!given.output)
		op_view_fit_terminal(&view);

	const Objection objections[] = {
		{ view.call_graph && view.details, "--callgraph is incompatible with --details." },
		{ is_xml && view.accumulated, "--accumulated is incompatible with --xml." },
		{ is_xml && view.global_percent, "--global-percent is incompatible with --xml." },
		{ format == &op_format_symbols && view.global_percent && !view.details &&
		          !view.call_graph,
		  "--global-percent is meaningless with --symbols and without --details or "
		  "--callgraph." },
		{ is_summary && view.debug_info, "--debug-info is meaningless without --symbols." },
		{ is_summary && view.show_address,
		  "--show-address is meaningless without --symbols." },
		{ is_summary && view.accumulated,
		  "--accumulated is meaningless without --symbols." },
		{ is_summary && sorts_by_address, "--sort=vma is meaningless without --symbols." },
		{ given.watch && (given.output || !is_text),
		  "--watch draws text views on standard output: leave out --output-file, --format "
		  "and --xml." },
		{ format->flags & OP_FORMAT_BINARY && view.columns,
		  "This format is not text. Name a file with --output-file." },
	};
	return raise_first(objections, G_N_ELEMENTS(objections), error);
}

static gboolean complete_query(OpQuery *query, const OpFormat *format, GError **error)
{
	gboolean is_differential = query->side_count > 1;
	const Objection objections[] = {
		{ format == &op_format_summary &&
		          (query->include_symbols || query->exclude_symbols),
		  "--include-symbols and --exclude-symbols are meaningless without --symbols." },
		{ is_differential && format == &op_format_summary,
		  "Differential profiles are meaningless without --symbols." },
		{ is_differential && view.call_graph,
		  "Differential profiles are incompatible with --callgraph." },
		{ is_differential && view.details,
		  "Differential profiles are incompatible with --details." },
	};

	if (!raise_first(objections, G_N_ELEMENTS(objections), error))
		return FALSE;
	if (is_differential && !(format->flags & OP_FORMAT_DIFFERENTIAL))
		return op_fail(error,
		               "Differential profiles are incompatible with %s. Use --symbols, "
		               "--format=html or --format=folded.",
		               format->name);
	query->inlines = given.inlines;
	/* Eclipse reads XML, and takes any text on stderr for an error. */
	query->quiet = given.watch || format == &op_format_xml;
	if (!given.focus)
		return TRUE;
	query->focus = g_regex_new(given.focus, G_REGEX_RAW, 0, error);
	g_prefix_error(error, "--focus: ");
	return query->focus != NULL;
}

static gboolean find_needs(const OpFormat *format, OpNeeds *needs, GError **error)
{
	static const char *const axes[] = { "thread", "cpu", NULL };
	guint separate;

	*needs = format->needs;
	needs->first_event = !!(format->flags & OP_FORMAT_ONE_EVENT);
	if (format->adjust_needs)
		format->adjust_needs(&view, needs);
	if (!op_parse_choice_set("--separate", given.separate, axes, &separate, error))
		return FALSE;
	if (separate && needs->as_separated) {
		needs->as_separated = FALSE;
		needs->threads = separate & 1;
		needs->cpus = separate >> 1;
	}
	return TRUE;
}

static gboolean watch(const OpQuery *query, const OpFormat *format, const OpNeeds *needs,
                      GError **error)
{
	char *end;
	double seconds = g_ascii_strtod(given.watch, &end);

	if (*end || !(seconds > 0 && seconds <= MAX_WATCH_SECONDS))
		return op_fail(error, "--watch takes a number of seconds up to %d, not \"%s\".",
		               MAX_WATCH_SECONDS, given.watch);
	return op_watch(query, format, needs, &view, seconds, error);
}

static gboolean write_report(const OpQuery *query, const OpFormat *format, const OpNeeds *needs,
                             GError **error)
{
	g_autoptr(OpOutput) output = op_output_open(given.output, error);
	g_autoptr(OpProfile) profile = output ? op_profile_load(query, needs, error) : NULL;

	if (!profile ||
	    (!(format->flags & OP_FORMAT_ACCEPTS_EMPTY) &&
	     !op_profile_require_samples(profile, error)) ||
	    !format->write(profile, &view, op_output_stream(output), error) ||
	    !op_output_commit(output, error))
		return FALSE;
	if (format == &op_format_symbols && view.columns)
		op_profile_tell_change(profile);
	if (format != &op_format_health || query->verbose)
		op_profile_warn(profile);
	return TRUE;
}

static gboolean report(const char *const *words, GError **error)
{
	const OpFormat *format = choose_format(error);
	OpNeeds needs;

	if (!format || !read_view(format, error) || !find_needs(format, &needs, error))
		return FALSE;

	g_autoptr(OpQuery) query = (given.watch ? op_watch_query : op_query_new)(words, error);
	if (!query || !complete_query(query, format, error))
		return FALSE;
	return (given.watch ? watch : write_report)(query, format, &needs, error);
}

/* popt would take the next word, which is the specification, for an optional value. */
static void supply_defaults(char **argv)
{
	for (; *argv && !g_str_equal(*argv, "--"); argv++) {
		if (g_str_equal(*argv, "--tree"))
			*argv = (char *)"--tree=callees";
		else if (g_str_equal(*argv, "--watch"))
			*argv = (char *)"--watch=1";
	}
}

int main(int argc, char **argv)
{
	op_heap_prepare();

	g_autofree char *title = g_strjoinv(" ", argv);
	g_autoptr(GError) error = NULL;

	view.title = title;
	supply_defaults(argv);

	g_auto(GStrv) words = op_cli_parse(&command, argc, argv);
	return report((const char *const *)words, &error) ? EXIT_SUCCESS : op_cli_error(error);
}
