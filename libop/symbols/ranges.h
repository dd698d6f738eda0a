/* Address ranges that may nest, for symbols and for DWARF's scopes. */
#pragma once

#include <glib.h>

typedef struct {
	guint64 start;
	guint64 end; /* equal to `start` for a label of unknown size */
	union {
		const char *name;
		gsize index;
	};
	guint32 flags;
	guint32 outer; /* how far back the nearest range that ends later is, or 0 */
} OpRange;

/* An empty GArray of OpRange. */
GArray *op_ranges_new(void);

/* Call it after the last addition. Equal ranges keep their order. */
void op_ranges_sort(GArray *ranges);

/* How many ranges start at or before `address`. */
guint op_ranges_rank(const GArray *ranges, guint64 address);

/* The innermost range that holds `address`, the last one added among equals; or NULL. */
const OpRange *op_ranges_find(const GArray *ranges, guint64 address);

static inline const OpRange *op_ranges_at(const GArray *ranges, guint index)
{
	return &g_array_index(ranges, OpRange, index);
}
