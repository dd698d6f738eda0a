/* opgprof: one binary's samples as a gmon.out, in the binary's own word size and byte order. */
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/gmon_out.h>

#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "pp/heap.h"
#include "pp/output.h"
#include "pp/profile.h"

/* gprof's finest grain. A histogram covers BINS of them, and only code with samples gets one. */
#define BIN_SIZE 2
#define BINS 128
#define HISTOGRAM_SPAN (BINS * BIN_SIZE)

/* A bin of the histogram, at `from`, or an arc. */
typedef struct {
	guint64 from;
	guint64 to;
	guint64 count;
} Tally;

typedef struct {
	FILE *out;
	guint word_size;
	gboolean big_endian;
} Gmon;

static char *output_path;

static const struct poptOption options[] = {
	{ "output-filename", 'o', POPT_ARG_STRING, &output_path, 0, "write FILE, not gmon.out",
	  "FILE" },
	{ NULL, 0, POPT_ARG_INCLUDE_TABLE, op_threshold_options },
	{ NULL, 0, POPT_ARG_INCLUDE_TABLE, op_session_options },
	POPT_TABLEEND
};

static void put_number(const Gmon *gmon, guint64 value, guint size)
{
	for (guint i = 0; i < size; i++)
		putc_unlocked((guint8)(value >> 8 * (gmon->big_endian ? size - 1 - i : i)),
		              gmon->out);
}

/* Writes as much of `counts` as 16 bits hold, and takes that off. Returns whether some is left. */
static gboolean put_histogram(const Gmon *gmon, guint64 start, guint64 counts[BINS])
{
	static const char dimension[15] = "samples";
	gboolean has_more = FALSE;

	put_number(gmon, GMON_TAG_TIME_HIST, 1);
	put_number(gmon, start, gmon->word_size);
	put_number(gmon, start + HISTOGRAM_SPAN, gmon->word_size);
	put_number(gmon, BINS, 4);
	put_number(gmon, 1, 4); /* the rate */
	fwrite(dimension, 1, sizeof(dimension), gmon->out);
	put_number(gmon, '1', 1); /* its abbreviation */
	for (guint i = 0; i < BINS; i++) {
		guint64 part = MIN(counts[i], G_MAXUINT16);

		put_number(gmon, part, 2);
		counts[i] -= part;
		has_more |= counts[i] > 0;
	}
	return has_more;
}

/* gprof adds up the histograms that cover the same addresses. */
static void put_histograms(const Gmon *gmon, const GArray *bins)
{
	const Tally *bin = (const Tally *)bins->data, *end = bin + bins->len;

	while (bin < end) {
		guint64 start = bin->from - bin->from % HISTOGRAM_SPAN;
		guint64 counts[BINS] = { 0 };

		for (; bin < end && bin->from - start < HISTOGRAM_SPAN; bin++)
			counts[(bin->from - start) / BIN_SIZE] += bin->count;
		while (put_histogram(gmon, start, counts))
			continue;
	}
}

static void put_arc(const Gmon *gmon, const Tally *arc)
{
	for (guint64 left = arc->count; left; left -= MIN(left, G_MAXUINT32)) {
		put_number(gmon, GMON_TAG_CG_ARC, 1);
		put_number(gmon, arc->from, gmon->word_size);
		put_number(gmon, arc->to, gmon->word_size);
		put_number(gmon, MIN(left, G_MAXUINT32), 4);
	}
}

static int compare_tallies(gconstpointer first, gconstpointer second)
{
	const Tally *a = first, *b = second;

	if (a->from != b->from)
		return a->from < b->from ? -1 : 1;
	return (a->to > b->to) - (a->to < b->to);
}

static void sort_and_merge(GArray *tallies)
{
	Tally *all = (Tally *)tallies->data;
	guint kept = 0;

	g_array_sort(tallies, compare_tallies);
	for (guint i = 0; i < tallies->len; i++) {
		if (kept && compare_tallies(&all[kept - 1], &all[i]) == 0)
			all[kept - 1].count += all[i].count;
		else
			all[kept++] = all[i];
	}
	g_array_set_size(tallies, kept);
}

