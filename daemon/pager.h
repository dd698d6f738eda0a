/* The daemon's side of the hook's walks: checks them, finishes misses, and pages rules in. */
#pragma once

#include "daemon/hook.h"
#include "libop/track/tracker.h"

typedef struct OpPager OpPager;

OpPager *op_pager_new(const OpHookTables *tables);
void op_pager_free(OpPager *pager);

/* The table that the hook reads. */
OpRuleTable *op_pager_rules(const OpPager *pager);

/* For OpProcessHooks. */
void op_pager_begin(OpPager *pager, OpProcess *process);
void op_pager_remap(OpPager *pager, OpProcess *process);
void op_pager_end(OpPager *pager, OpProcess *process);

/* Keeps a record whose sample goes on in the next one, and returns whether it was such. */
gboolean op_pager_hold(OpPager *pager, const OpRecord *record);

/* Makes the stack of the hook's sample. Returns whether the hook had finished it alone. */
gboolean op_pager_unwind(OpPager *pager, OpTracker *tracker, OpProcess *process,
                         const OpRecord *record, OpStack *stack);
