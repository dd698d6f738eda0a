/*
 * Drives the walker in the kernel. Each step is a global function, which the verifier checks once
 * however often it is called; that needs neither bpf_loop nor tail calls.
 */
#pragma once

#include "kernel/hook-maps.bpf.h"
#include "kernel/walk.h"

/* Below the stack pointer a leaf may keep registers, and an epilogue's rule may still look. */
#define RED_ZONE 128
#define STEPS_IN_A_ROUND 33
/* A snapshot crosses this many untouched pages before it takes them for the stack's end. */
#define MAX_ABSENT_PAGES 18

OPW_INLINE u64 *record_word(struct scratch *scratch, u64 index)
{
	OPW_OPAQUE(index);
	return index < OPW_MAX_KERNEL_FRAMES + OPW_MAX_CALLERS + 2 ? &scratch->record.words[index]
	                                                           : NULL;
}

OPW_INLINE u32 bytes_left_in_page(u64 address)
{
	return OPW_PAGE_SIZE - address % OPW_PAGE_SIZE;
}

/* Copies the page of `address` into the window, less the part that the walk has left behind. */
__noinline int move_window(struct scratch *scratch, u64 address)
{
	if (!scratch)
		return false;
	struct window *window = &scratch->window;
	u64 start = address & -OPW_PAGE_SIZE;
	u64 lowest = (scratch->cursor.regs[scratch->abi.sp % OPW_REGS] - RED_ZONE) & -8;
	u32 half = address / OPW_PAGE_SIZE % 2;

	if (lowest > start && lowest <= address)
		start = lowest;
	u32 size = bytes_left_in_page(start);
	bool is_read = !bpf_probe_read_user(&window->bytes[start % (2 * OPW_PAGE_SIZE)], size,
	                                    (void *)start);

	window->halves[half].start = start;
	window->halves[half].size = is_read ? size : 0;
	return is_read;
}

OPW_INLINE bool opw_read(void *memory, u64 address, u32 size, u64 *value)
{
	struct scratch *scratch = memory;
	struct window *window = &scratch->window;
	u32 half = address / OPW_PAGE_SIZE % 2;

	if (address & (size - 1))
		return false;
	if (address - window->halves[half].start >= window->halves[half].size &&
	    !move_window(scratch, address))
		return false;
	if (size == 8)
		*value = *(u64 *)&window->bytes[address & (2 * OPW_PAGE_SIZE - 8)];
	else
		*value = *(u32 *)&window->bytes[address & (2 * OPW_PAGE_SIZE - 4)];
	return true;
}

OPW_INLINE u64 rule_pc(const struct scratch *scratch)
{
	return opw_rule_pc(&scratch->abi, &scratch->cursor);
}

OPW_INLINE struct cached_rule *cache_entry(struct scratch *scratch)
{
	return &scratch->cache[(rule_pc(scratch) + scratch->stamp) * 0x9e3779b97f4a7c15 >>
	                       (64 - CACHE_BITS)];
}

