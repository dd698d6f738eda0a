/*
 * Linkers lay out and order their stubs differently, but every stub loads a slot of the GOT, and
 * the slot's relocation names the function. libbfd's synthetic symbols count entries instead, and
 * miss those of mold, of static programs and of MIPS.
 */
#include "libop/symbols/plt.h"

#include "libop/base/bytes.h"
#include "libop/symbols/alias.h"

#define MIPS_STUB_SIZE 16

typedef struct {
	guint64 slot;
	const char *name;
} Import;

typedef struct {
	OpImage *image;
	const OpSymtab *table;
	GHashTable *slots; /* Import, by slot */
	GPtrArray *lazy;   /* the names of .rel[a].plt, in order */
	guint64 got;       /* what %ebx holds on i386 */
	GArray *stubs;
} Reader;

/* Returns the name for the stub at the start of `code`, and leaves `code` after the stub. */
typedef const char *Decoder(const Reader *reader, OpBytes *code, guint64 address);

gboolean op_section_is_plt(const char *name)
{
	return g_str_has_prefix(name, ".plt") || g_str_equal(name, ".iplt") ||
	       g_str_equal(name, ".MIPS.stubs");
}

static const char *slot_name(const Reader *reader, guint64 slot)
{
	if (op_image_header(reader->image)->e_ident[EI_CLASS] == ELFCLASS32)
		slot = (guint32)slot;

	const Import *import = g_hash_table_lookup(reader->slots, &slot);

	return import ? import->name : NULL;
}

static gboolean skip(OpBytes *code, const char *prefix)
{
	gsize size = strlen(prefix);

	return op_bytes_left(code) >= size && memcmp(code->at, prefix, size) == 0 &&
	       op_bytes_take(code, size);
}

static const char *decode_x86(const Reader *reader, OpBytes *code, guint64 address)
{
	gboolean is_i386 = op_image_header(reader->image)->e_machine == EM_386;
	const guint8 *start = code->at;
	gboolean has_endbr = skip(code, "\xf3\x0f\x1e\xfa") || skip(code, "\xf3\x0f\x1e\xfb");

	/* With IBT, a second stub pushes the relocation's number until the function is bound. */
	if (has_endbr && skip(code, "\x68")) {
		guint64 index = op_bytes_uint(code, 4) / (is_i386 ? sizeof(Elf32_Rel) : 1);

		op_bytes_take(code, 7);
		return index < reader->lazy->len ? reader->lazy->pdata[index] : NULL;
	}
	/* mold passes that number in %r11d or %ecx. */
	if (skip(code, "\x41\xbb") || skip(code, "\xb9"))
		op_bytes_take(code, 4);
	skip(code, "\xf2");

	gboolean is_from_got = is_i386 && skip(code, "\xff\xa3");

	if (!is_from_got && !skip(code, "\xff\x25"))
		return NULL;

	guint64 slot = op_bytes_int(code, 4);

	slot += is_from_got ? reader->got : is_i386 ? 0 : address + (code->at - start);
	if (skip(code, "\x68"))
		op_bytes_take(code, 9);
	else
		op_bytes_take(code, (start - code->at) & 7);
	return slot_name(reader, slot);
}

