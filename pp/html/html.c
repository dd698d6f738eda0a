/* --format=html: one page that works offline. Names reach it only inside compressed data. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "libop/base/error.h"
#include "pp/format.h"
#include "pp/html/encode.h"

#define TIME_BUCKETS 240
#define DATA_MARK "<!--data-->"
#define COMPRESSION_LEVEL 4
/* A sample's weight is kept as a logarithm of its ratio to the mean, in steps of 0.1%. */
#define WEIGHT_STEPS 1000

static const unsigned char page[] = {
#include "pp/html/page.inc"
	0
};

static void encode_health(OpPageData *data, const OpHealth *health)
{
	op_page_number(data, health->samples);
	op_page_number(data, health->truncated);
	op_page_number(data, health->ends[OPW_END_EXEC_OR_EXIT]);
	op_page_number(data, health->lost);
	op_page_number(data, OPW_ENDS - OPW_END_NO_RULE);
	for (guint end = OPW_END_NO_RULE; end < OPW_ENDS; end++) {
		op_page_text(data, op_end_name(end));
		op_page_number(data, health->ends[end]);
	}
	op_page_number(data, OP_LOSSES);
	for (guint loss = 0; loss < OP_LOSSES; loss++) {
		op_page_text(data, op_loss_name(loss));
		op_page_number(data, health->losses[loss]);
	}
	op_page_number(data, health->throttles);
	op_page_number(data, health->damaged_parts);
}

static void encode_sides(OpPageData *data, const OpProfile *profile)
{
	op_page_number(data, profile->side_count);
	for (guint i = 0; i < profile->side_count; i++) {
		const OpSide *side = &profile->sides[i];
		const OpRunInfo *run = side->runs->pdata[0];

		op_page_text(data, run->scope);
		op_page_text(data, run->host);
		op_page_text(data, run->cpu_name);
		op_page_text(data, run->kernel_release);
		op_page_text(data, run->capture);
		op_page_number(data, side->runs->len);
		op_page_number(data, side->start / 1000);
		op_page_number(data, (MAX(side->end, side->start) - side->start) / 1000);
		encode_health(data, &side->health);
	}
}

static double mean_weight(const OpProfile *profile, guint side, guint event)
{
	OpAmount total = profile->sides[side].events[event].amount;

	return total.count && total.weight > 0 ? total.weight / total.count : 1;
}

static void encode_events_and_threads(OpPageData *data, const OpProfile *profile)
{
	op_page_number(data, profile->event_count);
	for (guint i = 0; i < profile->event_count; i++) {
		const OpEventInfo *event = &profile->events[i];

		op_page_text(data, event->name);
		op_page_text(data, event->description);
		op_page_number(data, event->unit == OP_UNIT_WAIT_MICROSECONDS);
		op_page_number(data, event->count);
		op_page_number(data, event->unit_mask);
		op_page_number(data, !!event->kernel << 1 | !!event->user);
	}
	op_page_number(data, profile->thread_count);
	for (guint i = 0; i < profile->thread_count; i++) {
		op_page_text(data, profile->threads[i].comm);
		op_page_number(data, profile->threads[i].tid);
	}
}

static int compare_keys(const void *a, const void *b)
{
	guint64 left = *(const guint64 *)a, right = *(const guint64 *)b;

	return (left > right) - (left < right);
}

/* Returns node << 32 | row for each row, by context and node; `ends` says where contexts end. */
static guint64 *sort_rows(const OpProfile *profile, const guint32 *row_nodes, guint32 *ends)
{
	guint64 *keys = g_new0(guint64, profile->row_count);
	guint32 start = 0;

	for (guint32 row = 0; row < profile->row_count; row++)
		ends[profile->rows[row].context] += row_nodes[row] != 0;
	for (guint32 context = 0; context < profile->context_count; context++) {
		start += ends[context];
		ends[context] = start - ends[context];
	}
	for (guint32 row = 0; row < profile->row_count; row++) {
		if (row_nodes[row])
			keys[ends[profile->rows[row].context]++] =
				(guint64)row_nodes[row] << 32 | row;
	}
	for (guint32 context = 0, first = 0; context < profile->context_count;
	     first = ends[context++])
		qsort(keys + first, ends[context] - first, sizeof(*keys), compare_keys);
	return keys;
}

