/*
 * An array without duplicates. An item costs about eight bytes beyond its own size, half of what
 * GHashTable takes, which counts for the millions of rows in a profile.
 */
#pragma once

#include <glib.h>
#include <string.h>

typedef struct {
	void *items; /* moves when one is added */
	guint count;
	guint capacity;
	guint item_size;
	guint key_size; /* the start of an item: a multiple of 4 bytes, without padding */
	guint32 mask;
	guint32 *slots; /* 0, or an index plus 1 under `mask` and bits of the hash above it */
} OpSet;

#define OP_SET(type, key_bytes) ((OpSet){ .item_size = sizeof(type), .key_size = (key_bytes) })
#define OP_ITEM(set, type, index) (&((type *)(set)->items)[index])

/* Returns the index of the item with this key. A new one is last, and zero beyond its key. */
guint32 op_set_intern(OpSet *set, const void *key);

/*
 * A look-up in a large set waits for memory twice. Those of a batch wait together, so that time
 * does not grow faster than a profile once that has outgrown the caches.
 */
#define OP_BATCH 128
#define OP_NOT_FOUND G_MAXUINT32

/* Sets the index of each of at most OP_BATCH items, or OP_NOT_FOUND. Only their keys are read. */
void op_set_find_batch(const OpSet *set, const void *items, guint count, guint32 *indexes);

/* Frees the index and keeps the items. Nothing can be interned afterwards. */
void op_set_seal(OpSet *set);

void op_set_clear(OpSet *set);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OpSet, op_set_clear)

static inline void *op_set_at(const OpSet *set, guint32 index)
{
	return (char *)set->items + (gsize)index * set->item_size;
}

static inline guint64 op_hash_step(guint64 hash, guint32 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}