static const char *decode_arm64(const Reader *reader, OpBytes *code, guint64 address)
{
	const guint32 bti_c = 0xd503245f, br_x17 = 0xd61f0220;
	guint32 adrp = op_bytes_uint(code, 4);

	if (adrp == bti_c) {
		adrp = op_bytes_uint(code, 4);
		address += 4;
	}

	guint32 ldr = op_bytes_uint(code, 4);

	if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
		return NULL;
	for (int i = 0; i < 3 && op_bytes_uint(code, 4) != br_x17; i++)
		continue;

	guint64 pages = op_sign_extend((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21);

	return slot_name(reader, ((address >> 12) + pages) * 4096 + (ldr >> 10 & 0xfff) * 8);
}

static guint32 arm_immediate(guint32 instruction)
{
	guint32 value = instruction & 0xff, turn = (instruction >> 8 & 15) * 2;

	return value >> turn | value << (-turn & 31);
}

static const char *decode_arm(const Reader *reader, OpBytes *code, guint64 address)
{
	const guint32 thumb_bx_pc = 0x4778, ldr_ip_literal = 0xe59fc004;
	guint32 word = op_bytes_uint(code, 4);

	if ((word & 0xffff) == thumb_bx_pc) {
		word = op_bytes_uint(code, 4);
		address += 4;
	}
	/* ldr ip, [pc, #4]; add ip, ip, pc; ldr pc, [ip]; .word distance */
	if (word == ldr_ip_literal && op_bytes_take(code, 8))
		return slot_name(reader, address + 12 + op_bytes_uint(code, 4));
	/* add ip, pc, #a; add ip, ip, #b; ...; ldr pc, [ip, #c]! */
	if (word >> 12 != 0xe28fc)
		return NULL;

	guint64 slot = address + 8 + arm_immediate(word);

	for (int i = 0; (word = op_bytes_uint(code, 4)) >> 12 == 0xe28cc && i < 2; i++)
		slot += arm_immediate(word);
	return word >> 12 == 0xe5bcf ? slot_name(reader, slot + (word & 0xfff)) : NULL;
}

/* lui t7, %hi(slot); lw or ld t9, %lo(slot)(t7); and two more. */
static const char *decode_mips(const Reader *reader, OpBytes *code, guint64 address G_GNUC_UNUSED)
{
	guint32 lui = op_bytes_uint(code, 4);
	guint32 load = op_bytes_uint(code, 4);

	if (lui >> 16 != 0x3c0f || (load >> 16 != 0x8df9 && load >> 16 != 0xddf9))
		return NULL;
	op_bytes_take(code, 8);
	return slot_name(reader,
	                 (guint64)op_sign_extend(lui, 16) * 65536 + op_sign_extend(load, 16));
}

static void add_stub(Reader *reader, guint64 start, guint64 size, const char *function)
{
	g_autofree char *name = g_strconcat(function, "@plt", NULL);
	OpRange stub = { start, start + size,
		         .name = g_string_chunk_insert(reader->table->strings, name) };

	g_array_append_val(reader->stubs, stub);
}

static void read_stubs(Reader *reader, Elf_Scn *section, guint64 address)
{
	const GElf_Ehdr *header = op_image_header(reader->image);
	guint machine = header->e_machine;
	Decoder *decode = machine == EM_X86_64 || machine == EM_386 ? decode_x86
	                  : machine == EM_AARCH64                   ? decode_arm64
	                  : machine == EM_ARM                       ? decode_arm
	                  : machine == EM_MIPS                      ? decode_mips
	                                                            : NULL;
	/* Big-endian ARM programs keep their instructions little-endian, unless they are BE32. */
	gboolean big_endian = op_image_is_big_endian(reader->image) && machine != EM_AARCH64 &&
	                      !(machine == EM_ARM && header->e_flags & EF_ARM_BE8);
	gsize step = decode == decode_x86 ? 8 : 4;
	Elf_Data *data = elf_rawdata(section, NULL);

	for (gsize at = 0; decode && data && data->d_buf && at < data->d_size;) {
		const guint8 *start = (const guint8 *)data->d_buf + at;
		OpBytes code = op_bytes(start, data->d_size - at, big_endian);
		const char *name = decode(reader, &code, address + at);

		if (name)
			add_stub(reader, address + at, code.at - start, name);
		at += name ? (gsize)(code.at - start) : step;
	}
}

static const char *symbol_name(const Reader *reader, guint table, guint index, GElf_Sym *symbol)
{
	Elf *elf = op_image_elf(reader->image);
	Elf_Scn *section = elf_getscn(elf, table);
	GElf_Shdr header;

	if (!gelf_getshdr(section, &header) ||
	    !gelf_getsym(elf_getdata(section, NULL), index, symbol))
		return NULL;
	return elf_strptr(elf, header.sh_link, symbol->st_name);
}

/* An IRELATIVE relocation has no symbol, but the address of the function's resolver. */
static const char *resolver_name(const Reader *reader, const GElf_Rela *relocation, guint type)
{
	guint64 address = relocation->r_addend, offset;
	guint8 word[4];

	if (type == SHT_REL &&
	    op_image_address_to_offset(reader->image, relocation->r_offset, &offset)) {
		OpBytes bytes = op_bytes(word, op_image_read(reader->image, offset, word, 4),
		                         op_image_is_big_endian(reader->image));

		address = op_bytes_uint(&bytes, 4);
	}
	if (op_image_header(reader->image)->e_machine == EM_ARM)
		address &= ~(guint64)1;

	const OpRange *range = op_ranges_find(reader->table->symbols, address);

	return range && range->start == address ? op_best_alias(reader->table->symbols, range)->name
	                                        : NULL;
}

static gboolean is_irelative(guint machine, guint type)
{
	return (machine == EM_X86_64 && type == R_X86_64_IRELATIVE) ||
	       (machine == EM_386 && type == R_386_IRELATIVE) ||
	       (machine == EM_AARCH64 && type == R_AARCH64_IRELATIVE) ||
	       (machine == EM_ARM && type == R_ARM_IRELATIVE);
}

static gboolean get_relocation(Elf_Data *data, guint type, int index, GElf_Rela *relocation)
{
	GElf_Rel plain;

	if (type == SHT_RELA)
		return gelf_getrela(data, index, relocation) != NULL;
	if (!gelf_getrel(data, index, &plain))
		return FALSE;
	*relocation = (GElf_Rela){ plain.r_offset, plain.r_info };
	return TRUE;
}

static void read_relocations(Reader *reader, Elf_Scn *section, const GElf_Shdr *header,
                             gboolean is_lazy)
{
	guint machine = op_image_header(reader->image)->e_machine;
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Rela relocation;
	GElf_Sym symbol;

	for (int i = 0; get_relocation(data, header->sh_type, i, &relocation); i++) {
		guint index = GELF_R_SYM(relocation.r_info);
		Import import = { relocation.r_offset };

		if (index)
			import.name = symbol_name(reader, header->sh_link, index, &symbol);
		else if (is_irelative(machine, GELF_R_TYPE(relocation.r_info)))
			import.name = resolver_name(reader, &relocation, header->sh_type);
		if (import.name)
			g_hash_table_add(reader->slots, g_memdup2(&import, sizeof(import)));
		if (is_lazy)
			g_ptr_array_add(reader->lazy, (gpointer)import.name);
	}
}

/* The address of such a stub is the value of its function's undefined symbol. */
static void read_mips_stubs(Reader *reader, const GElf_Shdr *stubs)
{
	guint table = elf_ndxscn(op_image_section(reader->image, ".dynsym", NULL));
	const char *name;
	GElf_Sym symbol;

	for (guint i = 1; (name = symbol_name(reader, table, i, &symbol)); i++) {
		if (symbol.st_shndx == SHN_UNDEF &&
		    symbol.st_value - stubs->sh_addr < stubs->sh_size)
			add_stub(reader, symbol.st_value, MIPS_STUB_SIZE, name);
	}
}

static void read_all_stubs(Reader *reader, const char *got_name)
{
	Elf *elf = op_image_elf(reader->image);
	GElf_Shdr header = { 0 };

	op_image_section(reader->image, got_name, &header);
	reader->got = header.sh_addr;
	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(elf, scn)) && gelf_getshdr(scn, &header);) {
		const char *name = op_section_name(reader->image, &header);

		if (g_str_equal(name, ".MIPS.stubs"))
			read_mips_stubs(reader, &header);
		else if (op_section_is_plt(name))
			read_stubs(reader, scn, header.sh_addr);
	}
}

