#include "libop/unwind/flow/starts.h"

#include "libop/base/sort.h"
#include "libop/unwind/flow/marks.h"

#define MAX_STARTS (1 << 20)
#define MAX_SECTIONS 4096
#define KIND_BITS 2
#define STO_COMPRESSED 0x80 /* set for both MIPS16 and microMIPS */

typedef struct {
	guint64 last; /* the key: its last address */
	guint64 start;
} Section;

struct OpStarts {
	GArray *sections; /* Section, ascending */
	GArray *starts;   /* guint64, ascending: the address, then KIND_BITS of OpStartKind */
};

static void add_section(OpStarts *starts, guint64 start, guint64 size)
{
	Section section = { start + size - 1, start };

	if (size && section.last >= start && section.last < G_MAXUINT64 - G_MAXUINT32 &&
	    starts->sections->len < MAX_SECTIONS)
		op_sorted_insert(starts->sections, &section);
}

static guint64 key_of(guint64 address)
{
	return address << KIND_BITS;
}

static void add_start(OpStarts *starts, const OpDecoder *decoder, guint64 address,
                      OpStartKind kind_if_even)
{
	OpStartKind kind = kind_if_even;
	guint64 key, low, high;

	if (address & 1 && decoder->odd_code != OP_ODD_IS_PLAIN) {
		kind = decoder->odd_code == OP_ODD_IS_MODE_1 ? OP_START_MODE_1
		                                             : OP_START_UNSUPPORTED;
		address--;
	}
	key = key_of(address) | kind;
	if (starts->starts->len < MAX_STARTS && op_starts_section(starts, address, &low, &high) &&
	    address >= low)
		g_array_append_val(starts->starts, key);
}

/* GCC moves a function's unlikely blocks to NAME.cold, which is entered with a frame. */
static gboolean is_cold_part(OpImage *image, const GElf_Shdr *names, guint32 name)
{
	char text[512] = "";

	op_image_read(image, names->sh_offset + name, text, sizeof(text) - 1);
	return strstr(text, ".cold") != NULL;
}

static void add_symbol(OpStarts *starts, OpTarget *target, const OpDecoder *decoder,
                       const GElf_Shdr *names, OpBytes symbol)
{
	gboolean is_64_bit = op_bytes_left(&symbol) == sizeof(Elf64_Sym);
	guint32 name = op_bytes_uint(&symbol, 4);
	guint64 value = is_64_bit ? 0 : op_bytes_uint(&symbol, 4);
	guint info, other, section;

	op_bytes_take(&symbol, is_64_bit ? 0 : 4);
	info = op_bytes_uint(&symbol, 1);
	other = op_bytes_uint(&symbol, 1);
	section = op_bytes_uint(&symbol, 2);
	if (is_64_bit)
		value = op_bytes_uint(&symbol, 8);
	if (section == SHN_UNDEF ||
	    (GELF_ST_TYPE(info) != STT_FUNC && GELF_ST_TYPE(info) != STT_GNU_IFUNC))
		return;
	if (GELF_ST_BIND(info) == STB_LOCAL && is_cold_part(op_target_image(target), names, name))
		return;
	if (decoder->odd_code == OP_ODD_IS_UNSUPPORTED && other & STO_COMPRESSED)
		value |= 1;
	add_start(starts, decoder, value, OP_START_MODE_0);
}

/* Reads in pieces, because libelf would keep the whole table in memory. */
static void add_symbols(OpStarts *starts, OpTarget *target, const OpDecoder *decoder,
                        const GElf_Shdr *table)
{
	OpImage *image = op_target_image(target);
	gsize entry_size = gelf_fsize(op_image_elf(image), ELF_T_SYM, 1, EV_CURRENT);
	guint64 size = MIN(table->sh_size, (guint64)MAX_STARTS * 4 * entry_size);
	guint8 buffer[256 * sizeof(Elf64_Sym)];
	GElf_Shdr names;

	if (!entry_size || !gelf_getshdr(elf_getscn(op_image_elf(image), table->sh_link), &names))
		return;
	for (guint64 done = 0; done < size; done += sizeof(buffer)) {
		gsize got = op_image_read(image, table->sh_offset + done, buffer,
		                          MIN(sizeof(buffer), size - done));
		OpBytes bytes = op_bytes(buffer, got, op_image_is_big_endian(image));

		while (op_bytes_left(&bytes) >= entry_size)
			add_symbol(starts, target, decoder, &names,
			           op_bytes_slice(&bytes, entry_size));
		if (got < sizeof(buffer))
			break;
	}
}

