/* The exports of a file without section headers, as sstrip leaves those of small boards. */
#include "libop/base/bytes.h"
#include "libop/symbols/symtab.h"

/* The values of the standard tags, and that of DT_GNU_HASH. */
typedef struct {
	guint64 values[DT_NUM];
	guint64 gnu_hash;
} Tags;

static Elf_Data *read_chunk(const OpImage *image, guint64 address, guint64 size, Elf_Type type)
{
	guint64 offset;

	return op_image_address_to_offset(image, address, &offset)
	               ? elf_getdata_rawchunk(op_image_elf(image), offset, size, type)
	               : NULL;
}

static Tags read_tags(const OpImage *image)
{
	const GElf_Phdr *segment = op_image_segment(image, PT_DYNAMIC);
	Elf_Data *data =
		segment ? read_chunk(image, segment->p_vaddr, segment->p_filesz, ELF_T_DYN) : NULL;
	Tags tags = { 0 };
	GElf_Dyn entry;

	for (int i = 0; gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++) {
		if (entry.d_tag == DT_GNU_HASH)
			tags.gnu_hash = entry.d_un.d_ptr;
		else if (entry.d_tag > 0 && entry.d_tag < DT_NUM)
			tags.values[entry.d_tag] = entry.d_un.d_val;
	}
	return tags;
}

/* The rest of the file's bytes from `address` on, as far as a hash table can reach. */
static OpBytes bytes_from(const OpImage *image, guint64 address)
{
	const guint64 max_table = 16 << 20;
	guint64 offset = 0;

	op_image_address_to_offset(image, address, &offset);

	Elf_Data *data = read_chunk(image, address, MIN(op_image_size(image) - offset, max_table),
	                            ELF_T_BYTE);

	return op_bytes(data ? data->d_buf : NULL, data ? data->d_size : 0,
	                op_image_is_big_endian(image));
}

/* Only the hash tables tell. In GNU's, the last symbol ends the chain that begins last. */
static guint64 count_symbols(const OpImage *image, const Tags *tags)
{
	OpBytes table = bytes_from(image, tags->values[DT_HASH] ?: tags->gnu_hash);
	guint32 buckets = op_bytes_uint(&table, 4);
	guint32 second = op_bytes_uint(&table, 4);

	if (tags->values[DT_HASH] || !tags->gnu_hash)
		return tags->values[DT_HASH] ? second : 0;

	guint64 first_hashed = second, last = 0;
	guint64 filter_words = op_bytes_uint(&table, 4);

	op_bytes_take(&table, 4 + filter_words * gelf_fsize(op_image_elf(image), ELF_T_ADDR, 1,
	                                                    EV_CURRENT));
	for (guint32 i = 0; i < buckets && !table.overrun; i++) {
		guint64 start = op_bytes_uint(&table, 4);

		last = MAX(last, start);
	}
	if (last < first_hashed)
		return 0;
	op_bytes_take(&table, (last - first_hashed) * 4);
	while (!(op_bytes_uint(&table, 4) & 1) && !table.overrun)
		last++;
	return table.overrun ? 0 : last + 1;
}

void op_symtab_read_exports(OpSymtab *table, OpImage *image)
{
	Tags tags = read_tags(image);
	guint64 size =
		gelf_fsize(op_image_elf(image), ELF_T_SYM, count_symbols(image, &tags), EV_CURRENT);
	Elf_Data *symbols =
		size ? read_chunk(image, tags.values[DT_SYMTAB], size, ELF_T_SYM) : NULL;
	Elf_Data *names =
		read_chunk(image, tags.values[DT_STRTAB], tags.values[DT_STRSZ], ELF_T_BYTE);
	GElf_Sym symbol;

	for (int i = 0; names && gelf_getsym(symbols, i, &symbol); i++) {
		OpBytes name = op_bytes(names->d_buf, names->d_size, FALSE);
		guint type = GELF_ST_TYPE(symbol.st_info);

		op_bytes_take(&name, symbol.st_name);
		if (symbol.st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_GNU_IFUNC))
			op_symtab_add(table, image, op_bytes_string(&name), symbol.st_value,
			              symbol.st_size, OP_SYMBOL_DYNAMIC);
	}
}
