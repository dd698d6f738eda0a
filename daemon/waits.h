/* Turns the stack at which a thread was switched out, and its return, into OFF_CPU samples. */
#pragma once

#include "libop/track/tracker.h"

typedef struct OpWaits OpWaits;

typedef void (*OpWaitFunc)(void *data, guint32 pid, guint32 tid, const OpSample *sample,
                           const OpStack *stack);

OpWaits *op_waits_new(OpWaitFunc store, void *data);
void op_waits_free(OpWaits *waits);

void op_waits_begin(OpWaits *waits, const OpRecord *record, const OpSample *sample,
                    const OpStack *stack);
/* Takes in the record of a context switch. */
void op_waits_switch(OpWaits *waits, const OpRecord *record);

/* Stores the time up to `now` of the threads that are still waiting. */
void op_waits_store(OpWaits *waits, guint64 now);
/* After records were lost, it is unknown who is still waiting. */
void op_waits_forget(OpWaits *waits);
