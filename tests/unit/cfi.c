/* The unwinder on Debian's own libraries: against libdw, and with their tables damaged. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>

#include "libop/unwind/source.h"
#include "libop/unwind/target.h"
#include "libop/unwind/unwinder.h"
#include "tests/support/unit.h"

#define LIBC "/lib/x86_64-linux-gnu/libc.so.6"

static OpImage *open_or_skip(const char *path)
{
	OpImage *image = op_image_open(path, NULL);

	if (!image) {
		print_message("%s is not installed\n", path);
		skip();
	}
	return image;
}

/* Finds the offset from the CFA at which libdw says that a register is saved. */
static gboolean saved_at(Dwarf_Frame *frame, int reg, gint64 *offset)
{
	Dwarf_Op memory[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, reg, memory, &ops, &count) != 0 || count != 2 ||
	    ops[0].atom != DW_OP_call_frame_cfa || ops[1].atom != DW_OP_plus_uconst)
		return FALSE;
	*offset = (gint32)ops[1].number;
	return TRUE;
}

static void check_base(Dwarf_Frame *frame, const struct opw_rule *rule)
{
	Dwarf_Op *ops;
	size_t count;

	assert_int_equal(dwarf_frame_cfa(frame, &ops, &count), 0);
	if (count == 1 && ops[0].atom == DW_OP_bregx) {
		assert_false(rule->flags & OPW_BASE_LOADED);
		assert_int_equal(rule->base_reg, ops[0].number);
		assert_int_equal(rule->base_offset, (gint32)ops[0].number2);
	} else if (rule->flags & OPW_BASE_LOADED) {
		assert_int_equal(rule->base_reg, ops[0].atom - DW_OP_breg0);
		assert_int_equal(rule->base_offset, (gint32)ops[0].number);
		assert_int_equal(rule->base_addend,
		                 ops[count - 1].atom == DW_OP_deref ? 0 : ops[count - 1].number);
	}
}

static void check_rule(const struct opw_abi *abi, Dwarf_CFI *cfi, guint64 address,
                       const struct opw_rule *rule)
{
	Dwarf_Frame *frame;
	gint64 offset;

	assert_int_equal(dwarf_cfi_addrframe(cfi, address, &frame), 0);
	check_base(frame, rule);
	for (guint slot = 0; slot < OPW_SLOTS; slot++) {
		int reg = slot == OPW_SLOT_RETURN ? dwarf_frame_info(frame, NULL, NULL, NULL)
		                                  : abi->frame_regs[slot];

		if (!saved_at(frame, reg, &offset))
			continue;
		if (rule->flags & 1 << slot)
			assert_int_equal(rule->slots[slot], offset);
		else /* it has been popped, or lies too far off */
			assert_true(offset < -rule->base_offset || rule->clobbers >> reg & 1);
	}
	free(frame);
}

static void agrees_with_libdw(void **state)
{
	g_autoptr(OpImage) image = open_or_skip(*state);
	g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(OpSpan));
	const struct opw_abi *abi = &op_image_arch(image)->abi;
	OpTarget *target = op_target_new(image, NULL);
	Dwarf_CFI *cfi = dwarf_getcfi_elf(op_image_elf(image));
	guint unsupported = 0;
	GElf_Shdr text;

	assert_non_null(op_image_section(image, ".text", &text));
	op_target_spans(target, &op_source_eh_frame, text.sh_addr, text.sh_addr + text.sh_size,
	                spans);
	assert_true(spans->len > 1000);
	for (guint i = 0; i < spans->len; i++) {
		const OpSpan *span = &g_array_index(spans, OpSpan, i);

		unsupported += span->rule.kind == OPW_RULE_UNSUPPORTED;
		if (span->rule.kind != OPW_RULE_FRAME)
			continue;
		check_rule(abi, cfi, span->start, &span->rule);
		check_rule(abi, cfi, span->end - 1, &span->rule);
	}
	assert_true(unsupported <= spans->len / 500);
	dwarf_cfi_end(cfi);
	op_target_free(target);
}

static void check_cover(OpUnwinder *unwinder, guint64 start, guint64 end, OpRuleEffort effort,
                        GArray *rows)
{
	g_array_set_size(rows, 0);
	op_unwinder_rows(unwinder, start, end, effort, rows);
	assert_int_equal(g_array_index(rows, OpRuleRow, 0).offset, start);
	for (guint i = 0; i < rows->len; i++) {
		const OpRuleRow *row = &g_array_index(rows, OpRuleRow, i);

		assert_true(row->offset < (i + 1 < rows->len ? row[1].offset : end));
		assert_true(effort == OP_RULES_QUICK || row->rule.kind != OPW_RULE_PENDING);
	}
}

