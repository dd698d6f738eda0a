/* opreport's default view: applications, each with the images that it ran in. */
#include <string.h>

#include "pp/columns.h"
#include "pp/format.h"
#include "pp/output.h"
#include "pp/print.h"

#define TITLE_WIDTH 17

typedef struct {
	const OpProfile *profile;
	const OpView *view;
	const OpColumns *columns;
	OpSet applications; /* OpCell: an image, twice */
	OpSet images;       /* OpCell: the application's cell, and an image */
	GString *text;
} Summary;

static void append_titles(const Summary *summary, const char *indent)
{
	GString *text = summary->text;

	if (summary->view->no_header)
		return;
	g_string_append(text, indent);
	for (guint i = 0; i < summary->columns->count; i++) {
		g_autofree char *title = op_columns_title(summary->columns, i);

		if (g_utf8_strlen(title, -1) > TITLE_WIDTH) {
			*g_utf8_offset_to_pointer(title, TITLE_WIDTH - strlen("...")) = '\0';
			g_string_append_printf(text, "%s...|", title);
		} else {
			g_string_append_printf(text, "%*s|", TITLE_WIDTH, title);
		}
	}
	g_string_append_printf(text, "\n%s", indent);
	for (guint i = 0; i < summary->columns->count; i++)
		g_string_append(text, "  samples|      %|");
	g_string_append_printf(text, "\n%s", indent);
	for (guint i = 0; i < summary->columns->count; i++)
		g_string_append(text, "------------------");
	g_string_append_c(text, '\n');
}

static const char *name_of(const Summary *summary, const OpCell *cell)
{
	return op_image_label(summary->profile->images[cell->item], summary->view);
}

static void append_row(const Summary *summary, const char *indent, const OpCell *cell,
                       const OpAmount *totals)
{
	GString *text = g_string_append(summary->text, indent);

	for (guint i = 0; i < summary->columns->count; i++) {
		g_string_append_printf(text, "%9" G_GUINT64_FORMAT " ", cell->amounts[i].count);
		op_append_percent(text, op_percent(cell->amounts[i], totals[i]));
		g_string_append_c(text, ' ');
	}
	op_text_append(text, name_of(summary, cell), NULL);
	g_string_append_c(text, '\n');
}

static int compare_cells(const Summary *summary, const OpCell *a, const OpCell *b)
{
	int order = op_columns_compare(summary->columns, a->amounts, b->amounts);

	if (order == 0)
		order = strcmp(name_of(summary, a), name_of(summary, b));
	if (order == 0)
		order = (a->item > b->item) - (a->item < b->item);
	return summary->view->reverse_sort ? -order : order;
}

static int compare_images(const void *a, const void *b, void *data)
{
	const Summary *summary = data;
	const OpCell *first = a, *second = b;

	if (first->owner == second->owner)
		return compare_cells(summary, first, second);
	return compare_cells(summary, op_set_at(&summary->applications, first->owner),
	                     op_set_at(&summary->applications, second->owner));
}

/* `first` up to `end` are the images of one application. */
static void append_application(const Summary *summary, guint first, guint end)
{
	const OpColumns *columns = summary->columns;
	const OpCell *top = op_set_at(&summary->images, first);
	const OpCell *application = op_set_at(&summary->applications, top->owner);
	const OpAmount *totals =
		summary->view->global_percent ? columns->totals : application->amounts;
	gboolean has_titles = FALSE;

	if (!op_columns_pass(columns, application->amounts, columns->totals))
		return;
	append_row(summary, "", application, columns->totals);
	if (end - first == 1 && top->item == application->item)
		return;
	for (guint i = first; i < end; i++) {
		const OpCell *image = op_set_at(&summary->images, i);

		if (!op_columns_pass(columns, image->amounts, totals))
			continue;
		if (!has_titles)
			append_titles(summary, "\t");
		has_titles = TRUE;
		append_row(summary, "\t", image, totals);
	}
}

static gboolean write_summary(const OpProfile *profile, const OpView *view, FILE *out,
                              GError **error)
{
	g_autoptr(OpColumns) columns = op_columns_new(profile, FALSE, error);
	g_autoptr(GString) text = g_string_new(NULL);

	if (!columns)
		return FALSE;

	Summary summary = { profile, view, columns, op_cells_new(columns), op_cells_new(columns),
		            text };
	for (const OpRow *row = profile->rows; row < profile->rows + profile->row_count; row++) {
		const OpFunction *function = op_node_function(profile, row->node);
		guint32 owner =
			op_owning_image(profile, &profile->contexts[row->context], function)->index;
		guint32 cell = op_cells_add(&summary.applications, owner, owner, columns, row);

		op_cells_add(&summary.images, cell, function->image->index, columns, row);
	}
	op_set_seal(&summary.images);
	g_qsort_with_data(summary.images.items, summary.images.count, summary.images.item_size,
	                  compare_images, &summary);

	if (!view->no_header)
		op_columns_describe(columns, text);
	append_titles(&summary, "");
	for (guint first = 0, end = 0; first < summary.images.count; first = end) {
		guint32 owner = ((OpCell *)op_set_at(&summary.images, first))->owner;

		while (end < summary.images.count &&
		       ((OpCell *)op_set_at(&summary.images, end))->owner == owner)
			end++;
		append_application(&summary, first, end);
	}
	op_flush_text(text, out);
	op_set_clear(&summary.applications);
	op_set_clear(&summary.images);
	return TRUE;
}

const OpFormat op_format_summary = {
	.name = "the image summary",
	.needs = { .grain = OP_GRAIN_IMAGE, .as_separated = TRUE },
	.write = write_summary,
};
