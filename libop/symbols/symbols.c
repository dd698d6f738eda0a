#include "libop/symbols/symbols.h"
#include "libop/base/machine.h"

#include "libop/symbols/alias.h"
#include "libop/symbols/demangle.h"
#include "libop/symbols/functions.h"
#include "libop/symbols/lines.h"
#include "libop/symbols/locate.h"

#define ANON_ADDRESS_MASK (((guint64)1 << OP_ANON_VERSION_SHIFT) - 1)
#define CODE_PER_SHORTCUT 512
#define MAX_SHORTCUTS 32768

struct OpSymbolizer {
	OpLocator *locator;
	OpDemangle demangle;
	GHashTable *images; /* OpSymbols, by their info */
	GStringChunk *strings;
};

struct OpSymbols {
	OpImageInfo info; /* first, as the key */
	OpSymbolizer *symbolizer;
	GArray *recorded; /* OpRange, by offset */
	gboolean is_recorded_sorted;
	GHashTable *known; /* Known */
	OpSymbol whole;    /* stands for all the code that nothing describes */
	char *absence;     /* why there is no file */
	gboolean needed_file;

	/* Each is looked for once, when it is first needed. */
	OpImage *code, *names_file, *lines_file;
	gboolean tried_code, tried_lines_file;
	OpFunctions *functions;
	OpLines *lines;
	const OpSymbol **shortcuts; /* by address: the solid function last found near it */
	guint shortcut_count;
	guint64 base; /* the address of offset 0 in a kernel's file */
};

/* A symbol that was handed out. */
typedef struct {
	guint64 start; /* first, as the key */
	guint64 end;
	gboolean is_recorded;
	OpSymbol symbol;
} Known;

static gboolean known_equal(gconstpointer first, gconstpointer second)
{
	const Known *a = first, *b = second;

	return a->start == b->start && a->end == b->end && a->is_recorded == b->is_recorded;
}

static guint info_hash(gconstpointer key)
{
	const OpImageInfo *info = key;
	guint32 identity;

	memcpy(&identity, info->identity.bytes, sizeof(identity));
	return g_str_hash(info->path) ^ identity;
}

static gboolean info_equal(gconstpointer first, gconstpointer second)
{
	const OpImageInfo *a = first, *b = second;

	return a->kind == b->kind && op_identity_equal(&a->identity, &b->identity) &&
	       g_str_equal(a->path, b->path);
}

static void free_symbols(gpointer data)
{
	OpSymbols *symbols = data;

	op_lines_free(symbols->lines);
	op_functions_free(symbols->functions);
	if (symbols->lines_file != symbols->code && symbols->lines_file != symbols->names_file)
		op_image_free(symbols->lines_file);
	op_image_free(symbols->names_file);
	op_image_free(symbols->code);
	g_array_unref(symbols->recorded);
	g_hash_table_unref(symbols->known);
	g_free(symbols->shortcuts);
	g_free(symbols->absence);
	g_free(symbols);
}

OpSymbolizer *op_symbolizer_new(const OpSymbolOptions *options)
{
	OpSymbolizer *symbolizer = g_new(OpSymbolizer, 1);

	/* Each image stays open, and a session can have thousands. */
	op_raise_file_limit();
	symbolizer->locator = op_locator_new(options);
	symbolizer->demangle = options->demangle;
	symbolizer->images = g_hash_table_new_full(info_hash, info_equal, free_symbols, NULL);
	symbolizer->strings = g_string_chunk_new(64 << 10);
	return symbolizer;
}

void op_symbolizer_free(OpSymbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	g_hash_table_unref(symbolizer->images);
	g_string_chunk_free(symbolizer->strings);
	op_locator_free(symbolizer->locator);
	g_free(symbolizer);
}

OpSymbols *op_symbolizer_get(OpSymbolizer *symbolizer, const OpImageInfo *image)
{
	OpSymbols *symbols = g_hash_table_lookup(symbolizer->images, image);

	if (symbols)
		return symbols;
	symbols = g_new0(OpSymbols, 1);
	symbols->info = *image;
	symbols->info.path = g_string_chunk_insert(symbolizer->strings, image->path);
	symbols->symbolizer = symbolizer;
	symbols->recorded = op_ranges_new();
	symbols->known = g_hash_table_new_full(g_int64_hash, known_equal, g_free, NULL);
	symbols->whole.name = *image->path ? symbols->info.path : "[unknown]";
	symbols->whole.linkage_name = symbols->whole.name;
	g_hash_table_add(symbolizer->images, symbols);
	return symbols;
}

