#include "libop/symbols/ranges.h"

#include "libop/base/sort.h"

GArray *op_ranges_new(void)
{
	return g_array_new(FALSE, FALSE, sizeof(OpRange));
}

static int compare_ends(gconstpointer first, gconstpointer second, gpointer unused G_GNUC_UNUSED)
{
	const OpRange *a = first, *b = second;

	return (a->end < b->end) - (a->end > b->end);
}

/* Among ranges with one start. */
static void put_longest_first(OpRange *ranges, guint count)
{
	for (guint first = 0, end = 0; first < count; first = end) {
		gboolean is_ordered = TRUE;

		while (++end < count && ranges[end].start == ranges[first].start)
			is_ordered &= ranges[end].end <= ranges[end - 1].end;
		if (!is_ordered)
			g_qsort_with_data(ranges + first, end - first, sizeof(OpRange),
			                  compare_ends, NULL);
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
	op_sort_by_key(ranges);
	put_longest_first((OpRange *)ranges->data, ranges->len);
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
