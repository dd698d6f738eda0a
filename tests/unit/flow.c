/*
 * Rules from ARM and MIPS code with no symbols, checked against the listings in tests/data.
 *
 * "== TITLE: MACHINE" begins a listing. A line is "CODE | assembly | RULE / CALLER'S RULE", where
 * CODE is numbers of 2 or 4 bytes ("d:" and "b:" mark data), the caller's rule is the one for
 * returning to the next line, and "-" is any rule. "@" lines put the next line in a table.
 */
#include "libop/unwind/unwinder.h"
#include "tests/support/unit.h"

/* Addresses are file offsets. */
#define NAMES 512
#define TABLE 1024
#define TEXT 4096
#define PAGE 4096

typedef struct {
	guint address;
	gboolean is_caller;
	char *rule;
} Expected;

typedef struct {
	gboolean is_arm;
	gboolean big_endian;
	guint word_size;
	guint flags;
	guint entry;
	GByteArray *text;
	GByteArray *table; /* .ARM.exidx or .pdr */
	GArray *expected;
} Program;

static void put(GByteArray *bytes, gboolean big_endian, guint size, guint64 value)
{
	for (guint i = 0; i < size; i++)
		g_byte_array_append(bytes,
		                    &(guint8){ value >> 8 * (big_endian ? size - 1 - i : i) }, 1);
}

static void clear_expected(void *expected)
{
	g_free(((Expected *)expected)->rule);
}

static Program program_new(const char *machine, gboolean big_endian)
{
	Program program = { g_str_has_prefix(machine, "arm"),
		            big_endian,
		            strstr(machine, "64") ? 8 : 4,
		            .text = g_byte_array_new(),
		            .table = g_byte_array_new(),
		            .expected = g_array_new(FALSE, FALSE, sizeof(Expected)) };

	g_array_set_clear_func(program.expected, clear_expected);
	if (program.is_arm && big_endian)
		program.flags = EF_ARM_BE8;
	else if (strstr(machine, "r6"))
		program.flags = 0x90000000;
	else if (strstr(machine, "compressed"))
		program.flags = 0x02000000;
	return program;
}

static void program_clear(Program *program)
{
	g_byte_array_unref(program->text);
	g_byte_array_unref(program->table);
	g_array_unref(program->expected);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Program, program_clear)

/* Each digit of `sizes` is a field's size; "w" is a word. */
static void put_fields(GByteArray *file, const Program *program, const char *sizes,
                       const guint64 *values)
{
	for (; *sizes; sizes++)
		put(file, program->big_endian,
		    *sizes == 'w' ? program->word_size : (guint)(*sizes - '0'), *values++);
}

static void put_segment(GByteArray *file, const Program *program, guint type, guint start,
                        guint size)
{
	if (program->word_size == 8)
		put_fields(file, program, "44wwwwww",
		           (guint64[]){ type, PF_R | PF_X, start, start, 0, size, size, 1 });
	else
		put_fields(file, program, "4wwwww4w",
		           (guint64[]){ type, start, start, 0, size, size, PF_R | PF_X, 1 });
}

static void put_section(GByteArray *file, const Program *program, guint name, guint type,
                        guint flags, guint start, guint size)
{
	put_fields(file, program, "44wwww44ww",
	           (guint64[]){ name, type, flags, start, start, size, 0, 0, 1, 0 });
}

static void put_at(GByteArray *file, guint offset, const void *data, guint size)
{
	while (file->len < offset)
		put(file, FALSE, 1, 0);
	g_byte_array_append(file, data, size);
}

static OpImage *link_program(const Program *program)
{
	static const char names[] = "\0.text\0.pdr";
	g_autoptr(GByteArray) file = g_byte_array_new();
	guint word = program->word_size, header = word == 8 ? 64 : 52,
	      segment = word == 8 ? 56 : 32;
	const guint8 ident[EI_NIDENT] = {
		0x7f, 'E', 'L', 'F', word / 4, 1 + program->big_endian, 1
	};

	put_at(file, 0, ident, sizeof(ident));
	put_fields(file, program, "224www4222222",
	           (guint64[]){ ET_EXEC, program->is_arm ? EM_ARM : EM_MIPS, 1, program->entry,
	                        header, header + 2 * segment, program->flags, header, segment, 2,
	                        16 + 6 * word, 4, 1 });
	put_segment(file, program, PT_LOAD, 0, TEXT + program->text->len);
	put_segment(file, program, program->is_arm ? PT_ARM_EXIDX : PT_NULL, TABLE,
	            program->table->len);
	put_section(file, program, 0, SHT_NULL, 0, 0, 0);
	put_section(file, program, 0, SHT_STRTAB, 0, NAMES, sizeof(names));
	put_section(file, program, 1, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, TEXT,
	            program->text->len);
	put_section(file, program, program->is_arm ? 0 : 7, SHT_PROGBITS, 0, TABLE,
	            program->table->len);
	put_at(file, NAMES, names, sizeof(names));
	put_at(file, TABLE, program->table->data, program->table->len);
	put_at(file, TEXT, program->text->data, program->text->len);
	return op_image_from_bytes(file->data, file->len, "listing", NULL);
}