void op_symbols_add_name(OpSymbols *symbols, const OpName *name)
{
	OpRange range = { name->offset, name->offset + MIN(MAX(name->size, 1), ~name->offset),
		          .name = g_string_chunk_insert_const(symbols->symbolizer->strings,
		                                              name->name) };

	g_array_append_val(symbols->recorded, range);
	symbols->is_recorded_sorted = FALSE;
}

static gboolean is_vdso(const OpSymbols *symbols)
{
	return g_str_equal(symbols->info.path, "[vdso]");
}

OpFunctions *op_symbols_functions(OpSymbols *symbols)
{
	OpSymbolizer *symbolizer = symbols->symbolizer;

	if (!op_symbols_image(symbols) || symbols->functions)
		return symbols->functions;
	/* A program that has a debug link may have kept only some of its symbols. */
	if (!op_image_has_contents(symbols->code, ".symtab") ||
	    op_image_section(symbols->code, ".gnu_debuglink", NULL))
		symbols->names_file = op_locate_debug(symbolizer->locator, &symbols->info,
		                                      symbols->code, ".symtab");
	symbols->functions =
		op_functions_new(symbols->code, symbols->names_file,
	                         op_locator_root(symbolizer->locator), symbolizer->strings);
	symbols->shortcut_count =
		MIN(op_image_size(symbols->code) / CODE_PER_SHORTCUT + 1, MAX_SHORTCUTS);
	symbols->shortcuts = g_new0(const OpSymbol *, symbols->shortcut_count);
	if (is_vdso(symbols))
		op_functions_follow_vdso(symbols->functions);
	return symbols->functions;
}

/* Kernel offsets count from _stext, or in a stripped file from the start of .text. */
static guint64 find_stext(OpSymbols *symbols)
{
	const GArray *table = op_functions_table(op_symbols_functions(symbols))->symbols;
	GElf_Shdr text = { 0 };

	for (guint i = 0; i < table->len; i++) {
		if (g_str_equal(op_ranges_at(table, i)->name, "_stext"))
			return op_ranges_at(table, i)->start;
	}
	op_image_section(symbols->code, ".text", &text);
	return text.sh_addr;
}

OpImage *op_symbols_image(OpSymbols *symbols)
{
	OpImageKind kind = symbols->info.kind;

	if (symbols->tried_code ||
	    (kind != OP_IMAGE_FILE && kind != OP_IMAGE_KERNEL && kind != OP_IMAGE_MODULE))
		return symbols->code;
	symbols->tried_code = TRUE;
	symbols->code =
		op_locate_code(symbols->symbolizer->locator, &symbols->info, &symbols->absence);
	if (symbols->code && kind == OP_IMAGE_KERNEL)
		symbols->base = find_stext(symbols);
	return symbols->code;
}

OpImage *op_symbols_debug_image(OpSymbols *symbols)
{
	static const char section[] = ".debug_info";

	if (!symbols->tried_lines_file && op_symbols_functions(symbols)) {
		if (op_image_has_contents(symbols->code, section))
			symbols->lines_file = symbols->code;
		else if (symbols->names_file && op_image_has_contents(symbols->names_file, section))
			symbols->lines_file = symbols->names_file;
		else
			symbols->lines_file =
				op_locate_debug(symbols->symbolizer->locator, &symbols->info,
			                        symbols->code, section);
	}
	symbols->tried_lines_file = TRUE;
	return symbols->lines_file ? symbols->lines_file : symbols->names_file;
}

OpImage *op_symbols_open_shared_debug(OpSymbols *symbols)
{
	OpImage *debug = op_symbols_debug_image(symbols);

	return debug ? op_locate_shared_debug(symbols->symbolizer->locator, &symbols->info, debug)
	             : NULL;
}

/* Returns FALSE if the file does not load that offset. */
static gboolean to_address(OpSymbols *symbols, guint64 offset, guint64 *address)
{
	OpImage *code = op_symbols_image(symbols);

	*address = symbols->info.kind == OP_IMAGE_ANON ? offset & ANON_ADDRESS_MASK
	                                               : symbols->base + offset;
	return !code || symbols->info.kind != OP_IMAGE_FILE ||
	       op_image_offset_to_address(code, offset, address);
}

