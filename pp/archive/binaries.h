/* The programs and debug files that a profile needs, and their places in an archive. */
#pragma once

#include "libop/samples/session.h"
#include "pp/profile.h"

/* The session goes here, and takes its real name last: until then there is no archive. */
#define OP_UNFINISHED_SESSION_DIR OP_DEFAULT_SESSION_DIR ".unfinished"

typedef struct {
	int fd;
	char *source;
	char *place; /* absolute, from the top of the archive */
} OpBinary;

/* Returns OpBinary pointers. Files that cannot be found are left out. */
GPtrArray *op_binaries_list(const OpProfile *profile);

gboolean op_binary_copy(const OpBinary *binary, const char *archive, GError **error);
