/* Text files that people write. */
#pragma once

#include <glib.h>

/* Returns the text after its byte order mark, if it has one. */
char *op_lines_skip_mark(char *text);

/*
 * Ends each line in place, at LF, CR LF or a lone CR, and returns their starts. A byte order mark
 * is left out. A NUL must follow the text.
 */
GPtrArray *op_lines_split(char *text, gsize size);

/*
 * The same for a regular file, also without the blanks around each line. A file of more than
 * `max_bytes` is refused unread.
 */
GStrv op_lines_read(const char *path, gsize max_bytes, GError **error);
