#include "libop/image/image.h"

#define MAX_TABLE (64 << 20)

gboolean op_image_find_symbol(const OpImage *image, const char *name, GElf_Sym *symbol)
{
	GElf_Shdr header;
	Elf_Scn *section = op_image_section(image, ".symtab", &header);

	if (!section || header.sh_size > MAX_TABLE ||
	    !op_image_table_fits(image, header.sh_link, MAX_TABLE))
		return FALSE;
	Elf_Data *table = elf_getdata(section, NULL);

	for (int i = 0; gelf_getsym(table, i, symbol); i++) {
		if (symbol->st_shndx != SHN_UNDEF &&
		    !g_strcmp0(elf_strptr(op_image_elf(image), header.sh_link, symbol->st_name),
		               name))
			return TRUE;
	}
	return FALSE;
}