/* gprof gives a bin that two functions share to the second. */
static guint64 bin_of(const OpLocation *location)
{
	const OpSymbol *symbol = location->function->symbol;
	guint64 bin = location->address - location->address % BIN_SIZE;

	return bin + 1 == symbol->address + symbol->size && bin > symbol->address ? bin - BIN_SIZE
	                                                                          : bin;
}

static const OpLocation *location_of(const OpProfile *profile, guint32 node)
{
	return &profile->locations[profile->nodes[node].location];
}

static gboolean is_own_time(const OpProfile *profile, const OpRow *row)
{
	return !profile->contexts[row->context].is_arc;
}

static void gather(const OpProfile *profile, const OpProfileImage *image, GArray *bins,
                   GArray *arcs)
{
	g_autofree OpAmount *own = g_new0(OpAmount, profile->function_count);
	const OpRow *end = profile->rows + profile->row_count;
	OpAmount all = { 0 };

	for (const OpRow *row = profile->rows; row < end; row++) {
		const OpFunction *function = op_node_function(profile, row->node);

		if (function->image == image && is_own_time(profile, row)) {
			op_amount_add(&own[function->index], row->amount);
			op_amount_add(&all, row->amount);
		}
	}
	for (const OpRow *row = profile->rows; row < end; row++) {
		const OpLocation *place = location_of(profile, row->node);
		const OpFunction *function = place->function;

		if (function->image != image)
			continue;
		if (!is_own_time(profile, row)) {
			const OpLocation *call =
				location_of(profile, profile->nodes[row->node].parent);
			Tally arc = { call->address, function->symbol->address, row->amount.count };

			if (call->function->image == image)
				g_array_append_val(arcs, arc);
		} else if (op_percent(own[function->index], all) >= profile->query->threshold) {
			Tally bin = { bin_of(place), 0, row->amount.count };

			g_array_append_val(bins, bin);
		}
	}
	sort_and_merge(bins);
	sort_and_merge(arcs);
}

static gboolean is_named_by(const OpProfileImage *image, const char *const *words)
{
	for (; *words; words++) {
		const char *word = *words;

		if (g_str_has_prefix(word, "image:") || g_str_has_prefix(word, "lib-image:"))
			word = strchr(word, ':') + 1;

		g_autofree char *real = realpath(word, NULL);
		g_autofree char *base = g_path_get_basename(real ? real : word);

		if (g_str_equal(base, image->base_name) || fnmatch(base, image->base_name, 0) == 0)
			return TRUE;
	}
	return FALSE;
}

/* The image that the specification names, or else the session's only program. */
static const OpProfileImage *choose_image(const OpProfile *profile, const char *const *words,
                                          GError **error)
{
	g_autoptr(GPtrArray) choices = g_ptr_array_new();
	g_autoptr(GString) paths = g_string_new(NULL);

	for (guint i = 0; i < profile->image_count; i++) {
		if (profile->images[i]->symbols && is_named_by(profile->images[i], words))
			g_ptr_array_add(choices, (gpointer)profile->images[i]);
	}
	for (guint i = 0, named = choices->len; !named && i < profile->application_count; i++) {
		if (!g_ptr_array_find(choices, profile->applications[i]->image, NULL))
			g_ptr_array_add(choices, (gpointer)profile->applications[i]->image);
	}
	if (choices->len == 1)
		return choices->pdata[0];
	for (guint i = 0; i < MIN(choices->len, 5); i++)
		g_string_append_printf(paths, "%s%s", i ? ", " : "",
		                       ((const OpProfileImage *)choices->pdata[i])->info.path);
	op_fail(error,
	        "A gmon.out describes one binary, but %u match (%s). Name one, and add time: or "
	        "tgid: if it was rebuilt during the session.",
	        choices->len, paths->str);
	return NULL;
}

static gboolean check_one_event(const OpProfile *profile, GError **error)
{
	const char *first = NULL;

	for (guint i = 0; i < profile->event_count; i++) {
		if (!profile->sides[OP_SIDE_NEW].events[i].samples)
			continue;
		if (first)
			return op_fail(error,
			               "A gmon.out holds one event. Choose one, as in event:%s.",
			               first);
		first = profile->events[i].name;
	}
	return TRUE;
}

