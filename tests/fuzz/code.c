/* ELF files and generated code, as any user can have a profiled process map them. */
#include "libop/base/arch.h"
#include "libop/symbols/symbols.h"
#include "libop/track/jitlog.h"
#include "libop/unwind/generated.h"
#include "libop/unwind/unwinder.h"
#include "tests/fuzz/fuzz.h"

#define PAGE 4096
#define PROBES 24

static guint64 probe_offset(const OpImage *image, guint probe)
{
	return op_image_size(image) * probe / PROBES & ~3;
}

static void check_rows(OpUnwinder *unwinder, guint64 start, guint64 end, OpRuleEffort effort)
{
	g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(OpRuleRow));

	op_unwinder_rows(unwinder, start, end, effort, rows);
	g_assert(rows->len > 0 && g_array_index(rows, OpRuleRow, 0).offset == start);
	for (guint i = 0; i < rows->len; i++) {
		const OpRuleRow *row = &g_array_index(rows, OpRuleRow, i);

		g_assert(row->offset < end && (i == 0 || row->offset > row[-1].offset));
		g_assert(effort == OP_RULES_QUICK || row->rule.kind != OPW_RULE_PENDING);
	}
}

void fuzz_unwind(OpBytes input)
{
	g_autofree char *path = fuzz_write("program", input);
	g_autoptr(OpImage) image = op_image_open(path, NULL);
	guint64 address, start, end;

	if (!image || !op_image_identity(image) || !op_image_arch(image))
		return;
	g_autoptr(OpUnwinder) unwinder = op_unwinder_new(image, fuzz_root());
	for (guint64 page = 0; page < op_image_size(image); page += PAGE) {
		check_rows(unwinder, page, page + PAGE, OP_RULES_QUICK);
		check_rows(unwinder, page, page + PAGE, OP_RULES_THOROUGH);
	}
	for (guint i = 0; i < PROBES; i++) {
		op_unwinder_is_return_site(unwinder, probe_offset(image, i));
		if (!op_image_offset_to_address(image, probe_offset(image, i), &address))
			continue;
		op_unwinder_function(unwinder, address, &start, &end);
		g_free(op_unwinder_function_name(unwinder, address));
	}
}

void fuzz_symbols(OpBytes input)
{
	g_autofree char *path = fuzz_write("program", input);
	g_autoptr(OpSymbolizer) symbolizer = op_symbolizer_new(
		&(OpSymbolOptions){ .root = fuzz_scratch(), .demangle = OP_DEMANGLE_SMART });
	OpSymbols *symbols = op_symbolizer_get(symbolizer, &(OpImageInfo){ .path = "/program" });
	const OpImage *image = op_symbols_image(symbols);
	g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(OpSourceFrame));

	for (guint i = 0; image && i < PROBES; i++) {
		g_assert(op_symbols_lookup(symbols, probe_offset(image, i))->name != NULL);
		op_symbols_source(symbols, op_symbols_address(symbols, probe_offset(image, i)),
		                  frames);
	}
}

void fuzz_generated_code(OpBytes input)
{
	static const char *const machines[] = { "x86_64", "i686", "aarch64", "armv7l" };
	guint choice = op_bytes_uint(&input, 1);
	gsize offset = op_bytes_uint(&input, 1);

	if (offset < op_bytes_left(&input))
		op_generated_top_rule(
			op_arch_from_uname(machines[choice / 2 % G_N_ELEMENTS(machines)]), input,
			offset, choice % 2);
}

/* A file arrives in pieces of any size. */
void fuzz_jit_log(OpBytes input)
{
	g_autoptr(OpJitLog) log = op_jit_log_new();
	guint choice = op_bytes_uint(&input, 1);
	gsize size = op_bytes_left(&input);
	guint64 done = 0;

	for (gsize end = 0; end < size && done < size;) {
		end = MIN(end + 1 + choice, size);
		if (done < end)
			done += (choice % 2 ? op_jit_log_read_dump : op_jit_log_read_map)(
				log, op_bytes(input.at + done, end - done, FALSE), end, end + 1);
	}
	for (guint64 address = 0x1000; address < 0x1400; address += 0x40) {
		const OpJitFunction *function = op_jit_log_find(log, address, size / 2, size);

		g_assert(!function || (function->start <= address && address < function->end &&
		                       strlen(function->name) <= OP_JIT_MAX_NAME));
	}
}
