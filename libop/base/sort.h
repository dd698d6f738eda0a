#pragma once

#include <glib.h>
#include <string.h>

/* The guint64 that an element begins with. */
static inline guint64 op_key_of(const void *element)
{
	guint64 key;

	memcpy(&key, element, sizeof(key));
	return key;
}

/* Equal keys keep their order. */
void op_sort_by_key(GArray *array);
