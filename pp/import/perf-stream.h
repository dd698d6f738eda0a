/* The records of a perf.data file: decompressed, decoded and put in the order of their times. */
#pragma once

#include "pp/import/perf-header.h"

/* `event` indexes OpPerfHeader.events. */
typedef gboolean (*OpPerfRecordFunc)(void *data, const OpRecord *record, guint event,
                                     GError **error);

/* Adds to `header` what a pipe tells of it, and sets `lost` to the samples that perf lost. */
gboolean op_perf_stream_read(const OpInput *input, OpPerfHeader *header, OpPerfRecordFunc func,
                             void *data, guint64 *lost, GError **error);
