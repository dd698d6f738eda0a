/* Page faults are a third of a short report, and misses of the TLB as much of a long one. */
#pragma once

#include <glib.h>

/* Tunes malloc for one report. Call it first. */
void op_heap_prepare(void);

/* Asks for large pages under a block from g_malloc(), if it is big enough. Returns it. */
void *op_heap_on_large_pages(void *block);