static gboolean check_bins(const GArray *bins, const OpProfileImage *image, GError **error)
{
	if (!bins->len)
		return op_fail(error, "No function of %s has enough samples of its own.",
		               image->info.path);
	for (guint i = 0; i < bins->len; i++) {
		if (g_array_index(bins, Tally, i).count > G_MAXINT32)
			return op_fail(error,
			               "gprof cannot count beyond %d at one address. Select less, "
			               "with time:.",
			               G_MAXINT32);
	}
	return TRUE;
}

/* gprof skips PLT stubs and most of GCC's clones when it reads the binary's symbols itself. */
static void warn_of_skipped(const OpProfile *profile, const OpProfileImage *image)
{
	static const char *const marks[] = { ".isra", ".part", ".cold", ".lto_priv", "@plt" };

	for (guint i = 0; i < profile->function_count; i++) {
		const OpFunction *function = profile->functions[i];

		for (gsize mark = 0; function->image == image && mark < G_N_ELEMENTS(marks);
		     mark++) {
			if (!strstr(function->symbol->linkage_name, marks[mark]))
				continue;
			op_cli_warn("gprof would credit %s to the function before it. Give it all "
			            "symbols: "
			            "nm -n --synthetic BINARY >symbols; gprof -S symbols BINARY",
			            function->symbol->linkage_name);
			return;
		}
	}
}

static gboolean write_gmon(const OpProfile *profile, const OpProfileImage *image, GError **error)
{
	const OpImage *file = op_symbols_image(image->symbols);
	g_autoptr(GArray) bins = g_array_new(FALSE, FALSE, sizeof(Tally));
	g_autoptr(GArray) arcs = g_array_new(FALSE, FALSE, sizeof(Tally));
	g_autoptr(OpOutput) output = NULL;

	if (!file)
		return op_fail(error, "A gmon.out needs the profiled binary: %s",
		               op_symbols_warning(image->symbols) ?: image->info.path);
	gather(profile, image, bins, arcs);
	if (!check_bins(bins, image, error))
		return FALSE;
	output = op_output_open(output_path ? output_path : "gmon.out", error);
	if (!output)
		return FALSE;

	Gmon gmon = { op_output_stream(output),
		      op_image_header(file)->e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4,
		      op_image_is_big_endian(file) };

	fputs(GMON_MAGIC, gmon.out);
	put_number(&gmon, GMON_VERSION, 4);
	for (guint spare = 0; spare < 3; spare++)
		put_number(&gmon, 0, 4);
	put_histograms(&gmon, bins);
	for (guint i = 0; i < arcs->len; i++)
		put_arc(&gmon, &g_array_index(arcs, Tally, i));
	return op_output_commit(output, error);
}

static gboolean run(const char *const *words, GError **error)
{
	static const OpNeeds needs = { OP_STACKS_PAIRS, OP_GRAIN_ADDRESS };
	g_autoptr(OpQuery) query = op_query_new(words, error);

	if (!query)
		return FALSE;
	if (query->side_count > 1)
		return op_fail(error,
		               "A gmon.out cannot hold a differential profile. Use opreport.");

	g_autoptr(OpProfile) profile = op_profile_load(query, &needs, error);

	if (!profile || !op_profile_require_samples(profile, error) ||
	    !check_one_event(profile, error))
		return FALSE;

	const OpProfileImage *image = choose_image(profile, words, error);

	if (!image || !write_gmon(profile, image, error))
		return FALSE;
	warn_of_skipped(profile, image);
	op_profile_warn(profile);
	return TRUE;
}

int main(int argc, char **argv)
{
	static const OpCommand command = {
		.name = "opgprof",
		.arguments = "[OPTION...] [BINARY] [SPECIFICATION...]",
		.example = "  opgprof ./server\n  nm -n --synthetic ./server >symbols\n"
			   "  gprof -S symbols ./server gmon.out",
		.options = options,
	};

	op_heap_prepare();

	g_auto(GStrv) words = op_cli_parse(&command, argc, argv);
	g_autoptr(GError) error = NULL;

	return run((const char *const *)words, &error) ? EXIT_SUCCESS : op_cli_error(error);
}
