/* MiniDebugInfo: an ELF file of symbols, compressed by xz into the section .gnu_debugdata. */
#include "libop/symbols/locate.h"

#include <lzma.h>

#define MAX_UNPACKED (256 << 20)

OpImage *op_image_open_minidebug(OpImage *image)
{
	Elf_Scn *section = op_image_section(image, ".gnu_debugdata", NULL);
	Elf_Data *packed = section ? elf_rawdata(section, NULL) : NULL;
	/* Only the pages that get written take memory. */
	g_autofree guint8 *unpacked = packed && packed->d_buf ? g_try_malloc(MAX_UNPACKED) : NULL;
	uint64_t memory_limit = MAX_UNPACKED;
	size_t used = 0, size = 0;

	if (!unpacked ||
	    lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed->d_buf, &used, packed->d_size,
	                              unpacked, &size, MAX_UNPACKED) != LZMA_OK)
		return NULL;
	return op_image_from_bytes(unpacked, size, op_image_path(image), NULL);
}