/* Returns the rule table's word for the cursor's page, or -1. */
__noinline int find_directory_word(struct scratch *scratch)
{
	if (!scratch)
		return -1;
	const volatile struct opw_space *space = bpf_map_lookup_elem(&spaces, &scratch->slot);
	u64 pc = rule_pc(scratch);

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

/* Where the table knows no rule, the daemon may: generated code has none in any file. */
__noinline int fill_cache(struct scratch *scratch)
{
	u32 zero = 0;
	const struct opw_table *table = bpf_map_lookup_elem(&rules, &zero);
	int word = find_directory_word(scratch);

	if (!scratch || !table || word < 0)
		return false;
	const struct opw_rule *rule =
		opw_table_find(table, settings.word_mask, word, rule_pc(scratch) % OPW_PAGE_SIZE);
	struct cached_rule *entry = cache_entry(scratch);

	if (rule->kind == OPW_RULE_PENDING || rule->kind == OPW_RULE_UNKNOWN)
		return false;
	entry->pc = rule_pc(scratch);
	entry->stamp = scratch->stamp;
	entry->rule = *rule;
	return true;
}

__noinline int step_over_signal(struct scratch *scratch)
{
	if (!scratch)
		return OPW_END_BAD_FRAME;
	return opw_step_signal(&arches[scratch->is_compat % 2], &scratch->cursor,
	                       &cache_entry(scratch)->rule, scratch);
}

/* Records the cursor's frame and moves to its caller. Returns whether the walk goes on. */
__noinline int step(struct scratch *scratch)
{
	if (!scratch)
		return false;
	struct opw_sample *sample = &scratch->record.sample;
	struct opw_cursor *cursor = &scratch->cursor;
	struct cached_rule *entry = cache_entry(scratch);
	u64 *pc = record_word(scratch, sample->kernel_count + sample->user_count);
	enum opw_end end;

	if (!pc || sample->user_count == settings.frame_limit) {
		sample->end = OPW_END_DEPTH_LIMIT;
		return false;
	}
	if ((entry->pc != rule_pc(scratch) || entry->stamp != scratch->stamp) &&
	    !fill_cache(scratch))
		return false;
	sample->user_count++;
	if (entry->rule.kind == OPW_RULE_FRAME) {
		*pc = cursor->pc | (u64)(cursor->is_caller ^ 1) << 63;
		end = opw_step_frame(&scratch->abi, cursor, &entry->rule, scratch);
	} else if (entry->rule.kind == OPW_RULE_SIGNAL) {
		*pc = opw_frame_pc(&scratch->abi, cursor, &entry->rule) | OPW_PC_NOT_A_CALL;
		end = step_over_signal(scratch);
	} else {
		*pc = cursor->pc | (u64)(cursor->is_caller ^ 1) << 63;
		end = opw_end_at(&entry->rule);
	}
	sample->end = end;
	return sample->end == OPW_WALKING;
}

__noinline int take_round_of_steps(struct scratch *scratch)
{
#pragma nounroll
	for (int i = 0; i < STEPS_IN_A_ROUND; i++) {
		if (!step(scratch))
			return false;
	}
	return true;
}

/* Leaves the sample's end at OPW_WALKING on a miss. */
__noinline int walk(struct scratch *scratch)
{
#pragma nounroll
	for (int i = 0; i <= (OPW_MAX_CALLERS + 1) / STEPS_IN_A_ROUND; i++) {
		if (!take_round_of_steps(scratch))
			break;
	}
	return 0;
}

/* Appends the rest of the page of `address` to the record. Returns 1, 0 if absent, -1 if full. */
__noinline int append_page(struct scratch *scratch, u64 address)
{
	if (!scratch)
		return -1;
	u64 at = scratch->record_size;
	u32 size = bytes_left_in_page(address);

	if (at > OPW_MAX_RECORD || at + size > OPW_MAX_RECORD)
		return -1;
	if (bpf_probe_read_user(&scratch->record.bytes[at], size, (void *)address))
		return 0;
	scratch->record_size += size;
	return 1;
}

__noinline int append_snapshot(struct scratch *scratch)
{
	if (!scratch)
		return 0;
	struct opw_sample *sample = &scratch->record.sample;
	struct opw_snapshot *snapshot =
		(void *)record_word(scratch, sample->kernel_count + sample->user_count);
	u64 address = (scratch->cursor.regs[scratch->abi.sp % OPW_REGS] - RED_ZONE) & -8;

	if (!snapshot)
		return 0;
	snapshot->cursor = scratch->cursor;
	snapshot->start = address;
	snapshot->present = 0;
	scratch->record_size += sizeof(*snapshot);
	scratch->copied = scratch->absent = 0;
#pragma nounroll
	for (int page = 0; page < 64; page++) {
		int result = append_page(scratch, address);

		if (result < 0)
			break;
		snapshot->present |= (u64)result << page;
		scratch->copied += result;
		scratch->absent = (scratch->absent + 1) * (1 - result);
		if (scratch->copied > settings.snapshot_pages || scratch->absent > MAX_ABSENT_PAGES)
			break;
		address += bytes_left_in_page(address);
	}
	return 0;
}