void op_plt_read(OpImage *image, const OpSymtab *table, GArray *stubs)
{
	g_autoptr(GHashTable) slots =
		g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	g_autoptr(GPtrArray) lazy = g_ptr_array_new();
	Reader reader = { image, table, slots, lazy, 0, stubs };
	Elf *elf = op_image_elf(image);
	GElf_Shdr header;

	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(elf, scn)) && gelf_getshdr(scn, &header);) {
		const char *name = op_section_name(image, &header);

		if ((header.sh_type == SHT_REL || header.sh_type == SHT_RELA) &&
		    header.sh_flags & SHF_ALLOC)
			read_relocations(&reader, scn, &header, g_str_has_suffix(name, ".plt"));
	}
	read_all_stubs(&reader, ".got.plt");
	/* Some linkers point %ebx at .got instead. The right one leads every stub to a slot. */
	if (op_image_header(image)->e_machine == EM_386) {
		guint first = stubs->len;

		read_all_stubs(&reader, ".got");
		if (stubs->len - first > first)
			g_array_remove_range(stubs, 0, first);
		else
			g_array_set_size(stubs, first);
	}
	op_ranges_sort(stubs);
}

const char *op_section_name(const OpImage *image, const GElf_Shdr *section)
{
	Elf *elf = op_image_elf(image);
	size_t names;

	return (elf_getshdrstrndx(elf, &names) == 0 ? elf_strptr(elf, names, section->sh_name)
	                                            : NULL)
	               ?: "";
}
