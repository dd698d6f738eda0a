/* The walker, the rule table's look-up and address spaces, on made-up stacks and rules. */
#include "kernel/arch/arm/arch.h"
#include "kernel/arch/x86/arch.h"
#include "kernel/walk.h"
#include "libop/base/arch.h"
#include "libop/unwind/space.h"
#include "tests/support/unit.h"

#define STACK 0x7000
#define WORDS 64
#define RBX 3
#define RBP 6
#define RSP 7
#define ARM_SP 13
#define ARM_LR 14

OPW_INLINE bool opw_read(void *memory, u64 address, u32 size, u64 *value)
{
	if (address < STACK || address >= STACK + WORDS * size)
		return false;
	*value = ((const u64 *)memory)[(address - STACK) / size];
	return true;
}

static struct opw_cursor cursor_at(u32 sp, u64 value)
{
	struct opw_cursor cursor = { .pc = 0x400000 };

	opw_cursor_set(&cursor, sp, value);
	return cursor;
}

static const struct opw_rule pushes_rbp = {
	.kind = OPW_RULE_FRAME,
	.flags = OPW_SAVES_RETURN | OPW_SAVES_FRAME0,
	.base_reg = RSP,
	.base_offset = 16,
	.slots = { [OPW_SLOT_FRAME0] = -16, [OPW_SLOT_RETURN] = -8 },
	.clobbers = 1 << RBX,
};

static void test_a_step_restores_and_forgets_registers(void **state G_GNUC_UNUSED)
{
	u64 stack[WORDS] = { STACK + 64, 0x401005 }, value;
	struct opw_cursor cursor = cursor_at(RSP, STACK);
	struct opw_rule on_rbx = pushes_rbp;

	opw_cursor_set(&cursor, RBX, STACK + 32);
	assert_int_equal(opw_step_frame(&opw_arch_x86_64.abi, &cursor, &pushes_rbp, stack),
	                 OPW_WALKING);
	assert_int_equal(cursor.pc, 0x401004);
	assert_true(opw_get(&cursor, RSP, &value) && value == STACK + 16);
	assert_true(opw_get(&cursor, RBP, &value) && value == STACK + 64);
	on_rbx.base_reg = RBX;
	assert_int_equal(opw_step_frame(&opw_arch_x86_64.abi, &cursor, &on_rbx, stack),
	                 OPW_END_REGISTER_UNKNOWN);
}

static void test_the_link_register_serves_once(void **state G_GNUC_UNUSED)
{
	const struct opw_rule leaf = { .kind = OPW_RULE_FRAME,
		                       .base_reg = ARM_SP,
		                       .other_reg = ARM_LR };
	struct opw_cursor cursor = cursor_at(ARM_SP, STACK);

	opw_cursor_set(&cursor, ARM_LR, 0x10105);
	assert_int_equal(opw_step_frame(&opw_arch_arm.abi, &cursor, &leaf, NULL), OPW_WALKING);
	assert_int_equal(cursor.pc, 0x10103);
	assert_int_equal(opw_step_frame(&opw_arch_arm.abi, &cursor, &leaf, NULL),
	                 OPW_END_REGISTER_UNKNOWN);
}

static void test_no_chain_of_frame_pointers_loops(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct opw_rule record = pushes_rbp;
	u64 stack[WORDS];

	record.base_reg = RBP;
	for (int round = 0; round < 2000; round++) {
		struct opw_cursor cursor = cursor_at(RSP, STACK);
		int steps = 0;

		for (int i = 0; i < WORDS; i++)
			stack[i] = STACK + 8 * g_rand_int_range(random, 0, WORDS);
		opw_cursor_set(&cursor, RBP, stack[0]);
		while (steps <= WORDS &&
		       opw_step_frame(&opw_arch_x86_64.abi, &cursor, &record, stack) == OPW_WALKING)
			steps++;
		assert_in_range(steps, 0, WORDS - 1);
	}
}

static void test_the_table_finds_the_row_at_or_before(void **state G_GNUC_UNUSED)
{
	static const u32 counts[] = { 1, 2, 3, 64, 1000, OPW_MAX_ROWS };
	g_autofree struct opw_table *table =
		g_malloc0(sizeof(*table) + OPW_PAGE_SIZE * sizeof(u32));

	assert_ptr_equal(opw_table_find(table, OPW_PAGE_SIZE - 1, 0, 5), &table->rules[0]);
	for (gsize i = 0; i < G_N_ELEMENTS(counts); i++) {
		table->words[0] = 1 << OPW_ROW_COUNT_BITS | counts[i];
		for (u32 row = 0; row < counts[i]; row++)
			table->words[1 + row] = 2 * row << 16 | (row + 1);
		for (u32 offset = 0; offset < OPW_PAGE_SIZE; offset++)
			assert_ptr_equal(opw_table_find(table, OPW_PAGE_SIZE - 1, 0, offset),
			                 &table->rules[MIN(offset / 2 + 1, counts[i])]);
	}
}

