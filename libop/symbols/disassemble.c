#include "libop/symbols/disassemble.h"

#include <dis-asm.h>
#include <errno.h>

#include "libop/base/bytes.h"
#include "libop/base/text.h"
#include "libop/symbols/functions.h"
#include "libop/symbols/window.h"

struct OpDisassembler {
	disassemble_info info; /* first, for the callbacks */
	disassembler_ftype print;
	bfd *file;
	OpSymbols *symbols;
	OpImage *image;
	const OpDisassemblyOptions *options;
	const OpSymbol *function;
	gboolean is_thumb; /* the function, where no mapping symbol says more */
	OpWindow window;
};

static gboolean find_offset(const OpImage *image, guint64 address, guint64 *offset)
{
	GElf_Shdr text;

	if (op_image_header(image)->e_type != ET_REL)
		return op_image_address_to_offset(image, address, offset);
	if (!op_image_section(image, ".text", &text) || address >= text.sh_size)
		return FALSE;
	*offset = text.sh_offset + address;
	return TRUE;
}

static int read_code(bfd_vma address, bfd_byte *bytes, unsigned size, disassemble_info *info)
{
	OpDisassembler *self = (OpDisassembler *)info;
	guint64 offset;

	if (!find_offset(self->image, address, &offset))
		return EIO;
	return op_window_read(&self->window, offset, bytes, size) == size ? 0 : EIO;
}

G_GNUC_PRINTF(2, 3) static int print_plain(void *text, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_string_append_vprintf(text, format, arguments);
	va_end(arguments);
	return 0;
}

G_GNUC_PRINTF(3, 4)
static int print_styled(void *text, enum disassembler_style style G_GNUC_UNUSED, const char *format,
                        ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_string_append_vprintf(text, format, arguments);
	va_end(arguments);
	return 0;
}

static void print_address(bfd_vma address, disassemble_info *info)
{
	OpDisassembler *self = (OpDisassembler *)info;
	GString *text = info->stream;
	const OpSymbol *target = op_symbols_lookup_address(self->symbols, address);

	g_string_append_printf(text, "%" G_GINT64_MODIFIER "x", (guint64)address);
	if (!target->is_named && !target->size)
		return;
	op_text_append(g_string_append(text, " <"), target->name, NULL);
	if (address != target->address)
		g_string_append_printf(text, "+0x%" G_GINT64_MODIFIER "x",
		                       (guint64)address - target->address);
	g_string_append_c(text, '>');
}

static void find_printer(OpDisassembler *self)
{
	disassemble_info *info = &self->info;
	bfd *file = self->file;

	info->flavour = bfd_target_elf_flavour;
	info->arch = bfd_get_arch(file);
	info->mach = bfd_get_mach(file);
	info->endian = bfd_big_endian(file) ? BFD_ENDIAN_BIG : BFD_ENDIAN_LITTLE;
	info->endian_code = info->endian;
	info->section = bfd_get_section_by_name(file, ".text");
	info->disassembler_options = self->options->machine_options;
	self->print = disassembler(info->arch, bfd_big_endian(file), info->mach, file);
	disassemble_init_for_target(info);
}

OpDisassembler *op_disassembler_new(OpSymbols *symbols, const OpDisassemblyOptions *options)
{
	OpImage *image = op_symbols_image(symbols);

	if (!image)
		return NULL;

	OpDisassembler *self = g_new0(OpDisassembler, 1);

	self->symbols = symbols;
	self->image = self->window.image = image;
	self->options = options;
	init_disassemble_info(&self->info, NULL, print_plain, print_styled);
	self->info.read_memory_func = read_code;
	self->info.print_address_func = print_address;
	self->file = op_bfd_open(image, NULL);
	if (self->file)
		find_printer(self);
	return self;
}

void op_disassembler_free(OpDisassembler *disassembler)
{
	if (!disassembler)
		return;
	disassemble_free_target(&disassembler->info);
	g_clear_pointer(&disassembler->file, bfd_close);
	g_free(disassembler);
}

