/*
 * Opens DWARF with only the sections that lines and inlined calls need. libdw would read all of
 * them and unpack them with zlib, which on a large program takes longer than the rest of a report.
 */
#pragma once

#include <elfutils/libdw.h>

#include "libop/image/image.h"

typedef struct {
	Dwarf *dwarf;
	Elf *elf;
	guint8 *memory; /* an ELF file of those sections, unpacked */
	gsize size;
} OpDwarfFile;

/* Returns FALSE if `image` has no usable DWARF. Clear `file` either way. */
gboolean op_dwarf_file_open(OpDwarfFile *file, const OpImage *image);
void op_dwarf_file_clear(OpDwarfFile *file);