static guint64 encode_weight(const OpProfile *profile, const OpRow *row)
{
	const OpContext *context = &profile->contexts[row->context];
	double ratio = row->amount.weight / row->amount.count /
	               mean_weight(profile, context->side, context->event);
	gint64 steps = isnormal(ratio) ? llround(WEIGHT_STEPS * log(ratio)) : 0;

	return steps < 0 ? -2 * steps - 1 : 2 * steps;
}

/* Column by column, since like numbers compress better together. */
static void encode_rows(OpPageData *data, const OpProfile *profile, const guint32 *row_nodes)
{
	g_autofree guint32 *ends = g_new0(guint32, profile->context_count);
	g_autofree guint64 *keys = sort_rows(profile, row_nodes, ends);
	guint32 count = 0;

	op_page_number(data, TIME_BUCKETS);
	op_page_number(data, profile->context_count);
	for (guint32 i = 0; i < profile->context_count; count = ends[i++]) {
		const OpContext *context = &profile->contexts[i];

		op_page_number(data, context->side);
		op_page_number(data, context->event);
		op_page_number(data,
		               context->thread == OP_ANY ? profile->thread_count : context->thread);
		op_page_number(data, context->bucket == OP_ANY ? 0 : context->bucket);
		op_page_number(data, ends[i] - count);
	}
	for (guint32 i = 0, at = 0; i < profile->context_count; i++) {
		for (guint32 node = 0; at < ends[i]; node = keys[at++] >> 32)
			op_page_number(data, (keys[at] >> 32) - node);
	}
	for (guint32 at = 0; at < count; at++)
		op_page_number(data, profile->rows[(guint32)keys[at]].amount.count);
	for (guint32 at = 0; at < count; at++)
		op_page_number(data, encode_weight(profile, &profile->rows[(guint32)keys[at]]));
}

static gboolean write_stream(FILE *out, const char *id, const GString *stream, GError **error)
{
	uLongf size = compressBound(stream->len);
	g_autofree Bytef *packed = g_malloc(size);
	int result = compress2(packed, &size, (const Bytef *)stream->str, stream->len,
	                       COMPRESSION_LEVEL);

	if (result != Z_OK)
		return op_fail(error, "Cannot compress the page's data: %s.", zError(result));

	g_autofree char *text = g_base64_encode(packed, size);
	fprintf(out, "<script type=\"application/octet-stream\" id=\"%s\">%s</script>\n", id, text);
	return TRUE;
}

static gboolean write_page(const OpProfile *profile, const OpView *view G_GNUC_UNUSED, FILE *out,
                           GError **error)
{
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(GString) numbers = g_string_new(NULL);
	OpPageData data = { text, numbers };
	const char *mark = strstr((const char *)page, DATA_MARK);

	op_page_text(&data, profile->query->text);
	encode_sides(&data, profile);
	encode_events_and_threads(&data, profile);
	g_autofree guint32 *row_nodes = op_page_encode_tree(&data, profile);
	encode_rows(&data, profile, row_nodes);

	fwrite(page, 1, mark - (const char *)page, out);
	if (!write_stream(out, "text", text, error) ||
	    !write_stream(out, "numbers", numbers, error))
		return FALSE;
	fputs(mark + strlen(DATA_MARK), out);
	return TRUE;
}

const OpFormat op_format_html = {
	.name = "html",
	.flags = OP_FORMAT_BINARY | OP_FORMAT_DIFFERENTIAL,
	.needs = { .stacks = OP_STACKS_WHOLE,
	           .grain = OP_GRAIN_FUNCTION,
	           .threads = TRUE,
	           .time_buckets = TIME_BUCKETS },
	.write = write_page,
};
