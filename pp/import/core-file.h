/* An ELF core file of any architecture: its threads, its memory and what its notes tell. */
#pragma once

#include "libop/image/image.h"
#include "libop/unwind/space.h"

typedef struct {
	guint32 tid;
	struct opw_cursor cursor;
} OpCoreThread;

/* An entry of the NT_FILE note. */
typedef struct {
	guint64 start;
	guint64 end;
	guint64 offset;
	const char *path;
} OpCoreMapping;

typedef struct {
	GMappedFile *bytes;
	OpImage *image;
	const struct opw_arch *arch;
	gboolean big_endian;
	gboolean is_cut;  /* the file ends before its segments do */
	GArray *segments; /* GElf_Phdr of PT_LOAD, ascending */
	GArray *pieces;   /* OpPiece: the memory that was dumped, ascending and disjoint */
	GArray *threads;  /* OpCoreThread; never empty */
	GArray *mappings; /* OpCoreMapping */
	OpBytes auxv;
	guint64 kernel_slide;
	guint32 pid;
	char comm[17];
	char command[81];
} OpCore;

OpCore *op_core_open(int fd, const char *path, GError **error);
void op_core_free(OpCore *core);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpCore, op_core_free)

/* The first piece that ends after `address`, or NULL. */
const OpPiece *op_core_piece(const OpCore *core, guint64 address);

/* The segment that holds `address`, whether or not it was dumped; or NULL. */
const GElf_Phdr *op_core_segment(const OpCore *core, guint64 address);

/* What was dumped from `address` on, which may be nothing. */
OpBytes op_core_memory(const OpCore *core, guint64 address);

/* Each gives 0 for what is not there. */
guint64 op_core_word(const OpCore *core, guint64 address);
guint64 op_core_auxv(const OpCore *core, guint64 type);

/* Returns NULL unless a path of at least one byte was dumped there. */
const char *op_core_path(const OpCore *core, guint64 address);
