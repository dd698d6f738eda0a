/* Generated code: top frames in the shapes that V8 and HotSpot emit, and names from perf maps. */
#include "libop/unwind/generated.h"
#include "kernel/arch/x86/arch.h"
#include "libop/track/jitlog.h"
#include "tests/support/unit.h"

/* An instruction, and where the return address is before it runs. */
typedef struct {
	const char *hex;
	const char *place;
} Line;

static char *describe(struct opw_rule rule)
{
	if (rule.kind != OPW_RULE_FRAME)
		return g_strdup("unknown");
	if (!(rule.flags & OPW_SAVES_RETURN))
		return g_strdup_printf("r%d", rule.other_reg);
	return g_strdup_printf("%s+%d", rule.base_reg == 7 ? "rsp" : "rbp",
	                       rule.base_offset + rule.slots[OPW_SLOT_RETURN]);
}

static void check(const Line *lines, gboolean begins_function)
{
	g_autoptr(GByteArray) code = g_byte_array_new();
	gsize offset = 0;

#ifndef HAVE_ZYDIS
	print_message("this build has no x86 decoder\n");
	skip();
#endif
	for (const Line *line = lines; line->hex; line++) {
		for (const char *hex = line->hex; *hex; hex += 2) {
			guint8 byte =
				g_ascii_xdigit_value(hex[0]) << 4 | g_ascii_xdigit_value(hex[1]);

			g_byte_array_append(code, &byte, 1);
		}
	}
	for (const Line *line = lines; line->hex; offset += strlen(line->hex) / 2, line++) {
		g_autofree char *place = describe(op_generated_top_rule(
			&opw_arch_x86_64, op_bytes(code->data, code->len, FALSE), offset,
			begins_function));

		assert_string_equal(place, line->place);
	}
}

static void v8_optimized(G_GNUC_UNUSED void **state)
{
	static const Line lines[] = {
		{ "8b59f4", "rsp+0" },       /* mov -0xc(%rcx),%ebx */
		{ "0f8500000100", "rsp+0" }, /* jne elsewhere */
		{ "55", "rsp+0" },           /* push %rbp */
		{ "4889e5", "rsp+8" },       /* mov %rsp,%rbp */
		{ "56", "rbp+8" },           /* push %rsi */
		{ "ffc8", "rbp+8" },         /* 1: dec %eax */
		{ "75fc", "rbp+8" },         /* jnz 1b */
		{ "488be5", "rbp+8" },       /* mov %rbp,%rsp */
		{ "5d", "rsp+8" },           /* pop %rbp */
		{ "415a", "rsp+0" },         /* pop %r10 */
		{ "488d24cc", "r10" },       /* lea (%rsp,%rcx,8),%rsp */
		{ "4152", "r10" },           /* push %r10 */
		{ "c3", "rsp+0" },           { NULL },
	};

	check(lines, TRUE);
	check(lines, FALSE);
}

static void v8_baseline(G_GNUC_UNUSED void **state)
{
	static const Line lines[] = {
		{ "bb10000000", "rsp+0" },   /* mov $16,%ebx */
		{ "e800000100", "rsp+0" },   /* call the builtin that builds the frame */
		{ "50", "rbp+8" },           /* push %rax */
		{ "488b45d0", "rbp+8" },     /* mov -0x30(%rbp),%rax */
		{ "e900000100", "unknown" }, /* jmp elsewhere */
		{ NULL },
	};

	check(lines, TRUE);
}

static void hotspot_compiled(G_GNUC_UNUSED void **state)
{
	static const Line lines[] = {
		{ "4883ec18", "rsp+0" },    /* sub $24,%rsp */
		{ "48896c2410", "rsp+24" }, /* mov %rbp,16(%rsp) */
		{ "4889e5", "rsp+24" },     /* mov %rsp,%rbp */
		{ "4883c510", "rbp+24" },   /* add $16,%rbp */
		{ "01d0", "rsp+24" },       /* add %edx,%eax */
		{ "4883c410", "rsp+24" },   /* add $16,%rsp */
		{ "5d", "rsp+8" },          /* pop %rbp */
		{ "c3", "rsp+0" },          { NULL },
	};

	check(lines, FALSE);
}

static void stubs_and_dead_ends(G_GNUC_UNUSED void **state)
{
	static const Line lines[] = {
		{ "488b5808", "rsp+0" }, /* mov 8(%rax),%rbx */
		{ "ff6340", "rsp+0" },   /* jmp *0x40(%rbx), from a vtable stub */
		{ "41ff24da", "rbp+8" }, /* jmp *(%r10,%rbx,8), in the interpreter */
		{ "ffe0", "unknown" },   /* jmp *%rax */
		{ "ebfe", "unknown" },   /* jmp . */
		{ "48", "unknown" },     /* cut short */
		{ NULL },
	};

	check(lines, FALSE);
}

static const char *name_at(const OpJitLog *log, guint64 address)
{
	const OpJitFunction *function = op_jit_log_find(log, address, 1, 1);

	return function ? function->name : "none";
}

/* The file is read when it has `cut` bytes, and again when it has all. */
static void check_map(const char *text, gsize cut)
{
	g_autoptr(OpJitLog) log = op_jit_log_new();
	gsize done = op_jit_log_read_map(log, op_bytes(text, cut, FALSE), 0, 1);

	done += op_jit_log_read_map(log, op_bytes(text + done, strlen(text + done), FALSE), 0, 1);
	assert_string_equal(name_at(log, 0x1000), "JS:*f a.js:1");
	assert_string_equal(name_at(log, 0x1100), "g");
	assert_string_equal(name_at(log, 0x1200), "none");
	assert_string_equal(text + done, "1200 100 unfini");
}

static void map_lines_end_in_lf_cr_or_both(G_GNUC_UNUSED void **state)
{
	static const char *const maps[] = {
		"1000 100 JS:*f a.js:1\n1100 100 g\n1200 100 unfini",
		"1000 100 JS:*f a.js:1\r\n1100 100 g\r\n1200 100 unfini",
		"1000 100 JS:*f a.js:1\r1100 100 g\r1200 100 unfini",
		"\ufeff1000 100 JS:*f a.js:1\r\n1100 100 g\r\n1200 100 unfini",
		"\r1000 100 JS:*f a.js:1 \r\r1100 100 g\n1200 100 unfini",
	};

	for (gsize i = 0; i < G_N_ELEMENTS(maps); i++) {
		for (gsize cut = 0; cut <= strlen(maps[i]); cut++)
			check_map(maps[i], cut);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(v8_optimized),
		cmocka_unit_test(v8_baseline),
		cmocka_unit_test(hotspot_compiled),
		cmocka_unit_test(stubs_and_dead_ends),
		cmocka_unit_test(map_lines_end_in_lf_cr_or_both),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
