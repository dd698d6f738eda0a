/* Gives the walker the user's stack, copied in a few large pieces. */
#pragma once

#include "kernel/hook-maps.bpf.h"
#include "kernel/walk.h"

/* Below the stack pointer a leaf may keep registers, and an epilogue's rule may still look. */
#define RED_ZONE 128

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