static void a_rule_does_not_depend_on_the_range_asked_for(G_GNUC_UNUSED void **state)
{
	g_autoptr(OpImage) image = open_or_skip(LIBC);
	g_autoptr(OpUnwinder) unwinder = op_unwinder_new(image, NULL);
	g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(OpRuleRow));
	g_autoptr(GArray) one = g_array_new(FALSE, FALSE, sizeof(OpRuleRow));

	check_cover(unwinder, 0, op_image_size(image) + 4096, OP_RULES_QUICK, all);
	for (guint i = 0; i < all->len; i++) {
		const OpRuleRow *row = &g_array_index(all, OpRuleRow, i);

		check_cover(unwinder, row->offset, row->offset + 1, OP_RULES_QUICK, one);
		assert_memory_equal(&g_array_index(one, OpRuleRow, 0).rule, &row->rule,
		                    sizeof(row->rule));
	}
}

/* glibc's checked string functions run through such padding into the plain ones. */
static void padding_has_the_rule_of_the_next_function(G_GNUC_UNUSED void **state)
{
	g_autoptr(OpImage) image = open_or_skip(LIBC);
	g_autoptr(OpUnwinder) unwinder = op_unwinder_new(image, NULL);
	g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(OpRuleRow));
	g_autoptr(GArray) gap = g_array_new(FALSE, FALSE, sizeof(OpRuleRow));
	guint checked = 0;

	check_cover(unwinder, 0, op_image_size(image), OP_RULES_QUICK, all);
	for (guint i = 0; i + 1 < all->len; i++) {
		const OpRuleRow *row = &g_array_index(all, OpRuleRow, i);
		guint8 code[4] = { 0 };

		op_image_read(image, row->offset, code, sizeof(code));
		if (row->rule.kind != OPW_RULE_PENDING || row[1].offset - row->offset != 4 ||
		    memcmp(code, "\x0f\x1f\x40\x00", 4) != 0)
			continue;
		check_cover(unwinder, row->offset, row[1].offset, OP_RULES_THOROUGH, gap);
		assert_memory_equal(&g_array_index(gap, OpRuleRow, 0).rule, &row[1].rule,
		                    sizeof(row->rule));
		checked++;
	}
	assert_true(checked > 20);
}

static void damage_section(const OpImage *image, const char *name, char *bytes, GRand *random)
{
	GElf_Shdr section;

	assert_non_null(op_image_section(image, name, &section));
	for (guint64 i = 0; i < section.sh_size / 200; i++)
		bytes[section.sh_offset + g_rand_int(random) % section.sh_size] =
			g_rand_int(random);
}

static void damaged_tables_still_give_ordered_rows(G_GNUC_UNUSED void **state)
{
	g_autoptr(OpImage) whole = open_or_skip(LIBC);
	g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(OpRuleRow));
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	gsize size = op_image_size(whole);
	g_autofree char *bytes = g_malloc(size);

	op_image_read(whole, 0, bytes, size);
	for (guint round = 0; round < 20; round++) {
		damage_section(whole, round % 4 ? ".eh_frame" : ".eh_frame_hdr", bytes, random);

		g_autoptr(OpImage) image = op_image_from_bytes(bytes, size, "damaged", NULL);
		g_autoptr(OpUnwinder) unwinder = op_unwinder_new(image, NULL);
		guint64 page = g_rand_int(random) % size;

		check_cover(unwinder, 0, size, OP_RULES_QUICK, rows);
		check_cover(unwinder, page, page + 4096, OP_RULES_THOROUGH, rows);
	}
}

#define AGAINST_LIBDW(path)                                                                        \
	{                                                                                          \
		"agrees with libdw on " path, agrees_with_libdw, NULL, NULL, (void *)(path)        \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		AGAINST_LIBDW(LIBC),
		AGAINST_LIBDW("/lib/x86_64-linux-gnu/libcrypto.so.3"),
		AGAINST_LIBDW("/lib/x86_64-linux-gnu/libstdc++.so.6"),
		AGAINST_LIBDW("/lib32/libc.so.6"),
		AGAINST_LIBDW("/usr/aarch64-linux-gnu/lib/libc.so.6"),
		cmocka_unit_test(a_rule_does_not_depend_on_the_range_asked_for),
		cmocka_unit_test(padding_has_the_rule_of_the_next_function),
		cmocka_unit_test(damaged_tables_still_give_ordered_rows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
