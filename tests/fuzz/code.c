/* ELF files and generated code, as any user can have a profiled process map them. */
#include "libop/base/arch.h"
#include "libop/image/bare.h"
#include "libop/symbols/demangle.h"
#include "libop/track/jitlog.h"
#include "libop/unwind/generated.h"
#include "libop/unwind/unwinder.h"
#include "tests/fuzz/fuzz.h"

#define PAGE 4096
#define MAX_EXPLORED 0x4000 /* bytes of a file: more would only slow each run */
#define PROBES 24
#define CODE_ADDRESS 0x10000

/* Offsets all over the file, then as many in its sections of code, however small those are. */
static GArray *list_probes(const OpImage *image)
{
	GArray *probes = g_array_new(FALSE, FALSE, sizeof(guint64));
	GElf_Shdr header;

	for (guint i = 0; i < PROBES; i++)
		g_array_append_vals(probes, &(guint64){ op_image_size(image) * i / PROBES & ~3 },
		                    1);
	for (Elf_Scn *section = NULL;
	     probes->len < 2 * PROBES && (section = elf_nextscn(op_image_elf(image), section));) {
		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR))
			continue;
		for (guint i = 0; i < 6; i++)
			g_array_append_vals(
				probes,
				&(guint64){ header.sh_offset + (header.sh_size * i / 6 & ~1) }, 1);
	}
	return probes;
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

static void unwind(OpImage *image)
{
	guint64 address, start, end;

	if (!image || !op_image_identity(image) || !op_image_arch(image))
		return;
	g_autoptr(OpUnwinder) unwinder = op_unwinder_new(image, fuzz_root());
	g_autoptr(GArray) probes = list_probes(image);

	for (guint64 page = 0; page < MIN(op_image_size(image), MAX_EXPLORED); page += PAGE) {
		check_rows(unwinder, page, page + PAGE, OP_RULES_QUICK);
		check_rows(unwinder, page, page + PAGE, OP_RULES_THOROUGH);
	}
	for (guint i = 0; i < probes->len && op_image_size(image) <= 4 * MAX_EXPLORED; i++) {
		guint64 offset = g_array_index(probes, guint64, i);

		op_unwinder_judge_call(unwinder, offset, (gint32)(i * 37) - 512);
		if (!op_image_offset_to_address(image, offset, &address))
			continue;
		op_unwinder_function(unwinder, address, &start, &end);
		g_free(op_unwinder_function_name(unwinder, address));
	}
}

void fuzz_unwind(OpBytes input)
{
	g_autofree char *path = fuzz_write("program", input);
	g_autoptr(OpImage) image = op_image_open(path, NULL);

	unwind(image);
}

/* The input names one of the seeds' binaries and a section of it, then gives that new contents. */
void fuzz_table(OpBytes input)
{
	g_autofree char *name = fuzz_take_text(&input);
	g_autofree char *section = fuzz_take_text(&input);
	g_autofree char *path = g_build_filename(fuzz_root(), name, NULL);
	g_autoptr(OpImage) original = strchr(name, '/') ? NULL : op_image_open(path, NULL);
	g_autofree char *data = NULL;
	GElf_Shdr header;
	gsize size;

	if (!original || !op_image_section(original, section, &header) ||
	    header.sh_type == SHT_NOBITS || !g_file_get_contents(path, &data, &size, NULL))
		return;
	memcpy(data + header.sh_offset, input.at, MIN(op_bytes_left(&input), header.sh_size));
	g_autoptr(OpImage) image = op_image_from_bytes(data, size, name, NULL);

	unwind(image);
}

/* Here every mutation lands in an instruction. The input is e_machine, two flags, then the code. */
void fuzz_machine_code(OpBytes input)
{
	guint machine = op_bytes_uint(&input, 1);
	guint flags = op_bytes_uint(&input, 1);
	OpBareCode code = { machine,      flags & 1, flags >> 1 & 1,
		            CODE_ADDRESS, input.at,  op_bytes_left(&input) };
	g_autoptr(OpImage) image = op_image_from_code(&code, "code", NULL);

	unwind(image);
}

void fuzz_symbols(OpBytes input)
{
	g_autofree char *path = fuzz_write("program", input);
	g_autoptr(OpSymbolizer) symbolizer = op_symbolizer_new(
		&(OpSymbolOptions){ .root = fuzz_scratch(), .demangle = OP_DEMANGLE_SMART });
	OpSymbols *symbols = op_symbolizer_get(symbolizer, &(OpImageInfo){ .path = "/program" });
	const OpImage *image = op_symbols_image(symbols);

	if (!image)
		return;
	g_autoptr(GArray) probes = list_probes(image);
	g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(OpSourceFrame));

	for (guint i = 0; i < probes->len; i++) {
		guint64 offset = g_array_index(probes, guint64, i);

		g_assert(op_symbols_lookup(symbols, offset)->name != NULL);
		op_symbols_source(symbols, op_symbols_address(symbols, offset), frames);
	}
}

void fuzz_demangle(OpBytes input)
{
	g_autoptr(GStringChunk) strings = g_string_chunk_new(256);
	g_autofree char *name = fuzz_take_text(&input);

	g_assert(op_demangle(strings, name, OP_DEMANGLE_SMART) != NULL);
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
