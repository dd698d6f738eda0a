/* A directory of copies that is capped in size and drops what has been unused longest. */
#pragma once

#include <sys/stat.h>

#include "libop/image/identity.h"

typedef struct {
	int fd;       /* -1 if there is no such place */
	guint64 used; /* at least; known once `measured` */
	gboolean measured;
} OpShelf;

/* Marks the copy as used, if there is one that tells as much as `original`. */
gboolean op_shelf_touch(OpShelf *shelf, const char *name, const struct stat *original);

/* Drops old copies so that `size` more bytes fit. Returns FALSE if they cannot. */
gboolean op_shelf_make_room(OpShelf *shelf, guint64 size);
