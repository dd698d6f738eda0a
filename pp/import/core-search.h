/* Finds the file that a core's process had loaded, and tells it from other builds. */
#pragma once

#include "pp/import/core-file.h"

#define OP_CORE_PAGE 4096

/* What a core knows of a loaded file. */
typedef struct {
	const char *path;
	OpIdentity build_id;
	guint64 bias;
	guint64 dynamic; /* the address of its dynamic section, or 0 */
	gboolean is_program;
} OpLoaded;

/* For a file that the program's name or the dynamic linker gave. Sets a program's bias. */
OpImage *op_core_search_linked(const OpCore *core, const char *root, OpLoaded *loaded);

/* For a file in the core's own list, whose first mapping is `first`. */
OpImage *op_core_search_listed(const OpCore *core, const char *root, const OpCoreMapping *first,
                               OpLoaded *loaded);

/* Reads the start of the file's dynamic section, which may be nothing. */
OpBytes op_core_read_dynamic(OpImage *image, guint8 buffer[OP_CORE_PAGE]);
