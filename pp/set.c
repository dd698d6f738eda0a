#include "pp/set.h"

#include "pp/heap.h"

#define FIRST_SLOTS 64

/* With the size known, the compiler unrolls the hash and the comparison: twice as fast. */
#define BY_KEY_SIZE(function, set, ...)                                                            \
	((set)->key_size == 8    ? function(set, 8, __VA_ARGS__)                                   \
	 : (set)->key_size == 12 ? function(set, 12, __VA_ARGS__)                                  \
	 : (set)->key_size == 16 ? function(set, 16, __VA_ARGS__)                                  \
	                         : function(set, (set)->key_size, __VA_ARGS__))

static inline guint64 hash_key(const char *key, guint key_size)
{
	guint64 hash = 0;

	for (guint at = 0; at < key_size; at += sizeof(guint32)) {
		guint32 word;

		memcpy(&word, key + at, sizeof(word));
		hash = op_hash_step(hash, word);
	}
	return op_hash_step(hash, 0);
}

static guint32 tag_of(const OpSet *set, guint64 hash)
{
	return hash >> 32 & ~set->mask;
}

/* OP_NOT_FOUND for a free slot. */
static guint32 index_in(const OpSet *set, guint32 slot)
{
	return (slot & set->mask) - 1;
}

/* Also begins to fetch their slots. */
G_ALWAYS_INLINE static inline void hash_batch(const OpSet *set, guint key_size, const char *items,
                                              guint count, guint64 *hashes)
{
	for (guint i = 0; i < count; i++) {
		hashes[i] = hash_key(items + (gsize)i * set->item_size, key_size);
		__builtin_prefetch(&set->slots[hashes[i] & set->mask]);
	}
}

/* The index is rebuilt from the items, so the old one need not live beside the new. */
static void grow(OpSet *set)
{
	gsize slots = set->slots ? 2 * ((gsize)set->mask + 1) : FIRST_SLOTS;
	guint64 hashes[OP_BATCH];

	g_free(set->slots);
	set->mask = slots - 1;
	set->capacity = slots / 4 * 3;
	set->items = op_heap_on_large_pages(g_realloc_n(set->items, set->capacity, set->item_size));
	set->slots = op_heap_on_large_pages(g_new0(guint32, slots));
	for (guint32 first = 0; first < set->count; first += OP_BATCH) {
		guint count = MIN(set->count - first, OP_BATCH);

		BY_KEY_SIZE(hash_batch, set, op_set_at(set, first), count, hashes);
		for (guint i = 0; i < count; i++) {
			guint32 at = hashes[i] & set->mask;

			while (set->slots[at])
				at = (at + 1) & set->mask;
			set->slots[at] = tag_of(set, hashes[i]) | (first + i + 1);
		}
	}
}

/* Returns the key's slot, or the free one where it belongs. Size 0 compares only the tags. */
G_ALWAYS_INLINE static inline guint32 *probe(const OpSet *set, guint key_size, const void *key,
                                             guint64 hash)
{
	guint32 tag = tag_of(set, hash);

	for (guint32 at = hash & set->mask;; at = (at + 1) & set->mask) {
		guint32 slot = set->slots[at];

		if (!slot || ((slot & ~set->mask) == tag &&
		              memcmp(op_set_at(set, index_in(set, slot)), key, key_size) == 0))
			return &set->slots[at];
	}
}

G_ALWAYS_INLINE static inline guint32 intern(OpSet *set, guint key_size, const void *key)
{
	if (set->count == set->capacity)
		grow(set);

	guint64 hash = hash_key(key, key_size);
	guint32 *slot = probe(set, key_size, key, hash);

	if (*slot)
		return index_in(set, *slot);

	char *item = op_set_at(set, set->count);
	memcpy(item, key, key_size);
	memset(item + key_size, 0, set->item_size - key_size);
	*slot = tag_of(set, hash) | (set->count + 1);
	return set->count++;
}

guint32 op_set_intern(OpSet *set, const void *key)
{
	return BY_KEY_SIZE(intern, set, key);
}

G_ALWAYS_INLINE static inline void find_batch(const OpSet *set, guint key_size, const char *items,
                                              guint count, guint32 *indexes)
{
	guint64 hashes[OP_BATCH];

	hash_batch(set, key_size, items, count, hashes);
	for (guint i = 0; i < count; i++) {
		indexes[i] = index_in(set, *probe(set, 0, items, hashes[i]));
		__builtin_prefetch(op_set_at(set, MIN(indexes[i], set->count)));
	}
	for (guint i = 0; i < count; i++) {
		const char *key = items + (gsize)i * set->item_size;

		if (indexes[i] != OP_NOT_FOUND &&
		    memcmp(op_set_at(set, indexes[i]), key, key_size) != 0)
			indexes[i] = index_in(set, *probe(set, key_size, key, hashes[i]));
	}
}

void op_set_find_batch(const OpSet *set, const void *items, guint count, guint32 *indexes)
{
	if (set->count)
		BY_KEY_SIZE(find_batch, set, items, count, indexes);
	else
		memset(indexes, 0xff, count * sizeof(*indexes));
}

void op_set_seal(OpSet *set)
{
	g_clear_pointer(&set->slots, g_free);
}

void op_set_clear(OpSet *set)
{
	op_set_seal(set);
	g_clear_pointer(&set->items, g_free);
	set->count = set->capacity = 0;
}
