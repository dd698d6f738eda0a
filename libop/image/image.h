/*
 * An ELF file that a process mapped. It is read with pread and never mapped, because it can be
 * truncated under us; anything in it may be malformed.
 */
#pragma once

#include <gelf.h>

#include "kernel/arch.h"
#include "libop/image/identity.h"

typedef struct OpImage OpImage;

/* Opens a regular file for reading; a FIFO or device is refused without being opened. */
int op_open_regular(const char *path, GError **error);
/* The same, where neither `path` nor a link in it can lead out of `root` (NULL for /). */
int op_open_regular_in(const char *root, const char *path, GError **error);

/* Takes `fd`, a regular file, also on failure. `path` is for messages and for debug links. */
OpImage *op_image_new(int fd, const char *path, GError **error);
/* Opens `path` with op_open_regular(). */
OpImage *op_image_open(const char *path, GError **error);
/* For the vDSO and for decompressed data: the bytes go into a memfd. */
OpImage *op_image_from_bytes(const void *data, gsize size, const char *name, GError **error);
void op_image_free(OpImage *image);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpImage, op_image_free)

int op_image_fd(const OpImage *image);
const char *op_image_path(const OpImage *image);
Elf *op_image_elf(const OpImage *image);
const struct opw_arch *op_image_arch(const OpImage *image); /* NULL if it cannot be walked */
gboolean op_image_is_big_endian(const OpImage *image);
const GElf_Ehdr *op_image_header(const OpImage *image);
guint64 op_image_size(const OpImage *image);
const GElf_Phdr *op_image_segments(const OpImage *image, guint *count);
/* Returns the first program header of this type, or NULL. */
const GElf_Phdr *op_image_segment(const OpImage *image, guint type);

/* Returns NULL if the file has no build id. Never reads the whole file. */
const OpIdentity *op_image_build_id(OpImage *image);
const OpIdentity *op_image_identity(OpImage *image);
/* Compares by the kind that `identity` has. OP_IDENTITY_NONE matches any file. */
gboolean op_image_matches(OpImage *image, const OpIdentity *identity);

/* File offsets are not addresses. Both return FALSE outside the loaded segments. */
gboolean op_image_offset_to_address(const OpImage *image, guint64 offset, guint64 *address);
gboolean op_image_address_to_offset(const OpImage *image, guint64 address, guint64 *offset);

/* Returns the number of bytes read. */
gsize op_image_read(const OpImage *image, guint64 offset, void *buffer, gsize size);

/* Returns NULL if there is no such section. Fills `header` unless that is NULL. */
Elf_Scn *op_image_section(const OpImage *image, const char *name, GElf_Shdr *header);

/* Whether libelf, which reads a section whole, would take at most `limit` bytes for this one. */
gboolean op_image_table_fits(const OpImage *image, gsize index, guint64 limit);

/* Searches .symtab for a defined symbol. */
gboolean op_image_find_symbol(const OpImage *image, const char *name, GElf_Sym *symbol);

/*
 * Finds the separate debug file by build id or debug link, under `root` (NULL for /), and checks
 * that it belongs to `image`. Returns NULL if there is none.
 */
OpImage *op_image_open_debug_file(OpImage *image, const char *root);
/* Where distributions install the debug file of this build. */
char *op_debug_path_of(const OpIdentity *build_id);
