#include "libop/base/text.h"

#include <string.h>

/* The length of the printable character at `at`, or 0. */
static gsize printable_length(const char *at)
{
	if ((guchar)*at < 0x80)
		return g_ascii_isprint(*at) ? 1 : 0;
	gunichar character = g_utf8_get_char_validated(at, -1);
	if ((gint32)character < 0 || !g_unichar_isgraph(character))
		return 0;
	GUnicodeType type = g_unichar_type(character);
	if (type == G_UNICODE_LINE_SEPARATOR || type == G_UNICODE_PARAGRAPH_SEPARATOR)
		return 0;
	return g_utf8_next_char(at) - at;
}

void op_text_append(GString *out, const char *name, const char *also)
{
	const char *run = name;

	while (*name) {
		/* Reports print megabytes of names, nearly all of them plain. */
		while (!also && *name >= ' ' && *name <= '~')
			name++;
		if (!*name)
			break;

		gsize length = also && strchr(also, *name) ? 0 : printable_length(name);

		if (length == 0) {
			g_string_append_len(out, run, name - run);
			g_string_append_printf(out, "\\x%02x", (guchar)*name);
			run = ++name;
		}
		name += length;
	}
	g_string_append_len(out, run, name - run);
}

char *op_text(const char *name)
{
	GString *out = g_string_new(NULL);

	op_text_append(out, name, NULL);
	return g_string_free(out, FALSE);
}
