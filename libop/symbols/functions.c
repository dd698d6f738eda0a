#include "libop/symbols/functions.h"

#include "libop/base/bytes.h"
#include "libop/symbols/alias.h"
#include "libop/symbols/locate.h"
#include "libop/symbols/plt.h"
#include "libop/unwind/unwinder.h"

/* An export this short does nothing but set up a call. */
#define MAX_WRAPPER 32

struct OpFunctions {
	OpImage *code;
	OpUnwinder *unwinder;
	OpSymtab table;
	GArray *sections; /* OpRange: those with code */
	GArray *stubs;    /* OpRange; NULL until an address lies in a PLT */
};

static GArray *read_sections(const OpImage *image)
{
	GArray *sections = op_ranges_new();
	GElf_Shdr header;

	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(op_image_elf(image), scn));) {
		if (!gelf_getshdr(scn, &header) || !(header.sh_flags & SHF_EXECINSTR))
			continue;

		OpRange section = { header.sh_addr, header.sh_addr + header.sh_size,
			            .name = op_section_name(image, &header) };

		if (op_image_header(image)->e_type != ET_REL || g_str_equal(section.name, ".text"))
			g_array_append_val(sections, section);
	}
	op_ranges_sort(sections);
	return sections;
}

static void read_own_symbols(OpSymtab *table, OpImage *code)
{
	/* `strip -K` leaves a .symtab that lacks the exports, so they are always read. */
	if (!op_symtab_read(table, code, TRUE))
		op_symtab_read_exports(table, code);
	if (op_symtab_read(table, code, FALSE))
		return;

	g_autoptr(OpImage) mini = op_image_open_minidebug(code);

	if (mini)
		op_symtab_read(table, mini, FALSE);
}

static void read_symbols(OpSymtab *table, OpImage *code, OpImage *debug)
{
	if (!debug || !op_symtab_read(table, debug, FALSE))
		read_own_symbols(table, code);
	op_ranges_sort(table->symbols);
	op_ranges_sort(table->marks);
}

OpFunctions *op_functions_new(OpImage *code, OpImage *debug, const char *root,
                              GStringChunk *strings)
{
	OpFunctions *functions = g_new0(OpFunctions, 1);

	functions->code = code;
	functions->unwinder = op_unwinder_new(code, root);
	functions->sections = read_sections(code);
	functions->table = (OpSymtab){ op_ranges_new(), op_ranges_new(), strings };
	read_symbols(&functions->table, code, debug);
	return functions;
}

void op_functions_free(OpFunctions *functions)
{
	if (!functions)
		return;
	op_unwinder_free(functions->unwinder);
	g_array_unref(functions->table.symbols);
	g_array_unref(functions->table.marks);
	g_array_unref(functions->sections);
	g_clear_pointer(&functions->stubs, g_array_unref);
	g_free(functions);
}

const OpSymtab *op_functions_table(const OpFunctions *functions)
{
	return &functions->table;
}

/* The stretch of `section` around `address` in which none of `ranges` begins or ends. */
static OpRange gap_at(const GArray *ranges, const OpRange *section, guint64 address)
{
	guint rank = op_ranges_rank(ranges, address);
	OpRange gap = { section ? section->start : 0, section ? section->end : G_MAXUINT64 };

	if (rank < ranges->len)
		gap.end = MIN(gap.end, op_ranges_at(ranges, rank)->start);
	if (rank) {
		const OpRange *before = op_ranges_at(ranges, rank - 1);

		while (before->outer)
			before -= before->outer;
		gap.start = MAX(gap.start, before->end);
	}
	return gap;
}

static OpRange find_stub(OpFunctions *functions, const OpRange *section, guint64 address)
{
	if (!functions->stubs) {
		functions->stubs = op_ranges_new();
		op_plt_read(functions->code, &functions->table, functions->stubs);
	}

	const OpRange *stub = op_ranges_find(functions->stubs, address);

	return stub ? *stub : gap_at(functions->stubs, section, address);
}

/* The symbol without a size that stands at the start of `gap`, or NULL. */
static const OpRange *label_of(const GArray *symbols, const OpRange *gap)
{
	guint rank = op_ranges_rank(symbols, gap->start);
	const OpRange *label = rank ? op_ranges_at(symbols, rank - 1) : NULL;

	return label && label->start == gap->start ? op_best_alias(symbols, label) : NULL;
}

/* Whether unwind data shows that the function at `label` ended before `address`. */
static gboolean ends_before(OpFunctions *functions, const OpRange *label, guint64 address)
{
	guint64 start, end;

	return op_unwinder_listed_function(functions->unwinder, label->start, &start, &end) &&
	       end <= address;
}

