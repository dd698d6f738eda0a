/* Follows the perf map or the jitdump of a running process. */
#pragma once

#include "libop/track/jitlog.h"
#include "libop/track/process.h"

typedef struct OpJitFile OpJitFile;

OpJitFile *op_jit_file_new(guint32 pid);
void op_jit_file_free(OpJitFile *file);

/*
 * Reads what has been written into `log`, unless the last look came after `time`. A long file is
 * read in turns; until the last, this returns FALSE, and the log's names may be outdated.
 */
gboolean op_jit_file_poll(OpJitFile *file, const OpProcess *process, guint64 time,
                          gboolean is_awaited, OpJitLog *log);

/* Whether it is a jitdump, which runtimes write in large pieces, long after the events. */
gboolean op_jit_file_lags(const OpJitFile *file);