static void add_table_entry(Program *program, const char *line)
{
	g_auto(GStrv) words = g_strsplit(line, " ", -1);
	guint here = TEXT + program->text->len;
	guint64 numbers[4] = { 0 };

	for (guint i = 0; i < G_N_ELEMENTS(numbers) && words[i + 1]; i++)
		numbers[i] = g_ascii_strtoll(words[i + 1], NULL, 0);
	if (g_str_has_prefix(line, "@entry"))
		program->entry = here + (words[1] != NULL);
	else if (program->is_arm)
		put_fields(program->table, program, "44",
		           (guint64[]){ here - TABLE - program->table->len, numbers[0] });
	else
		put_fields(program->table, program, "44444444",
		           (guint64[]){ here + g_str_has_suffix(words[0], "odd"), numbers[0],
		                        numbers[1], 0, 0, numbers[2], numbers[3], 31 });
}

static void add_line(Program *program, const char *line)
{
	g_auto(GStrv) columns = g_strsplit(line, "|", 3);
	g_auto(GStrv) units = g_strsplit(g_strstrip(columns[0]), " ", -1);
	g_auto(GStrv) rules = g_strsplit(columns[2], "/", 2);
	guint start = TEXT + program->text->len;

	for (char **unit = units; *unit; unit++) {
		gboolean is_data = (*unit)[1] == ':';
		const char *digits = *unit + 2 * is_data;

		put(program->text, program->big_endian && (is_data || !program->is_arm),
		    strlen(digits) / 2, g_ascii_strtoull(digits, NULL, 16));
	}
	for (guint i = 0; rules[i]; i++) {
		Expected expected = { i ? TEXT + program->text->len - 1 : start, i,
			              g_strdup(g_strstrip(rules[i])) };

		g_array_append_val(program->expected, expected);
	}
}

/* Whole functions, so that the listing after them lies across a page's end. */
static void add_filler(Program *program, guint size)
{
	const char *thumb = "b510 4788 bf00 bd10 || -";
	const char *mips = "27bdffe0 afbf001c 03e00008 27bd0020 || -";

	while (program->text->len + 16 <= size)
		add_line(program, program->is_arm ? thumb : mips);
	while (program->text->len < size)
		add_line(program, "00000000 || -");
}

static char *describe(const struct opw_abi *abi, const struct opw_rule *rule)
{
	GString *text = g_string_new(NULL);

	if (rule->kind == OPW_RULE_SIGNAL)
		g_string_printf(text, "signal+%d", rule->base_offset);
	else if (rule->kind != OPW_RULE_FRAME)
		g_string_assign(text, rule->kind == OPW_RULE_ENTRY     ? "entry"
		                      : rule->kind == OPW_RULE_UNKNOWN ? "?"
		                                                       : "unsupported");
	if (text->len)
		return g_string_free(text, FALSE);
	g_string_printf(text, rule->base_reg == abi->sp ? "sp" : "r%d", rule->base_reg);
	g_string_append_printf(text, "+%d ", rule->base_offset);
	if (rule->flags & OPW_SAVES_RETURN)
		g_string_append_printf(text, "ra@%d", rule->slots[OPW_SLOT_RETURN]);
	else if (rule->flags & OPW_ENTRY_IF_ZERO)
		g_string_append_printf(text, "entry if r%d=0", rule->other_reg);
	else if (rule->other_reg == abi->link)
		g_string_append(text, abi->link == 14 ? "ra=lr" : "ra=ra");
	else
		g_string_append_printf(text, "ra=r%d", rule->other_reg);
	for (guint slot = 0; slot < OPW_SLOT_RETURN; slot++) {
		if (rule->flags & 1 << slot)
			g_string_append_printf(text, " r%d@%d", abi->frame_regs[slot],
			                       rule->slots[slot]);
		else if (rule->clobbers >> abi->frame_regs[slot] & 1)
			g_string_append_printf(text, " r%d lost", abi->frame_regs[slot]);
	}
	return g_string_free(text, FALSE);
}

