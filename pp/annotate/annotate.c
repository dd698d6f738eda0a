#include "pp/annotate/annotate.h"

#include "pp/output.h"
#include "pp/print.h"
#include "pp/set.h"

#define COLUMN_WIDTH 16

const OpAmount *op_amounts_at(const OpAnnotation *annotation, const OpLocation *location)
{
	const OpProfile *profile = annotation->profile;

	return annotation->by_location + (location - profile->locations) * profile->event_count;
}

const OpAmount *op_amounts_towards_file(const OpAnnotation *annotation, const OpLocation *location)
{
	return annotation->towards_file +
	       (op_amounts_at(annotation, location) - annotation->by_location);
}

const OpAmount *op_amounts_of(const OpAnnotation *annotation, const OpFunction *function)
{
	return annotation->by_function + (gsize)function->index * annotation->profile->event_count;
}

void op_amounts_add(const OpAnnotation *annotation, OpAmount *sum, const OpAmount *amounts)
{
	for (guint i = 0; i < annotation->profile->event_count; i++)
		op_amount_add(&sum[i], amounts[i]);
}

int op_amounts_compare(const OpAnnotation *annotation, const OpAmount *a, const OpAmount *b)
{
	for (guint i = 0; i < annotation->profile->event_count; i++) {
		if (a[i].weight != b[i].weight)
			return a[i].weight > b[i].weight ? -1 : 1;
	}
	return 0;
}

static double share(const OpAnnotation *annotation, const OpAmount *amounts, guint event)
{
	return op_percent(amounts[event],
	                  annotation->profile->sides[OP_SIDE_NEW].events[event].amount);
}

gboolean op_amounts_reach_threshold(const OpAnnotation *annotation, const OpAmount *amounts)
{
	for (guint i = 0; i < annotation->profile->event_count; i++) {
		if (share(annotation, amounts, i) >= annotation->profile->query->threshold)
			return TRUE;
	}
	return FALSE;
}

static gboolean has_samples(const OpAnnotation *annotation, const OpAmount *amounts)
{
	for (guint i = 0; amounts && i < annotation->profile->event_count; i++) {
		if (amounts[i].count)
			return TRUE;
	}
	return FALSE;
}

static int compare_functions(gconstpointer first, gconstpointer second, gpointer annotation)
{
	const OpFunction *a = *(const OpFunction *const *)first,
			 *b = *(const OpFunction *const *)second;

	return op_amounts_compare(annotation, op_amounts_of(annotation, a),
	                          op_amounts_of(annotation, b))
	               ?: strcmp(a->name, b->name);
}

/* A line, or a whole file or function. A stack counts once for each, however often it is there. */
typedef struct {
	const void *owner; /* a path or a function */
	guint line;        /* or OP_ANY */
	guint32 last_row;  /* plus 1 */
} Place;

static gboolean is_first_visit(OpSet *places, const void *owner, guint line, guint32 row)
{
	guint32 index = op_set_intern(places, &(Place){ owner, line });
	Place *place = OP_ITEM(places, Place, index);
	gboolean is_first = place->last_row != row + 1;

	place->last_row = row + 1;
	return is_first;
}

static void add_frame(OpAnnotation *annotation, OpSet *places, guint32 row, guint32 index,
                      const char *file)
{
	const OpProfile *profile = annotation->profile;
	const OpLocation *location = &profile->locations[index];
	const OpFunction *function = location->function;
	OpAmount amount = profile->rows[row].amount;
	gsize events = profile->event_count;
	guint event = profile->contexts[profile->rows[row].context].event;

	if (!amount.count || !function->symbol)
		return;
	if (is_first_visit(places, file, location->line, row)) {
		if (!has_samples(annotation, op_amounts_at(annotation, location)))
			g_ptr_array_add(annotation->locations, (gpointer)location);
		op_amount_add(&annotation->by_location[index * events + event], amount);
	}
	if (is_first_visit(places, file, OP_ANY, row))
		op_amount_add(&annotation->towards_file[index * events + event], amount);
	if (!function->is_inlined && is_first_visit(places, function, OP_ANY, row)) {
		if (!has_samples(annotation, op_amounts_of(annotation, function)))
			g_ptr_array_add(annotation->functions, (gpointer)function);
		op_amount_add(&annotation->by_function[function->index * events + event], amount);
	}
}

/* Without --inclusive, no node has a parent. */
static void add_rows(OpAnnotation *annotation)
{
	const OpProfile *profile = annotation->profile;
	g_auto(OpSet) places = OP_SET(Place, offsetof(Place, last_row));
	g_autofree const char **files = g_new(const char *, profile->location_count);

	for (guint i = 0; i < profile->location_count; i++)
		files[i] = g_intern_string(profile->locations[i].file);
	for (guint32 row = 0; row < profile->row_count; row++) {
		for (guint32 node = op_profile_row_with_stack(profile, row)->node;
		     node != OP_NO_NODE; node = profile->nodes[node].parent) {
			guint32 index = profile->nodes[node].location;

			add_frame(annotation, &places, row, index, files[index]);
		}
	}
}

