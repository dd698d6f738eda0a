#include "pp/heap.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#define LARGE_PAGE ((gsize)2 << 20)
#define BEYOND_FIRST_HEAP (256 << 10)
#define HEAP_PAGES 8

/* The heap up to its first large page, which is set aside untouched. */
static void *volatile skipped;

/* A fixed threshold keeps a report's growing arrays out of the heap, where they leave holes. */
void op_heap_prepare(void)
{
	mallopt(M_MMAP_THRESHOLD, LARGE_PAGE);
	mallopt(M_TOP_PAD, (HEAP_PAGES + 1) * LARGE_PAGE);

	char *first = g_malloc(BEYOND_FIRST_HEAP);
	gsize size = BEYOND_FIRST_HEAP + -((guintptr)first + BEYOND_FIRST_HEAP) % LARGE_PAGE;

	madvise(first + size, HEAP_PAGES * LARGE_PAGE, MADV_HUGEPAGE);
	skipped = g_realloc(first, size);
}

/* The advice covers the whole mapping: realloc() could not move one that had been split. */
void *op_heap_on_large_pages(void *block)
{
	gsize size = malloc_usable_size(block);
	gsize skew = (guintptr)block % getpagesize();

	if (size >= LARGE_PAGE)
		madvise((char *)block - skew, size + skew, MADV_HUGEPAGE);
	return block;
}
