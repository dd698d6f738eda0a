/*
 * The one bounded cursor through which foreign bytes are read. A read past the end gives zeros
 * and sets `overrun` for good, so a parser checks once, after a group of reads.
 */
#pragma once

#include <glib.h>
#include <string.h>

typedef struct {
	const guint8 *at;
	const guint8 *end;
	gboolean big_endian;
	gboolean overrun;
} OpBytes;

static inline OpBytes op_bytes(const void *data, gsize size, gboolean big_endian)
{
	const guint8 *start = data ? data : (const void *)"";

	return (OpBytes){ start, start + (data ? size : 0), big_endian, FALSE };
}

static inline gsize op_bytes_left(const OpBytes *bytes)
{
	return bytes->end - bytes->at;
}

/* Returns the next `size` bytes, or NULL. */
static inline const guint8 *op_bytes_take(OpBytes *bytes, guint64 size)
{
	const guint8 *start = bytes->at;

	if (G_UNLIKELY(size > op_bytes_left(bytes))) {
		bytes->at = bytes->end;
		bytes->overrun = TRUE;
		return NULL;
	}
	bytes->at += size;
	return start;
}

/* Returns a cursor over the next `size` bytes. */
static inline OpBytes op_bytes_slice(OpBytes *bytes, guint64 size)
{
	const guint8 *start = op_bytes_take(bytes, size);
	OpBytes slice = op_bytes(start, size, bytes->big_endian);

	slice.overrun = !start;
	return slice;
}

/* Reads an unsigned number of 1 to 8 bytes. */
static inline guint64 op_bytes_uint(OpBytes *bytes, guint size)
{
	const guint8 *start = op_bytes_take(bytes, size);
	guint64 value = 0;

	if (!start)
		return 0;
	memcpy(&value, start, size);
	return bytes->big_endian ? GUINT64_FROM_BE(value) >> (64 - 8 * size) % 64
	                         : GUINT64_FROM_LE(value);
}

static inline gint64 op_sign_extend(guint64 value, guint bits)
{
	return (gint64)(value << (64 - bits)) >> (64 - bits);
}

static inline gint64 op_bytes_int(OpBytes *bytes, guint size)
{
	return op_sign_extend(op_bytes_uint(bytes, size), 8 * size);
}

static inline guint64 op_bytes_leb(OpBytes *bytes, gboolean is_signed)
{
	guint64 value = 0;

	for (guint shift = 0; shift < 64 && bytes->at < bytes->end; shift += 7) {
		guint8 byte = *bytes->at++;

		value |= (guint64)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return is_signed && shift < 57 ? (guint64)op_sign_extend(value, shift + 7)
			                               : value;
	}
	bytes->at = bytes->end;
	bytes->overrun = TRUE;
	return 0;
}

static inline guint64 op_bytes_uleb(OpBytes *bytes)
{
	return op_bytes_leb(bytes, FALSE);
}

static inline gint64 op_bytes_sleb(OpBytes *bytes)
{
	return (gint64)op_bytes_leb(bytes, TRUE);
}

/* Reads a string up to its NUL. Returns "" if there is none. */
static inline const char *op_bytes_string(OpBytes *bytes)
{
	const guint8 *start =
		op_bytes_take(bytes, strnlen((const char *)bytes->at, op_bytes_left(bytes)) + 1);

	return start ? (const char *)start : "";
}
