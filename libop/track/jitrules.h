/* Unwind rules for a running process's generated code, from the code itself. */
#pragma once

#include "libop/track/jitlog.h"
#include "libop/track/process.h"

/* Whether the process is a runtime known to keep a frame record in all that it generates. */
gboolean op_jit_keeps_records(const OpProcess *process);

/*
 * The rule at the cursor, or OPW_RULE_UNKNOWN. `function` is what the JIT has announced there, or
 * NULL. Unless the runtime `keeps_records`, only announced code gets a rule.
 */
struct opw_rule op_jit_find_rule(guint32 pid, const struct opw_arch *arch, gboolean keeps_records,
                                 const OpMapping *mapping, const OpJitFunction *function,
                                 const struct opw_cursor *cursor);