static struct opw_rule rule_at(OpUnwinder *unwinder, guint64 address)
{
	g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(OpRuleRow));

	op_unwinder_rows(unwinder, address, address + 1, OP_RULES_THOROUGH, rows);
	return g_array_index(rows, OpRuleRow, 0).rule;
}

static gboolean follows_call(OpUnwinder *unwinder, guint64 offset)
{
	return op_unwinder_judge_call(unwinder, offset, OP_CALLEE_UNKNOWN).fit != OP_CALL_NONE;
}

static guint count_mistakes(const Program *program, const char *title, guint start)
{
	g_autoptr(OpImage) image = link_program(program);
	g_autoptr(OpUnwinder) unwinder = op_unwinder_new(image, NULL);
	guint mistakes = 0;

	/* Downward, so that no page is helped by the one before it. */
	for (guint i = program->expected->len; i-- > 0;) {
		const Expected *expected = &g_array_index(program->expected, Expected, i);
		struct opw_rule rule;
		g_autofree char *found = NULL;

		if (g_str_equal(expected->rule, "-"))
			continue;
		rule = rule_at(unwinder, expected->address);
		found = describe(&op_image_arch(image)->abi, &rule);
		if (g_str_equal(found, expected->rule) &&
		    (!expected->is_caller || follows_call(unwinder, expected->address + 1)))
			continue;
		print_error("%s (from %#x), +%#x: %s, not %s\n", title, start,
		            expected->address - start, found, expected->rule);
		mistakes++;
	}
	return mistakes;
}

static Program assemble(char **lines, gboolean big_endian, guint filler)
{
	Program program = program_new(strrchr(lines[0], ':') + 2, big_endian);

	add_filler(&program, filler);
	for (char **line = lines + 1; *line && **line; line++)
		(**line == '@' ? add_table_entry : add_line)(&program, *line);
	return program;
}

static char **read_listings(const char *name)
{
	g_autofree char *path =
		g_build_filename(g_getenv("OPWALK_SOURCE"), "tests/data", name, NULL);
	g_autofree char *text = NULL;

	assert_true(g_file_get_contents(path, &text, NULL, NULL));
	return g_strsplit(strstr(text, "== ") + 3, "\n== ", -1);
}

static void test_listings(void **name)
{
	static const guint fillers[] = { 0, PAGE - 4, PAGE - 12, PAGE - 24, 3 * PAGE - 40 };
	g_auto(GStrv) listings = read_listings(*name);
	guint mistakes = 0;

	assert_true(g_strv_length(listings) > 10);
	for (char **listing = listings; *listing; listing++) {
		g_auto(GStrv) lines = g_strsplit(*listing, "\n", -1);
		guint found = 0;

		for (guint i = 0; i < 2 * G_N_ELEMENTS(fillers) && !found; i++) {
			g_auto(Program) program = assemble(lines, i % 2, fillers[i / 2]);

			found = count_mistakes(&program, lines[0], TEXT + fillers[i / 2]);
		}
		mistakes += found;
	}
	assert_int_equal(mistakes, 0);
}

static void test_functions_and_return_sites(G_GNUC_UNUSED void **state)
{
	g_auto(Program) program = program_new("arm", FALSE);
	g_autoptr(OpImage) image = NULL;
	g_autoptr(OpUnwinder) unwinder = NULL;
	guint64 start, end;

	add_line(&program, "2100 e7ff | movs r1, #0; b 1f | -");
	add_line(&program, "b510 4788 bd10 | 1: push {r4, lr}; blx r1; pop {r4, pc} | -");
	add_line(&program, "b700 b700 | no instructions | -");
	image = link_program(&program);
	unwinder = op_unwinder_new(image, NULL);
	assert_true(op_unwinder_function(unwinder, TEXT + 2, &start, &end));
	assert_true(start == TEXT && end == TEXT + 4);
	assert_true(op_unwinder_function(unwinder, TEXT + 6, &start, &end));
	assert_true(start == TEXT + 4 && end == TEXT + 10);
	assert_false(op_unwinder_function(unwinder, TEXT + 12, &start, &end));
	for (guint offset = 2; offset <= 12; offset++)
		assert_int_equal(follows_call(unwinder, TEXT + offset), offset == 8);
}

