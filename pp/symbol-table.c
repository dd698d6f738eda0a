/* opreport -l, with its details (-d), call graph (-c) and differential, in OProfile's layout. */
#include "pp/listing.h"
#include "pp/output.h"
#include "pp/print.h"

#define RULE "-------------------------------------------------------------------------------\n"
#define INDENT "  "

enum {
	VMA_WIDTH = 9,
	SAMPLES_WIDTH = 9,
	CUMULATED_SAMPLES_WIDTH = 14,
	PERCENT_WIDTH = 9,
	CUMULATED_PERCENT_WIDTH = 11,
	CHANGE_WIDTH = 10,
	SOURCE_WIDTH = 28,
	NAME_WIDTH = 25,
};

typedef struct {
	const OpView *view;
	const OpColumns *columns;
	OpListing *listing;
	gboolean is_differential;
	gboolean shows_image;
	gboolean shows_application;
	guint address_digits;
	GString *text;
	GArray *related;   /* OpLine: scratch */
	gsize field_start; /* in `text` */
	gsize padding;     /* owed by the last field, so that no line ends in spaces */
} Table;

/* The denominators of some rows, and their running sums. */
typedef struct {
	const OpAmount *totals;
	OpAmount *sums;
} Shares;

static GString *begin_field(Table *table)
{
	op_append_spaces(table->text, table->padding);
	table->padding = 0;
	table->field_start = table->text->len;
	return table->text;
}

static void end_field(Table *table, gsize width)
{
	gsize length = table->text->len - table->field_start;

	table->padding = length < width ? width - length : 1;
}

static void end_line(Table *table)
{
	g_string_append_c(table->text, '\n');
	table->padding = 0;
}

static void text_field(Table *table, const char *text, gsize width)
{
	op_text_append(begin_field(table), text, NULL);
	end_field(table, width);
}

static void count_field(Table *table, guint64 count, gsize width)
{
	op_append_count(begin_field(table), count);
	end_field(table, width);
}

static void percent_field(Table *table, OpAmount part, OpAmount whole, gsize width)
{
	op_append_percent(begin_field(table), op_percent(part, whole));
	end_field(table, width);
}

static void append_titles(Table *table)
{
	const OpView *view = table->view;

	op_columns_describe(table->columns, table->text);
	if (view->show_address)
		text_field(table, "vma", VMA_WIDTH);
	for (guint i = 0; i < table->columns->count; i++) {
		text_field(table, "samples", SAMPLES_WIDTH);
		if (view->accumulated)
			text_field(table, "cum. samples", CUMULATED_SAMPLES_WIDTH);
		text_field(table, "%", PERCENT_WIDTH);
		if (view->accumulated)
			text_field(table, "cum. %", CUMULATED_PERCENT_WIDTH);
		if (table->is_differential)
			text_field(table, "diff %", CHANGE_WIDTH);
	}
	if (view->debug_info)
		text_field(table, "linenr info", SOURCE_WIDTH);
	if (table->shows_image)
		text_field(table, "image name", NAME_WIDTH);
	if (table->shows_application)
		text_field(table, "app name", NAME_WIDTH);
	text_field(table, "symbol name", 0);
	end_line(table);
}

static void change_field(Table *table, const OpLine *line, guint column)
{
	const OpAmount *totals = table->columns->totals;
	guint old_column = table->columns->count + column;
	double new = op_percent(line->amounts[column], totals[column]);
	double old = op_percent(line->amounts[old_column], totals[old_column]);

	if (line->is_vanished || (old == 0 && new > 0)) {
		text_field(table, line->is_vanished ? "---" : "+++", CHANGE_WIDTH);
		return;
	}
	op_append_change(begin_field(table), old > 0 ? 100 * (new - old) / old : 0);
	end_field(table, CHANGE_WIDTH);
}

static void column_fields(Table *table, const OpLine *line, guint column, const Shares *shares)
{
	OpAmount amount = line->amounts[column];
	guint shown = line->is_vanished ? table->columns->count + column : column;

	op_amount_add(&shares->sums[column], amount);
	count_field(table, line->amounts[shown].count, SAMPLES_WIDTH);
	if (table->view->accumulated)
		count_field(table, shares->sums[column].count, CUMULATED_SAMPLES_WIDTH);
	if (line->is_vanished)
		text_field(table, "---", PERCENT_WIDTH);
	else
		percent_field(table, amount, shares->totals[column], PERCENT_WIDTH);
	if (table->view->accumulated)
		percent_field(table, shares->sums[column], shares->totals[column],
		              CUMULATED_PERCENT_WIDTH);
	if (table->is_differential)
		change_field(table, line, column);
}

