/* The pieces of a report's lines. printf() and GLib's own calls are too slow for millions. */
#pragma once

#include <string.h>

#include "libop/base/text.h"

/* Lengthens `out`, and returns the new bytes for the caller to fill. */
static inline char *op_extend(GString *out, gsize length)
{
	if (G_UNLIKELY(out->len + length >= out->allocated_len))
		return g_string_set_size(out, out->len + length)->str + out->len - length;
	out->len += length;
	out->str[out->len] = '\0';
	return out->str + out->len - length;
}

static inline void op_append_bytes(GString *out, const char *bytes, gsize length)
{
	memcpy(op_extend(out, length), bytes, length);
}

/* For the report's own words. Names go through op_text_append(). */
static inline void op_append(GString *out, const char *text)
{
	op_append_bytes(out, text, strlen(text));
}

static inline void op_append_spaces(GString *out, gsize count)
{
	memset(op_extend(out, count), ' ', count);
}

void op_append_count(GString *out, guint64 count);
/* With zeros in front, up to `digits`. */
void op_append_hex(GString *out, guint64 number, guint digits);

/* Appends OProfile's seven-character form of a percentage. */
void op_append_percent(GString *out, double percent);
/* The same with a sign. */
void op_append_change(GString *out, double percent);

/* Cuts one line of UTF-8, which may hold colours, to a terminal's width. 0 is no limit. */
void op_fit_line(GString *line, guint columns);
