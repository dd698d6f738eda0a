/* A file's identity is its content: the build id, else a hash. */
#pragma once

#include <glib.h>
#include <string.h>

#define OP_IDENTITY_MAX 32

/* Sample files store these numbers. */
typedef enum {
	OP_IDENTITY_NONE,
	OP_IDENTITY_BUILD_ID, /* longer ones are cut */
	OP_IDENTITY_HASH,     /* XXH3-128 of the file, in canonical byte order */
	OP_IDENTITY_MTIME,    /* seconds, 8 bytes, little-endian: all that OProfile's files tell */
} OpIdentityKind;

/* Unused bytes are zero. */
typedef struct {
	guint8 kind;
	guint8 size;
	guint8 bytes[OP_IDENTITY_MAX];
} OpIdentity;

static inline gboolean op_identity_equal(const OpIdentity *a, const OpIdentity *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

/* The OP_IDENTITY_HASH of some bytes. */
OpIdentity op_identity_of_bytes(const void *data, gsize size);

/* Returns the bytes in lower-case hex. */
char *op_identity_to_string(const OpIdentity *identity);
