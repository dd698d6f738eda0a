#include "libop/unwind/flow/marks.h"

#include "libop/base/sort.h"

void op_marks_init(OpMarks *marks, guint alignment)
{
	marks->pages = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	marks->last = NULL;
	marks->shift = __builtin_ctz(alignment);
}

void op_marks_reset(OpMarks *marks)
{
	g_hash_table_remove_all(marks->pages);
	marks->last = NULL;
}

void op_marks_clear(OpMarks *marks)
{
	g_hash_table_unref(marks->pages);
}

void op_marks_turn_to(OpMarks *marks, guint64 page_number)
{
	marks->last = g_hash_table_lookup(marks->pages, &page_number);
	if (marks->last)
		return;
	marks->last = g_new0(OpMarkPage, 1);
	marks->last->number = page_number;
	g_hash_table_add(marks->pages, marks->last);
}

guint op_sorted_rank(GArray *array, guint64 key)
{
	gsize size = array->len ? g_array_get_element_size(array) : 0;
	guint low = 0, high = array->len;

	while (low < high) {
		guint middle = (low + high) / 2;

		if (op_key_of(array->data + middle * size) < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void op_sorted_insert(GArray *array, const void *element)
{
	g_array_insert_vals(array, op_sorted_rank(array, *(const guint64 *)element), element, 1);
}

gboolean op_sorted_has(GArray *array, guint64 start, guint64 end)
{
	guint rank = array->len ? op_sorted_rank(array, start) : 0;

	return rank < array->len &&
	       op_key_of(array->data + (gsize)rank * g_array_get_element_size(array)) < end;
}
