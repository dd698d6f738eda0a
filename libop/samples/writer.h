/*
 * Appends samples to a file, in blocks. Each block stands alone: it has its own images, threads
 * and stacks, so damage costs one block and memory does not grow with the session.
 */
#pragma once

#include "libop/samples/sample.h"

typedef struct OpWriter OpWriter;

/* Copies `run`. Writes nothing before op_writer_set_directory(). */
OpWriter *op_writer_new(const OpRunInfo *run);
void op_writer_free(OpWriter *writer); /* does not flush */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpWriter, op_writer_free)

/* Creates a new file in `directory`, a descriptor, for all later blocks. */
gboolean op_writer_set_directory(OpWriter *writer, int directory, GError **error);

/* Makes what follows a run of its own. Call it between a flush and a new file. */
void op_writer_begin_run(OpWriter *writer, guint64 start_time);

/*
 * Numbers for images and threads hold until the next flush, which changes the epoch (never 0).
 * Equal arguments get equal numbers. Strings are copied.
 */
guint32 op_writer_epoch(const OpWriter *writer);
guint32 op_writer_image(OpWriter *writer, const OpImageInfo *image);
guint32 op_writer_thread(OpWriter *writer, const OpThread *thread);

/* `frames` begins with the sampled one, and has at least one. This is the daemon's hot path. */
void op_writer_add(OpWriter *writer, const OpSample *sample, const OpFrame *frames, guint count);

/*
 * A name may come before or after its samples, in the same file. It may also come in a later file,
 * if it is of generated code or that file has no samples. Repeating one is cheap: it is stored
 * once in each file.
 */
void op_writer_name(OpWriter *writer, guint32 image, const OpName *name);

/* The next block's tally, to add to. */
OpTally *op_writer_tally(OpWriter *writer);

/* Whether the block has reached the size at which it must be flushed. */
gboolean op_writer_is_full(const OpWriter *writer);

/*
 * Writes the block, if it holds anything or the file has none yet; with `sync`, waits for the
 * disk. On failure the file is as it was, and the block's samples go into the next tally as
 * OP_LOSS_DISK_FULL.
 */
gboolean op_writer_flush(OpWriter *writer, gboolean sync, GError **error);
