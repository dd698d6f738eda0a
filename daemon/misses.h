/* Puts together the copy of a stack that the hook sends on a miss, in one record or several. */
#pragma once

#include "libop/track/record.h"
#include "libop/unwind/space.h"

typedef struct OpMisses OpMisses;

OpMisses *op_misses_new(void);
void op_misses_free(OpMisses *misses);

/* Takes each of the hook's records. Returns whether its sample goes on in the next one. */
gboolean op_misses_hold(OpMisses *misses, const OpRecord *record);

/* For the last record of a miss. The memory lasts while the record does, until the next call. */
OpMemory op_misses_open(OpMisses *misses, const OpRecord *record, struct opw_cursor *cursor);
