/* The fast paths under the reports, each against the plain way. */
#include "pp/print.h"
#include "pp/stack-tree.h"
#include "tests/support/unit.h"

static void assert_percent_as_printf(double percent)
{
	g_autofree char *expected = g_strdup_printf("%7.4f", percent);
	g_autoptr(GString) text = g_string_new(NULL);

	op_append_percent(text, percent);
	expected[7] = '\0';
	assert_string_equal(text->str, expected);
}

static void rounds_percentages_as_printf_does(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (guint i = 0; i < 20000; i++) {
		assert_percent_as_printf(g_rand_double_range(random, 0.0011, 100));
		assert_percent_as_printf((g_rand_int_range(random, 11, 1000000) + 0.5) / 10000);
	}
	for (guint part = 1; part <= 3200; part++)
		assert_percent_as_printf(100.0 * part / 3200);
	assert_percent_as_printf(9.99996);
	assert_percent_as_printf(99.99996);
}

static void prints_numbers_as_printf_does(void **state G_GNUC_UNUSED)
{
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(GString) expected = g_string_new(NULL);

	for (guint shift = 0; shift <= 64; shift++) {
		guint64 number = shift < 64 ? G_MAXUINT64 >> shift : 0;

		op_append_count(text, number);
		op_append_spaces(text, 1);
		op_append_hex(text, number, 8);
		g_string_append_printf(expected, "%" G_GUINT64_FORMAT " %08" G_GINT64_MODIFIER "x",
		                       number, number);
	}
	assert_string_equal(text->str, expected->str);
}

static void a_batch_finds_exactly_the_nodes_that_were_added(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	OpStackTree tree;

	op_stack_tree_init(&tree);
	for (guint round = 0; round < 2000; round++) {
		OpProfileNode nodes[OP_BATCH];
		guint32 found[OP_BATCH];
		guint32 known = tree.count;

		for (guint i = 0; i < OP_BATCH; i++)
			nodes[i] = (OpProfileNode){ g_rand_int_range(random, -1, known),
				                    g_rand_int_range(random, 0, 3) };
		op_stack_tree_find_batch(&tree, nodes, OP_BATCH, found);
		for (guint i = 0; i < OP_BATCH; i++) {
			guint32 index =
				op_stack_tree_child(&tree, nodes[i].parent, nodes[i].location);

			assert_memory_equal(&tree.nodes[index], &nodes[i], sizeof(nodes[i]));
			assert_int_equal(found[i], index < known ? index : OP_NOT_FOUND);
		}
	}
	op_stack_tree_clear(&tree);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rounds_percentages_as_printf_does),
		cmocka_unit_test(prints_numbers_as_printf_does),
		cmocka_unit_test(a_batch_finds_exactly_the_nodes_that_were_added),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