static void count_withdrawal(void *count)
{
	++*(int *)count;
}

static void test_a_full_table_gives_the_same_rules(void **state G_GNUC_UNUSED)
{
	const guint32 words = 4096;
	g_autofree struct opw_table *memory = g_malloc0(sizeof(*memory) + words * sizeof(u32));
	int withdrawals = 0, frames = 0;
	g_autoptr(OpRuleTable) small =
		op_rule_table_new_shared(memory, words, count_withdrawal, &withdrawals);
	g_autoptr(OpRuleTable) roomy = op_rule_table_new();
	g_autoptr(OpCode) first =
		op_code_new(OP_IMAGE_FILE, "sh", op_image_open("/bin/bash", NULL), NULL);
	g_autoptr(OpCode) second =
		op_code_new(OP_IMAGE_FILE, "sh", op_image_open("/bin/bash", NULL), NULL);
	g_autoptr(GRand) random = g_rand_new_with_seed(2);

	for (int i = 0; i < 300; i++) {
		guint64 offset = first->first_page * OPW_PAGE_SIZE +
		                 g_rand_int_range(random, 0, first->page_count * OPW_PAGE_SIZE);
		const struct opw_rule *rule = op_rule_table_find(roomy, first, offset);

		assert_memory_equal(rule, op_rule_table_find(small, second, offset), sizeof(*rule));
		frames += rule->kind == OPW_RULE_FRAME;
	}
	assert_true(withdrawals > 1 && frames > 250);
}

static void test_a_space_is_its_latest_mappings(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(3);
	g_autoptr(OpCode) a = op_code_new(OP_IMAGE_FILE, "a", NULL, NULL);
	g_autoptr(OpCode) b = op_code_new(OP_IMAGE_FILE, "b", NULL, NULL);
	g_autoptr(OpSpace) space = op_space_new(NULL);
	OpMapping model[WORDS] = { 0 };

	for (guint64 time = 1; time < 2000; time++) {
		guint64 start = g_rand_int_range(random, 0, WORDS - 8),
			shift = g_rand_int_range(random, 0, 2);
		OpMapping mapping = { start, start + g_rand_int_range(random, 1, 8), start + shift,
			              g_rand_boolean(random) ? a : b };
		gboolean replaces = FALSE;

		for (guint64 at = mapping.start; at < mapping.end; at++) {
			replaces |= model[at].code && (model[at].code != mapping.code ||
			                               model[at].offset != at + shift);
			model[at] = (OpMapping){ .offset = at + shift, .code = mapping.code };
		}
		assert_int_equal(op_space_map(space, &mapping, time), replaces);
		for (guint64 at = 0; at < WORDS; at++) {
			const OpMapping *found = op_space_find(space, at);

			assert_ptr_equal(found ? found->code : NULL, model[at].code);
			assert_int_equal(found ? op_mapping_offset(found, at) : 0,
			                 model[at].offset);
		}
	}
}

static void test_signatures_are_stripped_at_any_address_size(void **state G_GNUC_UNUSED)
{
	static const guint sizes[] = { 36, 39, 42, 47, 48, 52 };
	const struct opw_arch *arch = op_arch_from_elf(EM_AARCH64, TRUE);

	for (gsize i = 0; i < G_N_ELEMENTS(sizes); i++) {
		/* Unless asked, Linux maps nothing above 48 bits. */
		guint64 library = (1ULL << MIN(sizes[i], 48)) - 0x12340, program = 0x400120;
		guint64 signature = (1ULL << 55) - (1ULL << sizes[i]);

		assert_int_equal((library | signature) & op_arch_code_mask(arch, library), library);
		assert_int_equal((program | signature) & op_arch_code_mask(arch, library), program);
		assert_int_equal((program | signature) & op_arch_code_mask(arch, program), program);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_step_restores_and_forgets_registers),
		cmocka_unit_test(test_the_link_register_serves_once),
		cmocka_unit_test(test_no_chain_of_frame_pointers_loops),
		cmocka_unit_test(test_the_table_finds_the_row_at_or_before),
		cmocka_unit_test(test_a_full_table_gives_the_same_rules),
		cmocka_unit_test(test_signatures_are_stripped_at_any_address_size),
		cmocka_unit_test(test_a_space_is_its_latest_mappings),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