const char *op_disassembler_format(const OpDisassembler *disassembler)
{
	return disassembler->file ? bfd_get_target(disassembler->file) : "unknown";
}

gboolean op_disassembler_knows_machine(const OpDisassembler *disassembler)
{
	return disassembler->print != NULL;
}

static gboolean read_number(OpDisassembler *self, guint64 address, guint size, guint32 *number)
{
	guint8 data[4];
	OpBytes bytes = op_bytes(data, size, op_image_is_big_endian(self->image));

	if (read_code(address, data, size, &self->info) != 0)
		return FALSE;
	*number = op_bytes_uint(&bytes, size);
	return TRUE;
}

/* A symbol says so. Without one: most ARM instructions have the condition "always". */
static gboolean is_thumb(OpDisassembler *self, const OpSymbol *function)
{
	OpRange range = op_functions_find(op_symbols_functions(self->symbols), function->address);
	const guint probes = 8;
	guint always = 0;
	guint32 word;

	if (range.name)
		return (range.flags & OP_SYMBOL_COMPRESSED) != 0;
	for (guint i = 0; i < probes && read_number(self, function->address + 4 * i, 4, &word); i++)
		always += word >> 28 == 0xe;
	return function->address % 4 || always <= probes / 2;
}

/* 'a' for ordinary code, 't' for Thumb and 'd' for data, as ARM's mapping symbols have it. */
static char content_at(OpDisassembler *self, const OpSymbol *function, guint64 address)
{
	const GArray *marks = op_functions_table(op_symbols_functions(self->symbols))->marks;
	guint rank = op_ranges_rank(marks, address);

	if (rank)
		return op_ranges_at(marks, rank - 1)->flags;
	if (self->info.arch != bfd_arch_arm)
		return 'a';
	if (function != self->function)
		self->is_thumb = is_thumb(self, function);
	self->function = function;
	return self->is_thumb ? 't' : 'a';
}

static int print_instruction(OpDisassembler *self, guint64 address, char content)
{
	if (self->info.arch != bfd_arch_arm)
		return self->print(address, &self->info);

	g_autofree char *options = g_strjoin(",", content == 't' ? "force-thumb" : "no-force-thumb",
	                                     self->options->machine_options, NULL);

	/* The ARM printer reads its options anew whenever they are set, and then clears them. */
	self->info.disassembler_options = options;
	return self->print(address, &self->info);
}

static int print_data(OpDisassembler *self, guint64 address, GString *text)
{
	guint size = address % 2 ? 1 : address % 4 ? 2 : 4;
	guint32 number;

	if (!read_number(self, address, size, &number))
		return 0;
	g_string_printf(text, "%s\t0x%0*x",
	                size == 1   ? ".byte"
	                : size == 2 ? ".short"
	                            : ".word",
	                2 * size, number);
	return size;
}

static void prepend_bytes(OpDisassembler *self, guint64 address, guint size, GString *text)
{
	const int width = self->info.arch == bfd_arch_i386 ? 21 : 12;
	g_autoptr(GString) hex = g_string_new(NULL);
	guint8 byte;

	for (guint i = 0; i < size && read_code(address + i, &byte, 1, &self->info) == 0; i++)
		g_string_append_printf(hex, "%02x ", byte);
	g_string_append_printf(hex, "%*s\t", MAX(width - (int)hex->len, 0), "");
	g_string_prepend(text, hex->str);
}

guint op_disassemble(OpDisassembler *disassembler, const OpSymbol *function, guint64 address,
                     GString *text)
{
	char content = content_at(disassembler, function, address);
	int size = 0;

	disassembler->info.stream = g_string_truncate(text, 0);
	if (disassembler->print && content != 'd')
		size = print_instruction(disassembler, address, content);
	if (size <= 0)
		size = print_data(disassembler, address, text);
	if (disassembler->options->shows_bytes)
		prepend_bytes(disassembler, address, size, text);
	return size;
}
