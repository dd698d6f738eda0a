#include "libop/image/identity.h"

#include <xxhash.h>

OpIdentity op_identity_of_bytes(const void *data, gsize size)
{
	XXH128_canonical_t hash;
	OpIdentity identity = { OP_IDENTITY_HASH, sizeof(hash) };

	XXH128_canonicalFromHash(&hash, XXH3_128bits(data, size));
	memcpy(identity.bytes, &hash, sizeof(hash));
	return identity;
}

char *op_identity_to_string(const OpIdentity *identity)
{
	GString *text = g_string_new(NULL);

	for (guint i = 0; i < MIN(identity->size, OP_IDENTITY_MAX); i++)
		g_string_append_printf(text, "%02x", identity->bytes[i]);
	return g_string_free(text, FALSE);
}
