/* Code that has no file, such as a page of a core dump, dressed as an ELF image. */
#pragma once

#include "libop/image/image.h"

/* The file offset that the code gets. */
#define OP_BARE_CODE_OFFSET 4096

typedef struct {
	guint machine;
	gboolean is_64_bit;
	gboolean big_endian;
	guint64 address;
	const void *bytes;
	gsize size;
} OpBareCode;

OpImage *op_image_from_code(const OpBareCode *code, const char *name, GError **error);
