#include "libop/image/image.h"

gboolean op_image_find_symbol(const OpImage *image, const char *name, GElf_Sym *symbol)
{
	GElf_Shdr header;
	Elf_Data *table = elf_getdata(op_image_section(image, ".symtab", &header), NULL);

	for (int i = 0; gelf_getsym(table, i, symbol); i++) {
		if (symbol->st_shndx != SHN_UNDEF &&
		    !g_strcmp0(elf_strptr(op_image_elf(image), header.sh_link, symbol->st_name),
		               name))
			return TRUE;
	}
	return FALSE;
}
