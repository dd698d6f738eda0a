#include "libop/image/identity.h"

char *op_identity_to_string(const OpIdentity *identity)
{
	GString *text = g_string_new(NULL);

	for (guint i = 0; i < MIN(identity->size, OP_IDENTITY_MAX); i++)
		g_string_append_printf(text, "%02x", identity->bytes[i]);
	return g_string_free(text, FALSE);
}
