/* After a miss, adds to the record what the daemon needs to finish the walk. */
#pragma once

#include "kernel/hook-window.bpf.h"

/* A snapshot crosses this many untouched pages before it takes them for the stack's end. */
#define MAX_ABSENT_PAGES 18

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
