#include "libop/symbols/ranges.h"

#define FEW 128
#define DIGIT_BITS 11
#define DIGITS (1 << DIGIT_BITS)

GArray *op_ranges_new(void)
{
	return g_array_new(FALSE, FALSE, sizeof(OpRange));
}

static int compare_ranges(gconstpointer first, gconstpointer second, gpointer unused G_GNUC_UNUSED)
{
	const OpRange *a = first, *b = second;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return (a->end < b->end) - (a->end > b->end);
}

static void sort_by_digit(const OpRange *from, OpRange *to, guint count, guint shift)
{
	guint places[DIGITS + 1] = { 0 };

	for (guint i = 0; i < count; i++)
		places[(from[i].start >> shift) % DIGITS + 1]++;
	for (guint digit = 1; digit < DIGITS; digit++)
		places[digit] += places[digit - 1];
	for (guint i = 0; i < count; i++)
		to[places[(from[i].start >> shift) % DIGITS]++] = from[i];
}

/* A radix sort: on a short session, comparing the C library's symbols is a fifth of a report. */
static void sort_many(OpRange *ranges, guint count)
{
	g_autofree OpRange *spare = g_new(OpRange, count);
	guint64 varying = 0;

	for (guint i = 0; i < count; i++)
		varying |= ranges[i].start ^ ranges[0].start;
	for (guint shift = 0; shift < 64 && varying >> shift; shift += 2 * DIGIT_BITS) {
		sort_by_digit(ranges, spare, count, shift);
		sort_by_digit(spare, ranges, count, shift + DIGIT_BITS);
	}
	for (guint first = 0, end = 0; first < count; first = end) {
		gboolean is_ordered = TRUE;

		while (++end < count && ranges[end].start == ranges[first].start)
			is_ordered &= ranges[end].end <= ranges[end - 1].end;
		if (!is_ordered)
			g_qsort_with_data(ranges + first, end - first, sizeof(OpRange),
			                  compare_ranges, NULL);
	}
}

/* Follows the enclosing ranges from `range` to the first that ends after `address`. */
static const OpRange *reach_past(const OpRange *range, guint64 address)
{
	while (range->end <= address) {
		if (!range->outer)
			return NULL;
		range -= range->outer;
	}
	return range;
}

void op_ranges_sort(GArray *ranges)
{
	if (ranges->len > FEW)
		sort_many((OpRange *)ranges->data, ranges->len);
	else
		g_array_sort_with_data(ranges, compare_ranges, NULL);
	for (guint i = 0; i < ranges->len; i++) {
		OpRange *range = &g_array_index(ranges, OpRange, i);
		const OpRange *outer = i ? reach_past(range - 1, range->end) : NULL;

		range->outer = outer ? range - outer : 0;
	}
}

guint op_ranges_rank(const GArray *ranges, guint64 address)
{
	guint low = 0, high = ranges->len;

	while (low < high) {
		guint middle = low + (high - low) / 2;

		if (op_ranges_at(ranges, middle)->start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const OpRange *op_ranges_find(const GArray *ranges, guint64 address)
{
	guint rank = op_ranges_rank(ranges, address);

	return rank ? reach_past(op_ranges_at(ranges, rank - 1), address) : NULL;
}
