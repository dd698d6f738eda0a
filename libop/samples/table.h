/*
 * A hash table from a pair of numbers to a number. GHashTable would need an allocation for each
 * key and a call for each probe, which the daemon's hot path cannot afford.
 */
#pragma once

#include <glib.h>

typedef struct {
	guint64 wide;
	guint32 narrow;
	guint32 value; /* 0 in a free slot */
} OpTableSlot;

/* All zeros is an empty table. */
typedef struct {
	OpTableSlot *slots;
	guint32 capacity; /* a power of two */
	guint32 count;
} OpTable;

void op_table_grow(OpTable *table);
void op_table_empty(OpTable *table); /* keeps the memory that the last contents needed */
void op_table_clear(OpTable *table);

/* The key's slot, or the free one where it belongs. The table must have room. */
static inline OpTableSlot *op_table_probe(const OpTable *table, guint64 wide, guint32 narrow)
{
	const guint64 golden_ratio = G_GUINT64_CONSTANT(0x9e3779b97f4a7c15);
	guint64 hash = (wide + narrow * golden_ratio) * golden_ratio;

	for (guint32 at = (hash ^ hash >> 32) * golden_ratio >> 32;; at++) {
		OpTableSlot *slot = &table->slots[at & (table->capacity - 1)];

		if (slot->value == 0 || (slot->wide == wide && slot->narrow == narrow))
			return slot;
	}
}

static inline guint32 op_table_find(const OpTable *table, guint64 wide, guint32 narrow)
{
	return table->count ? op_table_probe(table, wide, narrow)->value : 0;
}

/* Returns the key's value. If that is 0 the key is new, and the caller must store another. */
static inline guint32 *op_table_claim(OpTable *table, guint64 wide, guint32 narrow)
{
	if (G_UNLIKELY(table->count >= table->capacity / 4 * 3))
		op_table_grow(table);
	OpTableSlot *slot = op_table_probe(table, wide, narrow);
	if (slot->value == 0) {
		slot->wide = wide;
		slot->narrow = narrow;
		table->count++;
	}
	return &slot->value;
}
