/* Opens the files that running processes have mapped, each once, and only the very file. */
#pragma once

#include "libop/track/record.h"
#include "libop/unwind/code.h"

typedef struct OpFiles OpFiles;

OpFiles *op_files_new(void);
void op_files_free(OpFiles *files);

/* For OpProcessHooks. A process that `has_many` mappings gets only half of the descriptors. */
OpCode *op_files_open(OpFiles *files, guint32 tid, const OpMapRecord *map, guint64 time,
                      gboolean has_many);

/* Whether no file has had to be opened for a while, so that the next programs are likely known. */
gboolean op_files_are_settled(const OpFiles *files, guint64 now);

/* Closes files that no process has used for a while, and bounds the memory of unwinders. */
void op_files_sweep(OpFiles *files);
