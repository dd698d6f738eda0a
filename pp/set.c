#include "pp/set.h"

#define FIRST_SLOTS 64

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

/* The index is rebuilt from the items, so the old one need not live beside the new. */
static void grow(OpSet *set)
{
	gsize slots = set->slots ? 2 * ((gsize)set->mask + 1) : FIRST_SLOTS;

	g_free(set->slots);
	set->mask = slots - 1;
	set->capacity = slots - slots / 5;
	set->items = g_realloc_n(set->items, set->capacity, set->item_size);
	set->slots = g_new0(guint32, slots);
	for (guint32 i = 0; i < set->count; i++) {
		guint64 hash = hash_key(op_set_at(set, i), set->key_size);
		guint32 at = hash & set->mask;

		while (set->slots[at])
			at = (at + 1) & set->mask;
		set->slots[at] = tag_of(set, hash) | (i + 1);
	}
}

G_ALWAYS_INLINE static inline guint32 intern(OpSet *set, const void *key, guint key_size)
{
	if (set->count == set->capacity)
		grow(set);

	guint64 hash = hash_key(key, key_size);
	guint32 tag = tag_of(set, hash);
	guint32 at = hash & set->mask;

	for (guint32 slot; (slot = set->slots[at]); at = (at + 1) & set->mask) {
		guint32 index = (slot & set->mask) - 1;

		if ((slot & ~set->mask) == tag && memcmp(op_set_at(set, index), key, key_size) == 0)
			return index;
	}

	char *item = op_set_at(set, set->count);
	memcpy(item, key, key_size);
	memset(item + key_size, 0, set->item_size - key_size);
	set->slots[at] = tag | (set->count + 1);
	return set->count++;
}

/* With the size known, the compiler unrolls the hash and the comparison: twice as fast. */
guint32 op_set_intern(OpSet *set, const void *key)
{
	switch (set->key_size) {
	case 8:
		return intern(set, key, 8);
	case 12:
		return intern(set, key, 12);
	case 20:
		return intern(set, key, 20);
	default:
		return intern(set, key, set->key_size);
	}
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
