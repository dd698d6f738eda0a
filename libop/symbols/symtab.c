#include "libop/symbols/symtab.h"

#include <bfd.h>
#include <sys/stat.h>

#include "libop/symbols/ranges.h"
#include "libop/symbols/window.h"

/* libbfd has no call for a symbol's size. Its ELF symbols have always begun like this. */
typedef struct {
	asymbol generic;
	bfd_vma value;
	bfd_vma size;
} ElfSymbol;

static void *open_stream(bfd *file G_GNUC_UNUSED, void *image)
{
	OpWindow *window = g_new0(OpWindow, 1);

	window->image = image;
	return window;
}

static file_ptr read_stream(bfd *file G_GNUC_UNUSED, void *window, void *buffer, file_ptr size,
                            file_ptr offset)
{
	return op_window_read(window, offset, buffer, size);
}

static int close_stream(bfd *file G_GNUC_UNUSED, void *window)
{
	g_free(window);
	return 0;
}

static int stat_stream(bfd *file G_GNUC_UNUSED, void *window, struct stat *status)
{
	return fstat(op_image_fd(((OpWindow *)window)->image), status);
}

static void ignore_message(const char *format G_GNUC_UNUSED, va_list arguments G_GNUC_UNUSED)
{
}

bfd *op_bfd_open(OpImage *image, const char *target)
{
	bfd_init();
	bfd_set_error_handler(ignore_message);

	/* "default" searches all targets, as NULL would unless GNUTARGET is set. */
	bfd *file = bfd_openr_iovec(op_image_path(image), target ? target : "default", open_stream,
	                            image, read_stream, close_stream, stat_stream);

	if (file && !bfd_check_format(file, bfd_object))
		g_clear_pointer(&file, bfd_close);
	return file;
}

/* Every build of libbfd has the generic targets, and naming one spares it a search of hundreds. */
static bfd *open_generic(OpImage *image)
{
	g_autofree char *target = g_strdup_printf(
		"elf%d-%s", op_image_header(image)->e_ident[EI_CLASS] == ELFCLASS64 ? 64 : 32,
		op_image_is_big_endian(image) ? "big" : "little");

	return op_bfd_open(image, target);
}

/* The name as the source has it: no version, and on Meta no leading underscore. */
static const char *plain_name(GStringChunk *strings, const OpImage *image, const char *name)
{
	if (op_image_header(image)->e_machine == EM_METAG && name[0] == '_')
		name++;

	/* Versions begin with a capital; Swift, Zig and others have an @ in their own names. */
	const char *at = strchrnul(name, '@');
	gboolean is_version = *at && at > name && (at[1] == '@' || g_ascii_isupper(at[1]));

	return g_string_chunk_insert_len(strings, name, is_version ? at - name : -1);
}

static gboolean is_mapping_symbol(const char *name)
{
	return name[0] == '$' && name[1] && strchr("atdx", name[1]) && (!name[2] || name[2] == '.');
}

/* Assemblers' own labels, and the names that mold gives to PLT entries. */
static gboolean is_noise(const asymbol *symbol)
{
	const char *dollar = symbol->flags & BSF_LOCAL ? strrchr(symbol->name, '$') : NULL;

	return (symbol->name[0] == '.' && symbol->name[1] == 'L') ||
	       (dollar && g_str_has_prefix(dollar, "$plt"));
}

void op_symtab_add(OpSymtab *table, const OpImage *image, const char *name, guint64 address,
                   guint64 size, OpSymbolFlags flags)
{
	guint machine = op_image_header(image)->e_machine;
	OpRange range = { .start = address, .flags = flags };

	if (!*name)
		return;
	/* The lowest bit selects Thumb, MIPS16 or microMIPS. */
	if ((machine == EM_ARM || machine == EM_MIPS) && !(flags & OP_SYMBOL_DATA) && address & 1) {
		range.start--;
		range.flags |= OP_SYMBOL_COMPRESSED;
	}
	range.end = range.start + MIN(size, ~range.start);
	range.name = plain_name(table->strings, image, name);
	g_array_append_val(table->symbols, range);
}

static void add_symbol(OpSymtab *table, const OpImage *image, const asymbol *symbol, guint flags)
{
	guint64 address = bfd_asymbol_value(symbol), size = ((const ElfSymbol *)symbol)->size;

	if (!(symbol->section->flags & SEC_ALLOC) || !symbol->name ||
	    symbol->flags & (BSF_SECTION_SYM | BSF_FILE | BSF_THREAD_LOCAL) || is_noise(symbol))
		return;
	/* All sections of a module begin at 0. Its samples count from .text. */
	if (op_image_header(image)->e_type == ET_REL &&
	    !g_str_equal(symbol->section->name, ".text"))
		return;
	flags |= (symbol->flags & BSF_LOCAL ? OP_SYMBOL_LOCAL : 0) |
	         (symbol->flags & BSF_WEAK ? OP_SYMBOL_WEAK : 0) |
	         (symbol->section->flags & SEC_CODE ? 0 : OP_SYMBOL_DATA);
	if (is_mapping_symbol(symbol->name)) {
		OpRange mark = { address, address, .flags = (guchar)symbol->name[1] };

		if (!(flags & OP_SYMBOL_DATA))
			g_array_append_val(table->marks, mark);
	} else if (size || !(flags & OP_SYMBOL_DATA)) {
		op_symtab_add(table, image, symbol->name, address, size, flags);
	}
}

static void add_symbols(OpSymtab *table, const OpImage *image, bfd *file, gboolean dynamic)
{
	long size = dynamic ? bfd_get_dynamic_symtab_upper_bound(file)
	                    : bfd_get_symtab_upper_bound(file);
	g_autofree asymbol **symbols = size > 0 ? g_try_malloc(size) : NULL;
	guint known = table->symbols->len;

	if (!symbols)
		return;

	long count = dynamic ? bfd_canonicalize_dynamic_symtab(file, symbols)
	                     : bfd_canonicalize_symtab(file, symbols);

	/* Makes room once. */
	g_array_set_size(g_array_set_size(table->symbols, known + MAX(count, 0)), known);
	for (long i = 0; i < count; i++)
		add_symbol(table, image, symbols[i], dynamic ? OP_SYMBOL_DYNAMIC : 0);
}

gboolean op_symtab_read(OpSymtab *table, OpImage *image, gboolean dynamic)
{
	guint before = table->symbols->len;
	bfd *file;

	if (!op_image_section(image, dynamic ? ".dynsym" : ".symtab", NULL))
		return FALSE;
	file = open_generic(image);
	if (!file)
		return FALSE;
	add_symbols(table, image, file, dynamic);
	bfd_close(file);
	return table->symbols->len > before;
}
