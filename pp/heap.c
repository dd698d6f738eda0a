#include "pp/heap.h"

#include <glib.h>
#include <malloc.h>
#include <sys/mman.h>

#define LARGE_PAGE (2 << 20)
#define BEYOND_FIRST_HEAP (256 << 10)

/* The heap up to its first large page, which is set aside untouched. */
static void *volatile skipped;

/*
 * Page faults are a third of a short report, so the start of the heap gets large pages. A fixed
 * threshold also keeps a long report's growing arrays out of the heap, where they leave holes.
 */
void op_heap_prepare(void)
{
	mallopt(M_MMAP_THRESHOLD, LARGE_PAGE);
	mallopt(M_TOP_PAD, 3 * LARGE_PAGE);

	char *first = g_malloc(BEYOND_FIRST_HEAP);
	gsize size = BEYOND_FIRST_HEAP + -((guintptr)first + BEYOND_FIRST_HEAP) % LARGE_PAGE;

	madvise(first + size, (gsize)2 * LARGE_PAGE, MADV_HUGEPAGE);
	skipped = g_realloc(first, size);
}
