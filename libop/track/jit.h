/*
 * The frames of one process in generated code. A JIT may tell a name long after the code ran, and
 * may reuse an address, so each stretch of samples at an address is stored under a version of its
 * own, and named once the name is certain.
 */
#pragma once

#include "libop/samples/writer.h"
#include "libop/track/jitlog.h"
#include "libop/track/process.h"

/* Returns `process->jit`, making it first if need be. Unless `is_live`, there are no names. */
OpJit *op_jit_of(OpProcess *process, OpWriter *writer, gboolean is_live);
/* Writes the names that are still owed. */
void op_jit_free(OpJit *jit);

/* For an import to fill, before the first sample. */
OpJitLog *op_jit_log(OpJit *jit);

/* The unwind rule at the cursor, for a sample at `time`; or OPW_RULE_UNKNOWN. */
struct opw_rule op_jit_rule(OpJit *jit, const struct opw_arch *arch, const OpMapping *mapping,
                            const struct opw_cursor *cursor, guint64 time);

OpFrame op_jit_place(OpJit *jit, const OpMapping *mapping, guint64 pc, guint64 time);

/* Writes the names that have become certain; with `all`, the best that is known of every one. */
void op_jit_settle(OpJit *jit, gboolean all);
