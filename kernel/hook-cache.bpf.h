/* Finds the rule for a pc: in the CPU's cache, else through the process's mappings in the table. */
#pragma once

#include "kernel/hook-maps.bpf.h"
#include "kernel/walk.h"

#define SAVES_FRAME_REGS (OPW_SAVES_FRAME0 | OPW_SAVES_FRAME1)
/*
 * A kind of rule that only the cache has: an OPW_RULE_FRAME that a run can take. Its slots are
 * words between base_addend and the base, and other_reg has its clobbers under a run's numbers.
 */
#define RULE_PLAIN 0x80

/* What a run of plain frames needs of a cursor, under numbers that the compiler knows. */
enum {
	RUN_SP,
	RUN_FRAME0,
	RUN_FRAME1,
	RUN_REGS
};

/* Most sampled pcs never come again, so they get only a corner of the cache. */
OPW_INLINE struct cached_rule *cache_entry(struct scratch *scratch, u64 pc, bool is_caller)
{
	u64 index = (pc ^ pc >> CACHE_BITS ^ scratch->stamp) % (1 << CACHE_BITS);
	struct cached_rule *entry = &scratch->cache[is_caller ? index : index % CACHED_TOP_FRAMES];

	/* Else the compiler works the address out again for each field. */
	OPW_OPAQUE(entry);
	return entry;
}

/* Returns the rule table's word for the page of `pc`, or -1. */
OPW_INLINE int find_directory_word(const struct scratch *scratch, u64 pc)
{
	u32 slot = scratch->slot; /* the verifier of 6.1 takes no key from an argument's memory */
	const volatile struct opw_space *space = bpf_map_lookup_elem(&spaces, &slot);

	for (int i = 0; space && i < OPW_SPACE_MAPPINGS; i++) {
		u64 start = space->mappings[i].start, page = (pc - start) / OPW_PAGE_SIZE;
		u32 pages = space->mappings[i].pages;

		if (page < pages) {
			u32 directory = space->mappings[i].directory;

			return space->mappings[i].check == opw_mapping_check(start, pages,
			                                                     directory,
			                                                     scratch->stamp)
			               ? (int)(directory + page)
			               : -1;
		}
		if (!pages)
			break;
	}
	return -1;
}

OPW_INLINE void mark_if_plain(const struct opw_abi *abi, struct opw_rule *rule)
{
	s16 lowest = 0;

	if (rule->kind != OPW_RULE_FRAME || (rule->flags & ~SAVES_FRAME_REGS) != OPW_SAVES_RETURN ||
	    rule->clobbers >> abi->sp % OPW_REGS & 1 ||
	    (rule->base_reg != abi->sp && rule->base_reg != abi->frame_regs[0]))
		return;
#pragma unroll
	for (int i = 0; i < OPW_SLOTS; i++) {
		s16 slot = rule->flags & 1 << i ? rule->slots[i] : -HOST_WORD_SIZE;

		if (slot >= 0 || slot % HOST_WORD_SIZE)
			return;
		lowest = slot < lowest ? slot : lowest;
	}
	rule->kind = RULE_PLAIN;
	rule->base_addend = lowest;
	rule->other_reg = (rule->clobbers >> abi->frame_regs[0] % OPW_REGS & 1) << RUN_FRAME0 |
	                  (rule->clobbers >> abi->frame_regs[1] % OPW_REGS & 1) << RUN_FRAME1;
}

/* Where the table knows no rule, the daemon may: generated code has none in any file. */
__noinline int fill_cache(struct scratch *scratch, struct cached_rule *entry, u64 pc)
{
	u32 zero = 0;
	const struct opw_table *table = bpf_map_lookup_elem(&rules, &zero);
	int word = scratch ? find_directory_word(scratch, pc) : -1;

	if (!entry || !table || word < 0)
		return false;
	const struct opw_rule *rule =
		opw_table_find(table, settings.word_mask, word, pc % OPW_PAGE_SIZE);

	if (rule->kind == OPW_RULE_PENDING || rule->kind == OPW_RULE_UNKNOWN)
		return false;
	*entry = (struct cached_rule){ pc, scratch->stamp, *rule };
	mark_if_plain(&scratch->abi, &entry->rule);
	return true;
}

/* Returns NULL on a miss. */
OPW_INLINE const struct opw_rule *find_rule(struct scratch *scratch,
                                            const struct opw_cursor *cursor)
{
	u64 pc = opw_rule_pc(&scratch->abi, cursor);
	struct cached_rule *entry = cache_entry(scratch, pc, cursor->is_caller);

	if (__builtin_expect(entry->pc != pc || entry->stamp != scratch->stamp, false) &&
	    !fill_cache(scratch, entry, pc))
		return NULL;
	return &entry->rule;
}
