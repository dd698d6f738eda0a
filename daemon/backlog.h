/*
 * A thread that empties the rings into memory while the daemon is busy. Each of perf's snapshots
 * takes 64 KiB of a ring, however little stack there was, so a ring holds only moments of them;
 * working out rules can take longer than that.
 */
#pragma once

#include "daemon/rings.h"

typedef struct OpBacklog OpBacklog;

/* The thread calls the reader's `attributes`, and nothing else of it. */
OpBacklog *op_backlog_new(OpRings *rings, const OpRingReader *reader);
void op_backlog_free(OpBacklog *backlog);

/* The same as the rings' own, but that a drain may read a little past `time`. */
int op_backlog_fd(const OpBacklog *backlog);
void op_backlog_drain(OpBacklog *backlog, guint64 time);
gboolean op_backlog_foresees_change(OpBacklog *backlog, guint32 pid);