void op_annotation_init(OpAnnotation *annotation, const OpProfile *profile,
                        const OpAnnotateOptions *options)
{
	gsize events = profile->event_count;

	*annotation = (OpAnnotation){
		.profile = profile,
		.options = options,
		.by_location = g_new0(OpAmount, profile->location_count * events),
		.by_function = g_new0(OpAmount, profile->function_count * events),
		.towards_file = g_new0(OpAmount, profile->location_count * events),
		.locations = g_ptr_array_new(),
		.functions = g_ptr_array_new(),
		.sources = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, op_source_free),
		.text = g_string_new(NULL),
	};
	add_rows(annotation);
	g_ptr_array_sort_with_data(annotation->functions, compare_functions, annotation);
}

void op_annotation_clear(OpAnnotation *annotation)
{
	g_free(annotation->by_location);
	g_free(annotation->by_function);
	g_free(annotation->towards_file);
	g_ptr_array_unref(annotation->locations);
	g_ptr_array_unref(annotation->functions);
	g_hash_table_unref(annotation->sources);
	g_string_free(annotation->text, TRUE);
}

static void append_in_comment(GString *text, const char *harmless)
{
	for (const char *at = harmless; *at; at++) {
		if (*at == '/' && at > harmless && at[-1] == '*')
			g_string_append(text, "\\x2f");
		else
			g_string_append_c(text, *at);
	}
}

void op_annotate_name(OpAnnotation *annotation, const char *name)
{
	g_autofree char *harmless = op_text(name);

	append_in_comment(annotation->text, harmless);
}

static void append_mode(OpAnnotation *annotation)
{
	const OpAnnotateOptions *options = annotation->options;
	double threshold = annotation->profile->query->threshold;
	GString *text = annotation->text;

	g_string_append_printf(text, " * Output annotated %s with samples\n",
	                       options->assembly ? "assembly listing" : "source file");
	if (options->assembly && options->objdump_params) {
		g_string_append(text,
		                " * Passing the following additional arguments to objdump ; \"");
		op_annotate_name(annotation, options->objdump_params);
		g_string_append(text, " \"\n");
	}
	if (options->assembly)
		return;
	if (options->inclusive)
		g_string_append(text, " * Each line includes the samples of what it calls\n");
	if (threshold > 0)
		g_string_append_printf(
			text, " * Output files where samples count reach %g%% of the samples\n",
			threshold);
	else
		g_string_append(text, " * Output all files\n");
}

void op_annotate_header(OpAnnotation *annotation)
{
	g_autoptr(GString) events = g_string_new(NULL);
	GString *text = annotation->text;

	g_string_append(text, "/* \n * Command line: ");
	op_annotate_name(annotation, annotation->options->command_line);
	g_string_append(text, " \n * \n * Interpretation of command line:\n");
	append_mode(annotation);
	g_string_append(text, " * \n");
	op_profile_describe(annotation->profile, " * ", events);
	append_in_comment(text, events->str);
	g_string_append(text, " */\n");
}

void op_annotate_counts(OpAnnotation *annotation, const OpAmount *amounts)
{
	for (guint i = 0; i < annotation->profile->event_count; i++) {
		/* A long count must not run into the percentage before it. */
		g_string_append_printf(annotation->text,
		                       i ? " %5" G_GUINT64_FORMAT " " : "%6" G_GUINT64_FORMAT " ",
		                       amounts[i].count);
		op_append_percent(annotation->text, share(annotation, amounts, i));
	}
}

void op_annotate_margin(OpAnnotation *annotation, const OpAmount *amounts)
{
	GString *text = annotation->text;
	gsize colon = text->len + COLUMN_WIDTH * annotation->profile->event_count - 1;

	if (has_samples(annotation, amounts))
		op_annotate_counts(annotation, amounts);
	do
		g_string_append_c(text, ' ');
	while (text->len < colon);
	g_string_append_c(text, ':');
}

void op_annotate_total(OpAnnotation *annotation, const OpFunction *function)
{
	g_string_append(annotation->text, " /* ");
	op_annotate_name(annotation, function->name);
	g_string_append(annotation->text, " total: ");
	op_annotate_counts(annotation, op_amounts_of(annotation, function));
	g_string_append(annotation->text, " */");
}

void op_annotate_code(OpAnnotation *annotation, const char *line)
{
	g_auto(GStrv) cells = g_strsplit(line, "\t", -1);

	for (GStrv cell = cells; *cell; cell++) {
		op_text_append(annotation->text, *cell, NULL);
		if (cell[1])
			g_string_append_c(annotation->text, '\t');
	}
}
