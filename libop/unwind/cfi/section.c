/* Loads .debug_frame, which may be compressed in either of two ways. */
#include "libop/unwind/cfi/cfi.h"

static gboolean is_small_enough(const OpImage *image, const GElf_Shdr *header, Elf_Scn *section,
                                gboolean is_gnu)
{
	guint8 buffer[12];
	GElf_Chdr compression;

	if (header->sh_type == SHT_NOBITS || header->sh_size > OP_CFI_MAX_SECTION)
		return FALSE;
	if (is_gnu) {
		OpBytes bytes =
			op_bytes(buffer, op_image_read(image, header->sh_offset, buffer, 12), TRUE);

		op_bytes_take(&bytes, strlen("ZLIB"));
		return op_bytes_uint(&bytes, 8) <= OP_CFI_MAX_SECTION;
	}
	return !(header->sh_flags & SHF_COMPRESSED) ||
	       (gelf_getchdr(section, &compression) && compression.ch_size <= OP_CFI_MAX_SECTION);
}

Elf_Data *op_cfi_load_debug_frame(const OpImage *image)
{
	GElf_Shdr header;
	Elf_Scn *plain = op_image_section(image, ".debug_frame", &header);
	Elf_Scn *section = plain ? plain : op_image_section(image, ".zdebug_frame", &header);

	if (!section || !is_small_enough(image, &header, section, !plain))
		return NULL;
	if (!plain)
		elf_compress_gnu(section, 0, 0);
	else if (header.sh_flags & SHF_COMPRESSED && elf_compress(section, 0, 0) < 0)
		return NULL;
	return elf_getdata(section, NULL);
}