/* Fills `symbols` with the header of the fullest symbol table, if there is one. */
static void find_sections(OpStarts *starts, OpTarget *target, GElf_Shdr *symbols)
{
	Elf *elf = op_image_elf(op_target_image(target));
	GElf_Shdr header;
	GElf_Phdr segment;
	guint64 low, high;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header))
			continue;
		if (header.sh_type == SHT_SYMTAB ||
		    (header.sh_type == SHT_DYNSYM && symbols->sh_type != SHT_SYMTAB))
			*symbols = header;
		if (header.sh_flags & SHF_EXECINSTR &&
		    op_target_code_range(target, header.sh_addr, &low, &high))
			add_section(starts, header.sh_addr,
			            MIN(header.sh_size, high - header.sh_addr));
	}
	if (starts->sections->len)
		return;
	for (int i = 0; i < MAX_SECTIONS && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD &&
		    op_target_code_range(target, segment.p_vaddr, &low, &high))
			add_section(starts, low, high - low);
	}
}

OpStarts *op_starts_new(OpTarget *target, const OpDecoder *decoder)
{
	g_autoptr(GArray) listed = g_array_new(FALSE, FALSE, sizeof(guint64));
	OpStarts *starts = g_new0(OpStarts, 1);
	GElf_Shdr symbols = { 0 };
	guint64 entry;

	starts->sections = g_array_new(FALSE, FALSE, sizeof(Section));
	starts->starts = g_array_new(FALSE, FALSE, sizeof(guint64));
	find_sections(starts, target, &symbols);
	add_symbols(starts, target, decoder, &symbols);
	if (decoder->list_starts)
		decoder->list_starts(target, listed);
	for (guint i = 0; i < listed->len; i++)
		add_start(starts, decoder, g_array_index(listed, guint64, i),
		          decoder->odd_code == OP_ODD_IS_MODE_1 ? OP_START_ANY_MODE
		                                                : OP_START_MODE_0);
	if (op_target_entry(target, &entry))
		add_start(starts, decoder, op_image_header(op_target_image(target))->e_entry,
		          OP_START_MODE_0);
	op_sort_by_key(starts->starts);
	return starts;
}

void op_starts_free(OpStarts *starts)
{
	g_array_unref(starts->sections);
	g_array_unref(starts->starts);
	g_free(starts);
}

gsize op_starts_size(const OpStarts *starts)
{
	return starts->starts->len * sizeof(guint64) + starts->sections->len * sizeof(Section);
}

/* A key drops an address's top bits, which are those of its neighbours. */
static guint64 address_of(const OpStarts *starts, guint index, guint64 near)
{
	return g_array_index(starts->starts, guint64, index) >> KIND_BITS |
	       (near & ~(G_MAXUINT64 >> KIND_BITS));
}

guint64 op_starts_next(const OpStarts *starts, guint64 address)
{
	guint rank = op_sorted_rank(starts->starts, key_of(address));

	return rank < starts->starts->len ? address_of(starts, rank, address) : G_MAXUINT64;
}

guint64 op_starts_previous(const OpStarts *starts, guint64 address)
{
	guint rank = op_sorted_rank(starts->starts, key_of(address + 1));

	return rank ? address_of(starts, rank - 1, address) : 0;
}

OpStartKind op_starts_kind(const OpStarts *starts, guint64 address)
{
	OpStartKind kind = OP_START_NONE;

	/* Aliases lie side by side. The first has the mode, if any does; the last may be odd. */
	guint first = op_sorted_rank(starts->starts, key_of(address));
	guint end = op_sorted_rank(starts->starts, key_of(address + 1));

	if (first >= end)
		return kind;
	kind = g_array_index(starts->starts, guint64, end - 1) - key_of(address);
	if (kind == OP_START_UNSUPPORTED)
		return kind;
	return g_array_index(starts->starts, guint64, first) - key_of(address);
}

gboolean op_starts_section(const OpStarts *starts, guint64 address, guint64 *start, guint64 *end)
{
	guint rank = op_sorted_rank(starts->sections, address);

	if (rank == starts->sections->len)
		return FALSE;
	*start = g_array_index(starts->sections, Section, rank).start;
	*end = g_array_index(starts->sections, Section, rank).last + 1;
	return TRUE;
}
