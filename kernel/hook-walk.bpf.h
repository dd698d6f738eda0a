/*
 * Drives the walker in the kernel. Each step is a global function, which the verifier checks once
 * however often it is called; that needs neither bpf_loop nor tail calls.
 */
#pragma once

#include "kernel/hook-maps.bpf.h"
#include "kernel/walk.h"

/* Below the stack pointer a leaf may keep registers, and an epilogue's rule may still look. */
#define RED_ZONE 128
#define SAVES_FRAME_REGS (OPW_SAVES_FRAME0 | OPW_SAVES_FRAME1)
/*
 * A kind of rule that only the cache has: an OPW_RULE_FRAME that a run can take. Its slots are
 * words between base_addend and the base.
 */
#define RULE_PLAIN 0x80
#define STEPS_IN_A_RUN 16
#define FIRST_RUNS 16
#define STEPS_IN_A_ROUND 33
/* A snapshot crosses this many untouched pages before it takes them for the stack's end. */
#define MAX_ABSENT_PAGES 18

OPW_INLINE u64 *record_word(struct scratch *scratch, u64 index)
{
	OPW_OPAQUE(index);
	if (index >= OPW_MAX_KERNEL_FRAMES + OPW_MAX_CALLERS + 2)
		return NULL;
	/* Else the address is worked out before the check, which the verifier of 6.1 cannot follow.
	 */
	OPW_OPAQUE(index);
	return &scratch->record.words[index];
}

OPW_INLINE u32 bytes_left_in_page(u64 address)
{
	return OPW_PAGE_SIZE - address % OPW_PAGE_SIZE;
}

OPW_INLINE u64 lowest_live_address(const struct scratch *scratch)
{
	return (scratch->cursor.regs[scratch->abi.sp % OPW_REGS] - RED_ZONE) & -8;
}

OPW_INLINE bool fill_window(struct window *window, u64 start, u64 end)
{
	u64 size = end - start;

	OPW_OPAQUE(size);
	if (size > WINDOW_SIZE || bpf_probe_read_user(window->wide, size, (void *)start))
		return false;
	window->start = start;
	window->size = size;
	return true;
}

/*
 * Copies the rest of the stack if its top is known and near. Else it copies up to the end of the
 * page of `address`: the whole frame if it can, else that page.
 */
OPW_INLINE bool copy_into_window(struct scratch *scratch, u64 address)
{
	u64 lowest = lowest_live_address(scratch), end = address + bytes_left_in_page(address);

	u64 top = lowest + (u32)(scratch->top - lowest);
	struct window *window = &scratch->window;

	window->size = window->wanted = 0;
	if (lowest <= address && ((address < top && fill_window(window, lowest, top)) ||
	                          fill_window(window, lowest, end)))
		return true;
	return fill_window(window, end - OPW_PAGE_SIZE, end);
}

__noinline int move_window(struct scratch *scratch, u64 address)
{
	return scratch && copy_into_window(scratch, address);
}

/* The walker's memory. */
struct reader {
	struct scratch *scratch;
	bool is_checked; /* the frame is known to lie in the window */
};

OPW_INLINE bool opw_read(void *memory, u64 address, u32 size, u64 *value)
{
	const struct reader *reader = memory;
	const struct window *window = &reader->scratch->window;

	if (!reader->is_checked &&
	    (address & (size - 1) ||
	     (address - window->start >= window->size && !move_window(reader->scratch, address))))
		return false;
	if (size == 8)
		*value = window->wide[(address - window->start) % WINDOW_SIZE / 8];
	else
		*value = window->narrow[(address - window->start) % WINDOW_SIZE / 4];
	return true;
}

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

OPW_INLINE u32 tracked_regs(const struct opw_abi *abi)
{
	return 1U << abi->sp % OPW_REGS | 1U << abi->frame_regs[0] % OPW_REGS |
	       1U << abi->frame_regs[1] % OPW_REGS;
}

