/* The counts of a recording, where OProfile's users look for them. */
#pragma once

#include "daemon/recorder.h"

guint64 op_stats_lost(const OpRecorderCounts *counts);

/* Appends the "Nr. WHAT: N" lines to a log. */
void op_stats_log(int log, const OpRecorderCounts *counts);

/* Writes samples/current/stats/, a file for each number. */
gboolean op_stats_write(OpSession *session, const OpRecorderCounts *counts, GError **error);
