/* Of several names for one function, the one that a programmer would know. */
#pragma once

#include "libop/symbols/ranges.h"

/* `last` is the last of its equals in the sorted `symbols`, as op_ranges_find() returns it. */
const OpRange *op_best_alias(const GArray *symbols, const OpRange *last);
