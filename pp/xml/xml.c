/* opreport -X: OProfile's schema 3.1, down to its spacing, which parsers have come to expect. */
#include "pp/listing.h"
#include "pp/output.h"
#include "pp/xml/markup.h"

#define NO_ID G_MAXUINT32
#define MAX_CODE_BYTES (1 << 24) /* a symbol's size is foreign data */

typedef struct {
	const OpProfile *profile;
	const OpView *view;
	const OpColumns *columns;
	OpListing *listing;
	gboolean by_thread;
	GArray *lines;   /* OpLine */
	GArray *symbols; /* OpLine, by id; those of `lines` come first */
	GArray *related; /* scratch */
	guint32 *ids;    /* for each entry */
	guint *ranks;    /* for each image, as an application */
	guint details;   /* the next id */
	GString *text;
	FILE *out;
} Xml;

/* Lines nest in this order. */
typedef enum {
	LEVEL_APPLICATION,
	LEVEL_THREAD,
	LEVEL_IMAGE,
} Level;

static void write_counts(Xml *xml, const OpAmount *amounts, gboolean is_detail)
{
	for (guint i = 0; i < xml->columns->count; i++) {
		if (amounts[i].count == 0)
			continue;
		if (xml->columns->count > 1)
			g_string_append_printf(xml->text, "<count  class=\"c%u\">", i);
		else
			op_append(xml->text, is_detail ? "<count  class=\"\">" : "<count>");
		op_append(xml->text, "\n");
		op_append_count(xml->text, amounts[i].count);
		op_append(xml->text, "</count>\n");
	}
}

static const OpLine *line_at(const GArray *lines, guint index)
{
	return &g_array_index(lines, OpLine, index);
}

static void write_sum(Xml *xml, guint first, guint end)
{
	g_autofree OpAmount *sums = g_new0(OpAmount, xml->columns->count);

	for (guint i = first; i < end; i++) {
		for (guint column = 0; column < xml->columns->count; column++)
			op_amount_add(&sums[column], line_at(xml->lines, i)->amounts[column]);
	}
	write_counts(xml, sums, FALSE);
}

static guint32 id_of(Xml *xml, const OpLine *line)
{
	if (xml->ids[line->entry] == NO_ID) {
		xml->ids[line->entry] = xml->symbols->len;
		g_array_append_vals(xml->symbols, line, 1);
	}
	return xml->ids[line->entry];
}

static void write_relatives(Xml *xml, const OpLine *line, OpRelation relation, const char *element)
{
	op_listing_related(xml->listing, line, relation, xml->related);
	g_string_append_printf(xml->text, "<%s>\n", element);
	for (guint i = 0; i < xml->related->len; i++) {
		const OpLine *relative = line_at(xml->related, i);

		op_append(xml->text, "<symbol ");
		op_xml_number(xml->text, "idref", id_of(xml, relative));
		op_append(xml->text, relative->is_self ? " self=\"true\">\n" : ">\n");
		write_counts(xml, relative->amounts, FALSE);
		op_append(xml->text, "</symbol>\n");
	}
	g_string_append_printf(xml->text, "</%s>\n", element);
}

static void write_symbol(Xml *xml, const OpLine *line)
{
	op_append(xml->text, "<symbol ");
	op_xml_number(xml->text, "idref", id_of(xml, line));
	if (xml->view->details) {
		op_listing_related(xml->listing, line, OP_RELATION_ADDRESSES, xml->related);
		op_xml_number(xml->text, "detaillo", xml->details);
		xml->details += xml->related->len;
		op_xml_number(xml->text, "detailhi", xml->details - 1);
	}
	op_append(xml->text, ">\n");
	if (xml->view->call_graph) {
		write_relatives(xml, line, OP_RELATION_CALLERS, "callers");
		write_relatives(xml, line, OP_RELATION_CALLEES, "callees");
	}
	write_counts(xml, line->amounts, FALSE);
	op_append(xml->text, "</symbol>\n");
	op_flush_text(xml->text, xml->out);
}

