/* The pieces from which a writer builds a block. */
#pragma once

#include "libop/samples/format.h"

static inline void op_put_number(GString *out, guint64 number)
{
	for (; number >= 0x80; number >>= 7)
		g_string_append_c(out, number | 0x80);
	g_string_append_c(out, number);
}

void op_put_string(GString *out, const char *string);
void op_put_run(GString *out, const OpRunInfo *run);
void op_put_image(GString *out, const OpImageInfo *image);
void op_put_thread(GString *out, const OpThread *thread);
void op_put_tally(GString *out, const OpTally *tally, guint event_count);