static void source_field(Table *table, const OpLine *line)
{
	if (!line->file) {
		text_field(table, "(no location information)", SOURCE_WIDTH);
		return;
	}

	op_text_append(begin_field(table), op_file_label(line->file, table->view), NULL);
	op_append_count(g_string_append_c(table->text, ':'), line->line);
	end_field(table, SOURCE_WIDTH);
}

static void append_line(Table *table, const OpLine *line, const Shares *shares, gboolean is_named)
{
	const OpView *view = table->view;

	if (view->show_address) {
		op_append_hex(begin_field(table), line->address, table->address_digits);
		end_field(table, VMA_WIDTH);
	}
	for (guint column = 0; column < table->columns->count; column++)
		column_fields(table, line, column, shares);
	if (view->debug_info)
		source_field(table, line);
	if (is_named && table->shows_image)
		text_field(table, op_image_label(line->image, view), NAME_WIDTH);
	if (is_named && table->shows_application)
		text_field(table, op_image_label(line->application, view), NAME_WIDTH);
	if (is_named) {
		text_field(table, line->function->name, 0);
		op_append(table->text, line->function->is_inlined ? " [inlined]" : "");
		op_append(table->text, line->is_self ? " [self]" : "");
	}
	end_line(table);
}

static void append_related(Table *table, const OpLine *line, OpRelation relation)
{
	guint count = table->columns->count;
	GArray *lines = table->related;
	g_autofree OpAmount *amounts = g_new0(OpAmount, 2 * count);
	Shares shares = { table->view->global_percent ? table->columns->totals : amounts,
		          amounts + count };

	op_listing_related(table->listing, line, relation, lines);
	for (guint i = 0; i < lines->len; i++) {
		for (guint column = 0; column < count; column++)
			op_amount_add(&amounts[column],
			              g_array_index(lines, OpLine, i).amounts[column]);
	}
	for (guint i = 0; i < lines->len; i++) {
		op_append(table->text, INDENT);
		append_line(table, &g_array_index(lines, OpLine, i), &shares,
		            relation != OP_RELATION_ADDRESSES);
	}
}

static void note_line(Table *table, const OpLine *line)
{
	/* A differential lists a rebuilt program's old functions under the new program. */
	table->shows_image |= table->is_differential ? !g_str_equal(line->image->base_name,
	                                                            line->application->base_name)
	                                             : line->image != line->application;
	if (line->address > G_MAXUINT32)
		table->address_digits = 16;
}

static void choose_fields(Table *table, const GArray *lines)
{
	GArray *related = table->related;

	table->shows_application = op_listing_group_count(table->listing) > 1;
	for (guint i = 0; i < lines->len; i++)
		note_line(table, &g_array_index(lines, OpLine, i));
	for (guint i = 0; table->view->call_graph && !table->shows_image && i < lines->len; i++) {
		for (OpRelation relation = 0; relation <= OP_RELATION_CALLEES; relation++) {
			op_listing_related(table->listing, &g_array_index(lines, OpLine, i),
			                   relation, related);
			for (guint j = 0; j < related->len; j++)
				note_line(table, &g_array_index(related, OpLine, j));
		}
	}
}

static gboolean write_table(const OpProfile *profile, const OpView *view, FILE *out, GError **error)
{
	g_autoptr(OpColumns) columns = op_columns_new(profile, FALSE, error);

	if (!columns)
		return FALSE;

	g_autoptr(OpListing) listing = op_listing_new(columns, view, FALSE);
	g_autoptr(GArray) lines = op_listing_lines(listing);
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(GArray) related = g_array_new(FALSE, FALSE, sizeof(OpLine));
	g_autofree OpAmount *sums = g_new0(OpAmount, columns->count);
	Table table = { view,
		        columns,
		        listing,
		        profile->side_count > 1,
		        .address_digits = 8,
		        .text = text,
		        .related = related };

	choose_fields(&table, lines);
	if (!view->no_header)
		append_titles(&table);
	op_append(text, view->call_graph ? RULE : "");
	for (guint i = 0; i < lines->len; i++) {
		const OpLine *line = &g_array_index(lines, OpLine, i);

		if (view->call_graph)
			append_related(&table, line, OP_RELATION_CALLERS);
		append_line(&table, line, &(Shares){ columns->totals, sums }, TRUE);
		if (view->details)
			append_related(&table, line, OP_RELATION_ADDRESSES);
		if (view->call_graph) {
			append_related(&table, line, OP_RELATION_CALLEES);
			op_append(text, RULE);
		}
		op_flush_text(text, out);
	}
	op_flush_text(text, out);
	return TRUE;
}

const OpFormat op_format_symbols = {
	.name = "--symbols",
	.flags = OP_FORMAT_DIFFERENTIAL,
	.adjust_needs = op_listing_adjust_needs,
	.write = write_table,
};
