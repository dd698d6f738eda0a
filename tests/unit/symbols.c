/* The search among nested ranges, and demangling. */
#include "libop/symbols/demangle.h"
#include "libop/symbols/ranges.h"
#include "tests/support/unit.h"

#define SPACE 200

static const OpRange *find_slowly(const GArray *ranges, guint64 address)
{
	const OpRange *best = NULL;

	for (guint i = 0; i < ranges->len; i++) {
		const OpRange *range = op_ranges_at(ranges, i);

		if (range->start <= address && address < range->end &&
		    (!best || range->start > best->start ||
		     (range->start == best->start && range->end <= best->end)))
			best = range;
	}
	return best;
}

static void finds_the_innermost_of_random_ranges(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (guint round = 0; round < 300; round++) {
		g_autoptr(GArray) added = op_ranges_new();
		guint shift = round % 50;

		for (guint i = 0; i < round; i++) {
			guint64 start = g_rand_int_range(random, 0, SPACE);
			OpRange range = { start << shift,
				          (start + g_rand_int_range(random, 0, 2 + round % 30))
				                  << shift,
				          .index = i };

			g_array_append_val(added, range);
		}

		g_autoptr(GArray) sorted = g_array_copy(added);

		op_ranges_sort(sorted);
		for (guint64 at = 0; at < SPACE; at++) {
			const OpRange *fast = op_ranges_find(sorted, at << shift);
			const OpRange *slow = find_slowly(added, at << shift);

			assert_int_equal(fast ? fast->index : SIZE_MAX,
			                 slow ? slow->index : SIZE_MAX);
		}
	}
}

static void assert_demangled(const char *name, OpDemangle style, const char *expected)
{
	GStringChunk *strings = g_string_chunk_new(64);

	assert_string_equal(op_demangle(strings, name, style), expected);
	g_string_chunk_free(strings);
}

static void keeps_suffixes_and_plain_names(void **state G_GNUC_UNUSED)
{
	assert_demangled("_Znwm@plt", OP_DEMANGLE_NORMAL, "operator new(unsigned long)@plt");
	assert_demangled("_Z1fi.cold", OP_DEMANGLE_NORMAL, "f(int) [clone .cold]");
	assert_demangled("_ZERO", OP_DEMANGLE_NORMAL, "_ZERO");
	assert_demangled("i", OP_DEMANGLE_NORMAL, "i");
}

static void shortens_only_the_standard_library(void **state G_GNUC_UNUSED)
{
	assert_demangled("_Z1fSt6vectorIS_IiSaIiEESaIS1_EE", OP_DEMANGLE_SMART,
	                 "f(vector<vector<int>>)");
	assert_demangled("_Z1fSt3setIiSt7greaterIiESaIiEE", OP_DEMANGLE_SMART,
	                 "f(set<int, greater<int>>)");
	assert_demangled("_ZN5mystd1fEv", OP_DEMANGLE_SMART, "mystd::f()");
	assert_demangled("_ZN1ArsEi", OP_DEMANGLE_SMART, "A::operator>>(int)");
}

/* Each argument is a pair of the one before it, so the text would take a terabyte. */
static void refuses_a_name_that_explodes(void **state G_GNUC_UNUSED)
{
	g_autoptr(GString) name = g_string_new("_Z1f1AIiiE");

	for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
		g_string_append_printf(name, "S_IS%c_S%c_E", *digit, *digit);
	assert_demangled(name->str, OP_DEMANGLE_SMART, name->str);
}

static void leaves_a_name_past_the_limit_mangled(void **state G_GNUC_UNUSED)
{
	g_autofree char *word = g_strnfill(8192, 'f');
	g_autofree char *name = g_strdup_printf("_Z8192%sv", word);

	assert_demangled(name, OP_DEMANGLE_SMART, name);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(finds_the_innermost_of_random_ranges),
		cmocka_unit_test(keeps_suffixes_and_plain_names),
		cmocka_unit_test(shortens_only_the_standard_library),
		cmocka_unit_test(refuses_a_name_that_explodes),
		cmocka_unit_test(leaves_a_name_past_the_limit_mangled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
