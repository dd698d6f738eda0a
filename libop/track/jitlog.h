/* What a JIT has told of its code over time, through a perf map or a jitdump. */
#pragma once

#include "libop/base/bytes.h"

/* A log keeps this many functions, fewer if their names are long, then drops the older half. */
#define OP_JIT_MAX_FUNCTIONS (1 << 18)
#define OP_JIT_MAX_NAME 1024

typedef struct {
	guint64 start;
	guint64 end;
	guint64 earliest; /* it was put there between these times */
	guint64 latest;
	guint64 serial; /* from 1 */
	char name[];
} OpJitFunction;

typedef struct OpJitLog OpJitLog;

OpJitLog *op_jit_log_new(void);
void op_jit_log_free(OpJitLog *log);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpJitLog, op_jit_log_free)

/*
 * Each reads on in its file and returns how many bytes it has dealt with; the rest is to be
 * offered again with more behind it. A perf map has no times: its lines were written between
 * `earliest` and `latest`. A jitdump's count may pass the end of `bytes`, to skip machine code.
 */
guint64 op_jit_log_read_map(OpJitLog *log, OpBytes bytes, guint64 earliest, guint64 latest);
guint64 op_jit_log_read_dump(OpJitLog *log, OpBytes bytes, guint64 earliest, guint64 latest);

/* The function that was at `address` for all of [first, last], or NULL if that is not certain. */
const OpJitFunction *op_jit_log_find(const OpJitLog *log, guint64 address, guint64 first,
                                     guint64 last);