/* Bounds from analysis of the code may hold functions that a table lists. */
static gboolean is_listed(OpFunctions *functions, guint64 address, guint64 start, guint64 end)
{
	guint64 listed_start, listed_end;

	return op_unwinder_listed_function(functions->unwinder, address, &listed_start,
	                                   &listed_end) &&
	       listed_start == start && listed_end == end;
}

static OpRange find_unsized(OpFunctions *functions, const OpRange *section, guint64 address)
{
	op_unwinder_keep_reads(functions->unwinder);

	OpRange found = gap_at(functions->table.symbols, section, address);
	const OpRange *label = label_of(functions->table.symbols, &found);
	/* Where the table has static functions too, a label says more than analysis of the code. */
	gboolean is_trusted = label && section && !(label->flags & OP_SYMBOL_DYNAMIC) &&
	                      !ends_before(functions, label, address);
	guint64 start, end;

	if ((is_trusted ? op_unwinder_listed_function
	                : op_unwinder_function)(functions->unwinder, address, &start, &end)) {
		if (start > found.start)
			label = NULL;
		found.start = MAX(found.start, start);
		found.end = MIN(found.end, end);
		if (section && is_listed(functions, address, start, end))
			found.flags = OP_SYMBOL_SOLID;
	} else if (!is_trusted) {
		/* Stripped functions may lie between the label and the address. */
		label = label && label->start == address ? label : NULL;
		found.start = found.end = address;
	}
	if (label) {
		found.name = label->name;
		found.flags |= label->flags;
	} else {
		g_autofree char *name = op_unwinder_function_name(functions->unwinder, address);

		found.name =
			name ? g_string_chunk_insert_const(functions->table.strings, name) : NULL;
	}
	return found;
}

OpRange op_functions_find(OpFunctions *functions, guint64 address)
{
	const OpRange *section = op_ranges_find(functions->sections, address);
	const OpRange *symbol = op_ranges_find(functions->table.symbols, address);

	if (section && op_section_is_plt(section->name))
		return find_stub(functions, section, address);
	if (!symbol)
		return find_unsized(functions, section, address);

	const GArray *symbols = functions->table.symbols;
	OpRange found = *op_best_alias(symbols, symbol);
	gboolean is_last = symbol == op_ranges_at(symbols, symbols->len - 1);

	if (section && section->start <= found.start && found.end <= section->end &&
	    (is_last || symbol[1].start >= found.end))
		found.flags |= OP_SYMBOL_SOLID;
	return found;
}

/* Where the unconditional jump that ends `wrapper` goes, or 0. */
static guint64 final_jump(const OpImage *image, const OpRange *wrapper)
{
	guint machine = op_image_header(image)->e_machine;
	gsize size = machine == EM_X86_64 || machine == EM_386 ? 5 : 4;
	guint8 code[5];
	guint64 offset;

	if (wrapper->end - wrapper->start < size || wrapper->end - wrapper->start > MAX_WRAPPER ||
	    !op_image_address_to_offset(image, wrapper->end - size, &offset))
		return 0;

	OpBytes bytes = op_bytes(code, op_image_read(image, offset, code, size), FALSE);
	guint64 jump = op_bytes_uint(&bytes, size);

	if (size == 5 && (jump & 0xff) == 0xe9)
		return wrapper->end + op_sign_extend(jump >> 8, 32);
	if (size == 5 && (jump >> 24 & 0xff) == 0xeb)
		return wrapper->end + op_sign_extend(jump >> 32, 8);
	if (machine == EM_AARCH64 && jump >> 26 == 5)
		return wrapper->end - 4 + op_sign_extend(jump, 26) * 4;
	if (machine == EM_ARM && !(wrapper->flags & OP_SYMBOL_COMPRESSED) && jump >> 24 == 0xea)
		return wrapper->end + 4 + op_sign_extend(jump, 24) * 4;
	return 0;
}

void op_functions_follow_vdso(OpFunctions *functions)
{
	GArray *symbols = functions->table.symbols;
	g_autoptr(GArray) targets = op_ranges_new();
	guint kept = 0;

	/* Its weak aliases bear the names of the C library's functions that call it. */
	for (guint i = 0; i < symbols->len; i++) {
		if (!(op_ranges_at(symbols, i)->flags & OP_SYMBOL_WEAK))
			g_array_index(symbols, OpRange, kept++) = *op_ranges_at(symbols, i);
	}
	op_ranges_sort(g_array_set_size(symbols, kept));

	for (guint i = 0; i < symbols->len; i++) {
		const OpRange *export = op_ranges_at(symbols, i);
		guint64 address = final_jump(functions->code, export);
		OpRange target = address ? op_functions_find(functions, address) : *export;

		if (target.name || target.start != address || target.end == address)
			continue;
		target.name = export->name;
		g_array_append_val(targets, target);
	}
	op_ranges_sort(g_array_append_vals(symbols, targets->data, targets->len));
}
