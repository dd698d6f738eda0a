/* Text files that people write. */
#pragma once

#include <glib.h>

/*
 * Returns the lines of a regular file, however they end, without a byte order mark and without
 * the blanks around them. A file of more than `max_bytes` is refused unread.
 */
GStrv op_lines_read(const char *path, gsize max_bytes, GError **error);