OPW_INLINE void mark_if_plain(const struct opw_abi *abi, struct opw_rule *rule)
{
	s16 lowest = 0;

	if (rule->kind != OPW_RULE_FRAME || (rule->flags & ~SAVES_FRAME_REGS) != OPW_SAVES_RETURN ||
	    rule->clobbers & tracked_regs(abi) ||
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

__noinline int step_over_signal(struct scratch *scratch, const struct opw_rule *rule)
{
	if (!scratch || !rule)
		return OPW_END_BAD_FRAME;
	return opw_step_signal(&arches[scratch->is_compat % 2], &scratch->cursor, rule,
	                       &(struct reader){ scratch });
}

OPW_INLINE u64 marked_pc(const struct opw_cursor *cursor)
{
	return cursor->pc | (cursor->is_caller ^ 1) * OPW_PC_NOT_A_CALL;
}

/* What a run of plain frames needs of a cursor, under numbers that the compiler knows. */
enum {
	RUN_SP,
	RUN_FRAME0,
	RUN_FRAME1,
	RUN_REGS
};

/* Every fact that is constant here is a branch or a load less in the walker's inlined step. */
OPW_INLINE bool step_plainly(struct scratch *scratch, struct opw_cursor *run,
                             const struct opw_rule *rule, u32 base_reg)
{
	const struct opw_abi abi = { .address_mask = UINT64_MAX,
		                     .code_mask = scratch->abi.code_mask,
		                     .word_size = HOST_WORD_SIZE,
		                     .sp = RUN_SP,
		                     .link = OPW_NO_REG,
		                     .frame_regs = { RUN_FRAME0, RUN_FRAME1 },
		                     .call_back = scratch->abi.call_back };
	const struct opw_rule plain = { .base_offset = rule->base_offset,
		                        .base_reg = base_reg,
		                        .slots = { rule->slots[0], rule->slots[1], rule->slots[2] },
		                        .flags = OPW_SAVES_RETURN |
		                                 (rule->flags & SAVES_FRAME_REGS) };
	struct opw_cursor next = { .pc = run->pc,
		                   .known = run->known,
		                   .is_caller = run->is_caller,
		                   .regs = { run->regs[RUN_SP], run->regs[RUN_FRAME0],
		                             run->regs[RUN_FRAME1] } };
	struct window *window = &scratch->window;
	u64 base = run->regs[base_reg] + rule->base_offset;

	if (base % HOST_WORD_SIZE)
		return false;
	if (base - window->start > window->size || base + rule->base_addend < window->start) {
		window->wanted = base - HOST_WORD_SIZE;
		return false;
	}
	if (opw_step_frame(&abi, &next, &plain, &(struct reader){ scratch, true }) != OPW_WALKING)
		return false;
	run->pc = next.pc;
	run->is_caller = true;
	run->known = next.known;
	run->regs[RUN_SP] = next.regs[RUN_SP];
	run->regs[RUN_FRAME0] = next.regs[RUN_FRAME0];
	run->regs[RUN_FRAME1] = next.regs[RUN_FRAME1];
	return true;
}

/*
 * Walks on for as long as nothing is out of the ordinary, with the cursor in registers and without
 * a call, whose return the kernel's mitigations make as dear as two steps. Returns whether another
 * run would get further.
 */
__noinline int run_over_plain_frames(struct scratch *scratch)
{
	if (!scratch || scratch->abi.word_size != HOST_WORD_SIZE)
		return false;
	if (scratch->window.wanted)
		copy_into_window(scratch, scratch->window.wanted);

	struct opw_sample *sample = &scratch->record.sample;
	struct opw_cursor *cursor = &scratch->cursor;
	const u32 numbers[RUN_REGS] = { scratch->abi.sp % OPW_REGS,
		                        scratch->abi.frame_regs[0] % OPW_REGS,
		                        scratch->abi.frame_regs[1] % OPW_REGS };
	u64 *pcs = record_word(scratch, sample->kernel_count + sample->user_count);
	struct opw_cursor run = { .pc = cursor->pc, .is_caller = cursor->is_caller };
	u32 clobbers = 0, count = 0;

	if (!pcs || sample->user_count + STEPS_IN_A_RUN > settings.frame_limit)
		return false;
#pragma unroll
	for (int i = 0; i < RUN_REGS; i++) {
		run.regs[i] = cursor->regs[numbers[i]];
		run.known |= (cursor->known >> numbers[i] & 1) << i;
	}
#pragma nounroll
	for (; count < STEPS_IN_A_RUN; count++) {
		const struct opw_rule *rule = find_rule(scratch, &run);

		pcs[count] = marked_pc(&run);
		if (!rule)
			break;
		if (rule->kind == OPW_RULE_ENTRY) {
			sample->user_count += count + 1;
			sample->end = OPW_END_ENTRY;
			scratch->top = (run.regs[RUN_SP] + 7) & -8;
			return false;
		}
		if (rule->kind != RULE_PLAIN ||
		    !(__builtin_expect(rule->base_reg == numbers[RUN_SP], true)
		              ? step_plainly(scratch, &run, rule, RUN_SP)
		              : step_plainly(scratch, &run, rule, RUN_FRAME0)))
			break;
		clobbers |= rule->clobbers;
	}
	if (count == 0)
		return false;
	sample->user_count += count;
	cursor->pc = run.pc;
	cursor->is_caller = true;
	cursor->known &= ~(clobbers | tracked_regs(&scratch->abi) | opw_link_bit(&scratch->abi));
#pragma unroll
	for (int i = 0; i < RUN_REGS; i++) {
		cursor->regs[numbers[i]] = run.regs[i];
		cursor->known |= (run.known >> i & 1) << numbers[i];
	}
	return count == STEPS_IN_A_RUN || scratch->window.wanted;
}

/* Records the cursor's frame and moves to its caller. Returns whether the walk goes on. */
__noinline int step(struct scratch *scratch)
{
	if (!scratch || scratch->record.sample.end != OPW_WALKING)
		return false;
	struct opw_sample *sample = &scratch->record.sample;
	struct opw_cursor *cursor = &scratch->cursor;
	u64 *pc = record_word(scratch, sample->kernel_count + sample->user_count);
	enum opw_end end;

	if (!pc || sample->user_count == settings.frame_limit) {
		sample->end = OPW_END_DEPTH_LIMIT;
		return false;
	}
	const struct opw_rule *rule = find_rule(scratch, cursor);

	if (!rule)
		return false;
	sample->user_count++;
	if (rule->kind == OPW_RULE_FRAME || rule->kind == RULE_PLAIN) {
		*pc = marked_pc(cursor);
		end = opw_step_frame(&scratch->abi, cursor, rule, &(struct reader){ scratch });
	} else if (rule->kind == OPW_RULE_SIGNAL) {
		*pc = opw_frame_pc(&scratch->abi, cursor, rule) | OPW_PC_NOT_A_CALL;
		end = step_over_signal(scratch, rule);
	} else {
		*pc = marked_pc(cursor);
		end = opw_end_at(rule);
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
		run_over_plain_frames(scratch);
	}
	return true;
}

__noinline int take_all_steps(struct scratch *scratch)
{
#pragma nounroll
	for (int i = 0; i <= (OPW_MAX_CALLERS + 1) / STEPS_IN_A_ROUND; i++) {
		if (!take_round_of_steps(scratch))
			break;
	}
	return 0;
}

/* Leaves the sample's end at OPW_WALKING on a miss. Most stacks take only runs. */
OPW_INLINE void walk(struct scratch *scratch)
{
	scratch->window.size = 0;
	scratch->window.wanted = scratch->cursor.regs[scratch->abi.sp % OPW_REGS];
#pragma nounroll
	for (int i = 0; i < FIRST_RUNS && run_over_plain_frames(scratch); i++)
		continue;
	if (scratch->record.sample.end == OPW_WALKING)
		take_all_steps(scratch);
}

/* The program's name and a null pointer, here on a 64-bit little-endian machine. */
OPW_INLINE bool ends_like_main_stack(const struct scratch *scratch)
{
	u64 index = (scratch->record_size - sizeof(struct opw_sample)) / 8 - 2;

	OPW_OPAQUE(index);
	index %= 8192;
	u64 last_letters = scratch->record.words[index] >> 40;

	return !scratch->record.words[index + 1] && last_letters >= 0x2020 &&
	       !(last_letters & 0xff8080);
}

/* Appends the rest of the next page to the record. Returns 1, 0 if it is absent, -1 to stop. */
__noinline int append_page(struct scratch *scratch)
{
	if (!scratch || scratch->absent > MAX_ABSENT_PAGES)
		return -1;
	u64 at = scratch->record_size, address = scratch->uncopied;
	u32 size = bytes_left_in_page(address);

	if (at > OPW_MAX_RECORD || at + size > OPW_MAX_RECORD)
		return -1;
	scratch->uncopied += size;
	if (bpf_probe_read_user(&scratch->record.bytes[at], size, (void *)address)) {
		scratch->absent++;
		return 0;
	}
	scratch->record_size += size;
	/* Each absent page costs a fault, so after a likely top one is enough. */
	scratch->absent = ends_like_main_stack(scratch) ? MAX_ABSENT_PAGES : 0;
	return 1;
}

OPW_INLINE u32 size_with_pcs(const struct opw_sample *sample)
{
	return sizeof(*sample) + 8 * (sample->kernel_count + sample->user_count);
}

/* Puts the cursor, and the stack from `uncopied` on, after the sample's pcs. */
__noinline int append_snapshot(struct scratch *scratch)
{
	if (!scratch)
		return 0;
	struct opw_sample *sample = &scratch->record.sample;
	struct opw_snapshot *snapshot =
		(void *)record_word(scratch, sample->kernel_count + sample->user_count);

	if (!snapshot)
		return 0;
	snapshot->cursor = scratch->cursor;
	snapshot->start = scratch->uncopied;
	snapshot->present = 0;
	scratch->record_size = size_with_pcs(sample) + sizeof(*snapshot);
#pragma nounroll
	for (int page = 0; page < 64; page++) {
		int result = append_page(scratch);

		if (result < 0)
			break;
		snapshot->present |= (u64)result << page;
	}
	sample->goes_on = scratch->absent <= MAX_ABSENT_PAGES && scratch->extra_records-- > 0;
	return 0;
}