/* An application's own code comes before its libraries. */
static int compare_down_to(const Xml *xml, const OpLine *a, const OpLine *b, Level level)
{
	const OpLine *lines[] = { a, b };
	guint64 keys[2][LEVEL_IMAGE + 1];

	for (guint i = 0; i < 2; i++) {
		const OpLine *line = lines[i];

		keys[i][LEVEL_APPLICATION] =
			(guint64)line->group->pid << 32 | xml->ranks[line->application->index];
		keys[i][LEVEL_THREAD] = line->group->tid;
		keys[i][LEVEL_IMAGE] =
			line->image == line->application ? 0 : line->image->index + 1;
	}
	for (Level at = 0; at <= level; at++) {
		if (keys[0][at] != keys[1][at])
			return keys[0][at] < keys[1][at] ? -1 : 1;
	}
	return 0;
}

static int compare_nesting(const void *a, const void *b, void *xml)
{
	return compare_down_to(xml, a, b, LEVEL_IMAGE);
}

static guint end_of(const Xml *xml, guint first, Level level)
{
	guint end = first;

	while (end < xml->lines->len && compare_down_to(xml, line_at(xml->lines, first),
	                                                line_at(xml->lines, end), level) == 0)
		end++;
	return end;
}

static void write_images(Xml *xml, guint first, guint last)
{
	for (guint end; first < last; first = end) {
		const OpLine *line = line_at(xml->lines, first);
		gboolean is_module = xml->by_thread || line->image != line->application;

		end = end_of(xml, first, LEVEL_IMAGE);
		if (is_module) {
			op_append(xml->text, "<module ");
			op_xml_attribute(xml->text, "name", line->image->info.path);
			op_append(xml->text, ">\n");
		}
		write_sum(xml, first, end);
		for (guint i = first; i < end; i++)
			write_symbol(xml, line_at(xml->lines, i));
		op_append(xml->text, is_module ? "</module>\n" : "");
	}
}

static void write_threads(Xml *xml, guint first, guint last)
{
	write_sum(xml, first, last);
	for (guint end; first < last; first = end) {
		end = end_of(xml, first, LEVEL_THREAD);
		g_string_append_printf(xml->text, "<thread  tid=\"%u\">\n",
		                       line_at(xml->lines, first)->group->tid);
		write_sum(xml, first, end);
		write_images(xml, first, end);
		op_append(xml->text, "</thread>\n");
	}
}

static void write_applications(Xml *xml)
{
	for (guint first = 0, end; first < xml->lines->len; first = end) {
		const OpLine *line = line_at(xml->lines, first);

		end = end_of(xml, first, LEVEL_APPLICATION);
		op_append(xml->text, xml->by_thread ? "<process " : "<binary ");
		if (xml->by_thread)
			op_xml_number(xml->text, "pid", line->group->pid);
		op_xml_attribute(xml->text, "name", line->application->info.path);
		op_append(xml->text, ">\n");
		(xml->by_thread ? write_threads : write_images)(xml, first, end);
		op_append(xml->text, xml->by_thread ? "</process>\n" : "</binary>\n");
	}
}

static void write_symbol_table(Xml *xml)
{
	op_append(xml->text, "<symboltable>\n");
	for (guint id = 0; id < xml->symbols->len; id++) {
		const OpLine *line = line_at(xml->symbols, id);

		g_string_append_printf(xml->text, "<symboldata  id=\"%u\" ", id);
		op_xml_attribute(xml->text, "name", line->function->name);
		if (xml->view->debug_info && line->file) {
			op_xml_attribute(xml->text, "file", line->file);
			op_xml_number(xml->text, "line", line->line);
		}
		op_xml_address(xml->text, "startingaddr", line->address);
		op_append(xml->text, line->function->is_inlined ? " inlined=\"true\"/>\n" : "/>\n");
		op_flush_text(xml->text, xml->out);
	}
	op_append(xml->text, "</symboltable>\n");
}

static void write_detail_table(Xml *xml)
{
	guint detail = 0;

	op_append(xml->text, "<detailtable>\n");
	for (guint id = 0; id < xml->lines->len; id++) {
		const OpLine *symbol = line_at(xml->lines, id);

		g_string_append_printf(xml->text, "<symboldetails  id=\"%u\">\n", id);
		op_listing_related(xml->listing, symbol, OP_RELATION_ADDRESSES, xml->related);
		for (guint i = 0; i < xml->related->len; i++) {
			const OpLine *line = line_at(xml->related, i);

			op_append(xml->text, "<detaildata ");
			op_xml_number(xml->text, "id", detail++);
			op_xml_address(xml->text, "vmaoffset", line->address);
			if (line->file)
				op_xml_number(xml->text, "line", line->line);
			if (line->file && g_strcmp0(line->file, symbol->file) != 0)
				op_xml_attribute(xml->text, "file", line->file);
			op_append(xml->text, ">\n");
			write_counts(xml, line->amounts, TRUE);
			op_append(xml->text, "</detaildata>\n");
		}
		op_append(xml->text, "</symboldetails>\n");
		op_flush_text(xml->text, xml->out);
	}
	op_append(xml->text, "</detailtable>\n");
}

