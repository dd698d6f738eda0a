/*
 * Copies of profiled programs by identity, so that a session outlives them. The system's own
 * files go to the user's cache, once; all others go to the session's store/. Each place is capped
 * in size, and drops what has been unused longest.
 */
#pragma once

#include <sys/stat.h>

#include "libop/image/image.h"
#include "libop/samples/session.h"

typedef struct OpStore OpStore;

/* `session` must outlive the store. */
OpStore *op_store_new(OpSession *session);
/* Waits for the copies that are under way. */
void op_store_free(OpStore *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpStore, op_store_free)

/* Waits for the copies that are under way. */
void op_store_drain(OpStore *store);

/*
 * Keeps `image` unless the store has it, it does not fit, or the session's owner could not read
 * the original. Copies in the background, from a descriptor of its own, and keeps the copy only
 * if the file did not change meanwhile.
 */
void op_store_keep(OpStore *store, OpImage *image);

/* Whether the file at `path`, which has `status`, is one of this machine's own. */
gboolean op_store_is_system_file(const char *path, const struct stat *status);

/* For readers: the path of a kept copy, or NULL. */
char *op_store_find(const char *session_dir, const OpIdentity *identity);

/* Opens this user's cache directory, creating it; -1 if there is none that is theirs alone. */
int op_store_open_cache(void);
