/* File operations that writers, readers, sessions and stores share. */
#pragma once

#include <glib.h>

/* The names in a directory that end in `suffix`, in the order of their numbers; or NULL. */
GPtrArray *op_files_list(int directory, const char *suffix);

/* The name for a sample file that comes after all those in a directory; or NULL. */
char *op_files_next_name(int directory);

/* Opens a regular file for reading. Anything else is not opened, and gives EINVAL. */
int op_files_open_regular(int directory, const char *name);

/*
 * Deletes a file or a whole tree, following no link. One that is absent is no error. The newest
 * sample file goes first, by which a reader can tell this from the pruning of old ones.
 */
gboolean op_files_remove(int directory, const char *name);

/* Copies the first `size` bytes of `from` to the position of `to`. */
gboolean op_files_copy(int from, int to, guint64 size);

/* Takes the lock by which others see that the file's writer lives. It ends with the descriptor. */
gboolean op_files_hold(int fd);
gboolean op_files_is_held(int fd);