static void test_a_call_must_lead_to_its_callee(G_GNUC_UNUSED void **state)
{
	enum {
		WRAPPER = 16,
		LEAF = 20,
		OTHER = 512,
		FAR = 1 << 20
	};
	static const struct {
		gint site, callee;
		OpCallFit fit;
	} cases[] = {
		{ 6, WRAPPER + 2, OP_CALL_LEADS }, { 6, LEAF + 2, OP_CALL_LEADS },
		{ 6, OTHER + 2, OP_CALL_STRAYS },  { 6, FAR, OP_CALL_STRAYS },
		{ 10, OTHER, OP_CALL_MAY_LEAD },   { 10, FAR, OP_CALL_MAY_LEAD },
		{ 12, OTHER, OP_CALL_MAY_LEAD },   { 14, LEAF, OP_CALL_NONE },
	};
	g_auto(Program) program = program_new("arm", FALSE);
	g_autoptr(OpImage) image = NULL;
	g_autoptr(OpUnwinder) unwinder = NULL;

	add_line(&program, "b510 f000 f805 f000 f807 | push {r4, lr}; bl wrapper; bl stub | -");
	add_line(&program, "4788 bd10 bf00 | blx r1; pop {r4, pc}; nop | -");
	add_line(&program, "2100 e7ff | wrapper: movs r1, #0; b leaf | -");
	add_line(&program, "2000 4770 | leaf: movs r0, #0; bx lr | -");
	add_line(&program, "4760 bf00 | stub: bx ip | -");
	add_filler(&program, OTHER);
	add_line(&program, "b510 4788 bd10 | other: push {r4, lr}; blx r1; pop {r4, pc} | -");
	image = link_program(&program);
	unwinder = op_unwinder_new(image, NULL);
	for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
		gint32 distance = cases[i].callee - cases[i].site;
		OpCallVerdict verdict =
			op_unwinder_judge_call(unwinder, TEXT + cases[i].site, distance);

		assert_int_equal(verdict.fit, cases[i].fit);
		assert_true(verdict.nearest <= distance && distance <= verdict.furthest);
	}
}

/* Listings with random damage: every rule must still lead outward. */
static void test_damaged_code(void **name)
{
	g_auto(GStrv) listings = read_listings(*name);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(OpRuleRow));

	for (guint round = 0; round < 1000; round++) {
		g_auto(GStrv) lines =
			g_strsplit(listings[round % g_strv_length(listings)], "\n", -1);
		g_auto(Program) program = assemble(lines, g_rand_boolean(random), 0);
		g_autoptr(OpImage) image = NULL;
		g_autoptr(OpUnwinder) unwinder = NULL;

		for (guint i = 0; i <= round % 16; i++) {
			GByteArray *part =
				program.table->len && i % 4 == 3 ? program.table : program.text;

			part->data[g_rand_int(random) % part->len] = g_rand_int(random);
		}
		image = link_program(&program);
		unwinder = op_unwinder_new(image, NULL);
		g_array_set_size(rows, 0);
		op_unwinder_rows(unwinder, TEXT, TEXT + program.text->len, OP_RULES_THOROUGH, rows);
		for (guint i = 0; i < rows->len; i++) {
			const struct opw_rule *rule = &g_array_index(rows, OpRuleRow, i).rule;

			assert_int_not_equal(rule->kind, OPW_RULE_PENDING);
			if (rule->kind == OPW_RULE_FRAME &&
			    rule->base_reg == op_image_arch(image)->abi.sp)
				assert_true(rule->base_offset >= 0);
		}
	}
}

int main(void)
{
	static char arm[] = "flow-arm.txt", mips[] = "flow-mips.txt";
	const struct CMUnitTest tests[] = {
		{ "test_arm_listings", test_listings, .initial_state = arm },
		{ "test_mips_listings", test_listings, .initial_state = mips },
		{ "test_damaged_arm_code", test_damaged_code, .initial_state = arm },
		{ "test_damaged_mips_code", test_damaged_code, .initial_state = mips },
		cmocka_unit_test(test_functions_and_return_sites),
		cmocka_unit_test(test_a_call_must_lead_to_its_callee),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
