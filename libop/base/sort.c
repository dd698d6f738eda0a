/* A radix sort: on a short session, comparing a program's symbols is a fifth of a report. */
#include "libop/base/sort.h"

#define FEW 128
#define DIGIT_BITS 11
#define DIGITS (1 << DIGIT_BITS)

static int compare_keys(const void *a, const void *b)
{
	return (op_key_of(a) > op_key_of(b)) - (op_key_of(a) < op_key_of(b));
}

static void sort_by_digit(const char *from, char *to, guint count, gsize size, guint shift)
{
	const char *end = from + count * size;
	guint places[DIGITS + 1] = { 0 };

	for (const char *at = from; at < end; at += size)
		places[(op_key_of(at) >> shift) % DIGITS + 1]++;
	for (guint digit = 1; digit < DIGITS; digit++)
		places[digit] += places[digit - 1];
	for (const char *at = from; at < end; at += size)
		memcpy(to + places[(op_key_of(at) >> shift) % DIGITS]++ * size, at, size);
}

void op_sort_by_key(GArray *array)
{
	if (array->len < 2)
		return;
	if (array->len <= FEW) {
		g_array_sort(array, compare_keys);
		return;
	}
	gsize size = g_array_get_element_size(array);
	g_autofree char *spare = g_malloc_n(array->len, size);
	guint64 varying = 0;

	for (guint i = 0; i < array->len; i++)
		varying |= op_key_of(array->data + i * size) ^ op_key_of(array->data);
	for (guint shift = 0; shift < 64 && varying >> shift; shift += 2 * DIGIT_BITS) {
		sort_by_digit(array->data, spare, array->len, size, shift);
		sort_by_digit(spare, array->data, array->len, size, shift + DIGIT_BITS);
	}
}
