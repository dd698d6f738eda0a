/* A directory of copies that is capped in size and drops what has been unused longest. */
#pragma once

#include "libop/image/identity.h"

typedef struct {
	int fd;       /* -1 if there is no such place */
	guint64 used; /* at least; known once `measured` */
	gboolean measured;
} OpShelf;

/* Marks the copy as used, if there is one of at least `size` bytes. */
gboolean op_shelf_touch(OpShelf *shelf, const char *name, guint64 size);

/* Drops old copies so that `size` more bytes fit. Returns FALSE if they cannot. */
gboolean op_shelf_make_room(OpShelf *shelf, guint64 size);
