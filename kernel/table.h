/*
 * The rules of all images, in one block of memory that the daemon fills and the hook reads.
 *
 *   directory of an image     rows of a page          distinct rules
 *   words[d + page]  ------>  words[first + i]  --->  rules[n]
 *   first << 11 | count       offset << 16 | n
 *
 * The daemon only appends, and stores a directory word last, with release order. The reader's
 * loads each depend on the one before, so it never sees half of a page.
 */
#pragma once

#include "kernel/rule.h"

#define OPW_PAGE_SIZE 4096
#define OPW_ROW_COUNT_BITS 11
#define OPW_MAX_ROWS ((1 << OPW_ROW_COUNT_BITS) - 1)
#define OPW_MAX_WORDS (1 << (32 - OPW_ROW_COUNT_BITS))
#define OPW_MAX_RULES 16384

struct opw_table {
	struct opw_rule rules[OPW_MAX_RULES]; /* the first is OPW_RULE_PENDING */
	u32 words[];                          /* a power of two; a page without rules has 0 */
};

/* Finds the rule for `offset` in the page whose directory word is at `index`. */
OPW_INLINE const struct opw_rule *opw_table_find(const struct opw_table *table, u32 word_mask,
                                                 u32 index, u32 offset)
{
	u32 page = *(const volatile u32 *)&table->words[index & word_mask];
	u32 first = page >> OPW_ROW_COUNT_BITS, count = page & OPW_MAX_ROWS;

	if (!count)
		return &table->rules[0];
	/* The rows are seldom in a cache, and this way all of them are fetched at once. */
	for (u32 i = 1; i < 16; i += 2)
		(void)*(const volatile u32 *)&table->words[(first + count * i / 16) & word_mask];
	/* No branch on the rows, which neither a processor nor the verifier could predict. */
	for (int i = 0; i < OPW_ROW_COUNT_BITS && count > 1; i++) {
		u32 half = count / 2;
		u32 is_past =
			(s32)(offset - (table->words[(first + half) & word_mask] >> 16)) >> 31;

		OPW_OPAQUE(is_past);
		first += half & ~is_past;
		count -= half;
	}
	return &table->rules[table->words[first & word_mask] % OPW_MAX_RULES];
}
