/* Rules for code that a JIT generated and that keeps frame records: V8's, and HotSpot's with
 * -XX:+PreserveFramePointer. */
#pragma once

#include "kernel/arch.h"
#include "kernel/rule.h"
#include "libop/base/bytes.h"

/* The rule of a frame that is in a call. OPW_RULE_UNKNOWN where frames have no one layout. */
struct opw_rule op_generated_caller_rule(const struct opw_arch *arch);

/*
 * The rule of a frame interrupted at `offset` in `code`, which may be in a prologue, an epilogue
 * or a frameless stub; or OPW_RULE_UNKNOWN. `code` is the function as the JIT announced it if
 * `begins_function`, and otherwise any bytes around the pc: 2 KiB on each side are enough.
 */
struct opw_rule op_generated_top_rule(const struct opw_arch *arch, OpBytes code, gsize offset,
                                      gboolean begins_function);