static void write_code(Xml *xml, guint id, const OpFunction *function)
{
	static const char digits[] = "0123456789ABCDEF";
	OpImage *image = op_symbols_image(function->image->symbols);
	guint64 offset;

	if (!image || function->is_inlined || !function->symbol->is_named ||
	    function->symbol->size > MAX_CODE_BYTES ||
	    !op_image_address_to_offset(image, function->symbol->address, &offset))
		return;

	g_autofree guint8 *code = g_malloc(function->symbol->size);
	gsize size = op_image_read(image, offset, code, function->symbol->size);
	g_string_append_printf(xml->text, "<bytes  id=\"%u\">\n", id);

	char *hex = op_extend(xml->text, 2 * size);
	for (gsize i = 0; i < size; i++) {
		hex[2 * i] = digits[code[i] >> 4];
		hex[2 * i + 1] = digits[code[i] & 0xf];
	}
	op_append(xml->text, "</bytes>\n");
	op_flush_text(xml->text, xml->out);
}

static int compare_weights(const void *a, const void *b, void *data)
{
	const double *weights = data;
	double first = weights[*(const guint *)a], second = weights[*(const guint *)b];

	return (first < second) - (first > second);
}

/* Eclipse reads only the first binary, so the busiest leads. */
static guint *rank_applications(const OpProfile *profile, const GArray *lines)
{
	g_autofree double *weights = g_new0(double, profile->image_count);
	g_autofree guint *order = g_new(guint, profile->image_count);
	guint *ranks = g_new(guint, profile->image_count);

	for (guint i = 0; i < lines->len; i++)
		weights[line_at(lines, i)->application->index] +=
			line_at(lines, i)->amounts[0].weight;
	for (guint i = 0; i < profile->image_count; i++)
		order[i] = i;
	g_qsort_with_data(order, profile->image_count, sizeof(*order), compare_weights, weights);
	for (guint i = 0; i < profile->image_count; i++)
		ranks[order[i]] = i;
	return ranks;
}

static gboolean write_xml(const OpProfile *profile, const OpView *view, FILE *out, GError **error)
{
	g_autoptr(OpColumns) columns = op_columns_new(profile, TRUE, error);

	if (!columns)
		return FALSE;

	gboolean by_thread = profile->needs.threads && !(profile->query->merge & OP_MERGE_TGID);
	g_autoptr(OpListing) listing = op_listing_new(columns, view, by_thread);
	g_autoptr(GArray) lines = op_listing_lines(listing);
	g_autoptr(GArray) symbols = g_array_new(FALSE, FALSE, sizeof(OpLine));
	g_autoptr(GArray) related = g_array_new(FALSE, FALSE, sizeof(OpLine));
	g_autofree guint32 *ids = g_new(guint32, op_listing_entry_count(listing));
	g_autofree guint *ranks = rank_applications(profile, lines);
	g_autoptr(GString) text = g_string_new(NULL);
	Xml xml = { profile, view, columns, listing, by_thread, lines, symbols,
		    related, ids,  ranks,   0,       text,      out };

	for (guint i = 0; i < op_listing_entry_count(listing); i++)
		ids[i] = NO_ID;
	g_array_sort_with_data(lines, compare_nesting, &xml);
	for (guint i = 0; i < lines->len; i++)
		id_of(&xml, line_at(lines, i));
	op_xml_heading(text, columns, view);
	write_applications(&xml);
	write_symbol_table(&xml);
	if (view->details) {
		write_detail_table(&xml);
		op_append(text, "<bytestable>\n");
		for (guint id = 0; id < lines->len; id++)
			write_code(&xml, id, line_at(lines, id)->function);
		op_append(text, "</bytestable>\n");
	}
	op_append(text, "</profile>\n");
	op_flush_text(text, out);
	return TRUE;
}

const OpFormat op_format_xml = {
	.name = "xml",
	.adjust_needs = op_listing_adjust_needs,
	.write = write_xml,
};