guint64 op_symbols_address(OpSymbols *symbols, guint64 offset)
{
	guint64 address;

	to_address(symbols, offset, &address);
	return address;
}

static const char *nameless(OpSymbols *symbols, guint64 address)
{
	g_autofree char *base = g_path_get_basename(is_vdso(symbols) ? "vdso" : symbols->info.path);
	g_autofree char *name = g_strdup_printf("[%s+0x%" G_GINT64_MODIFIER "x]", base, address);

	return g_string_chunk_insert(symbols->symbolizer->strings, name);
}

/* The bounds of `range` are offsets if it `is_recorded`, and otherwise addresses. */
static const OpSymbol *intern(OpSymbols *symbols, const OpRange *range, gboolean is_recorded)
{
	OpSymbolizer *symbolizer = symbols->symbolizer;
	Known key = { range->start, range->end, is_recorded };

	/* Generated code is named address by address, and gets compiled again elsewhere. */
	if (symbols->info.kind == OP_IMAGE_ANON)
		key.start = key.end = GPOINTER_TO_SIZE(range->name);

	Known *known = g_hash_table_lookup(symbols->known, &key);

	if (known)
		return &known->symbol;
	known = g_memdup2(&key, sizeof(key));
	g_hash_table_add(symbols->known, known);

	OpSymbol *symbol = &known->symbol;

	symbol->address = is_recorded ? op_symbols_address(symbols, range->start) : range->start;
	symbol->size = range->end - range->start;
	symbol->is_named = range->name != NULL;
	symbol->linkage_name = range->name ? range->name : nameless(symbols, symbol->address);
	symbol->name = op_demangle(symbolizer->strings, symbol->linkage_name, symbolizer->demangle);
	return symbol;
}

const OpSymbol *op_symbols_lookup_address(OpSymbols *symbols, guint64 address)
{
	if (!op_symbols_functions(symbols))
		return &symbols->whole;

	const OpSymbol **shortcut =
		&symbols->shortcuts[address / CODE_PER_SHORTCUT % symbols->shortcut_count];

	if (*shortcut && address - (*shortcut)->address < (*shortcut)->size)
		return *shortcut;

	OpRange function = op_functions_find(symbols->functions, address);
	const OpSymbol *symbol = intern(symbols, &function, FALSE);

	if (function.flags & OP_SYMBOL_SOLID)
		*shortcut = symbol;
	return symbol;
}

const OpSymbol *op_symbols_lookup(OpSymbols *symbols, guint64 offset)
{
	guint64 address;

	if (!symbols->is_recorded_sorted)
		op_ranges_sort(symbols->recorded);
	symbols->is_recorded_sorted = TRUE;

	const OpRange *recorded = op_ranges_find(symbols->recorded, offset);

	if (recorded)
		return intern(symbols, op_best_alias(symbols->recorded, recorded), TRUE);
	symbols->needed_file = TRUE;
	return to_address(symbols, offset, &address) ? op_symbols_lookup_address(symbols, address)
	                                             : &symbols->whole;
}

void op_symbols_source(OpSymbols *symbols, guint64 address, GArray *frames)
{
	OpSymbolizer *symbolizer = symbols->symbolizer;

	g_array_set_size(frames, 0);
	if (!symbols->lines && op_symbols_debug_image(symbols) && symbols->lines_file) {
		g_autoptr(OpImage) shared = op_symbols_open_shared_debug(symbols);

		symbols->lines = op_lines_new(symbols->lines_file, shared, symbolizer->strings,
		                              symbolizer->demangle);
	}
	if (!symbols->lines)
		return;

	const OpSymbol *symbol = op_symbols_lookup_address(symbols, address);

	/* No unit describes a stub, and to learn that, all of them would be read. */
	if (!g_str_has_suffix(symbol->linkage_name, "@plt"))
		op_lines_find(symbols->lines, address, frames);
	if (!frames->len)
		return;

	OpSourceFrame *holder = &g_array_index(frames, OpSourceFrame, frames->len - 1);

	if (symbol->is_named || !holder->function)
		holder->function = symbol->name;
}

const char *op_symbols_warning(const OpSymbols *symbols)
{
	/* A kernel's file is an extra, unless the session has no names of its own for it. */
	gboolean is_extra =
		symbols->info.kind != OP_IMAGE_FILE &&
		(symbols->recorded->len || g_str_equal(symbols->info.path, "no-vmlinux"));

	return symbols->needed_file && !is_extra ? symbols->absence : NULL;
}
