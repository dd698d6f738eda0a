/* Finds the programs and the kernel that a perf.data file speaks of, and never others. */
#pragma once

#include "libop/track/kernel.h"
#include "pp/import/perf-header.h"

typedef struct OpPerfCodes OpPerfCodes;

OpPerfCodes *op_perf_codes_new(const OpImport *import, const OpPerfHeader *header);
void op_perf_codes_free(OpPerfCodes *codes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpPerfCodes, op_perf_codes_free)

/* Returns a reference, or NULL for generated code. It was mapped by `time`, since the epoch. */
OpCode *op_perf_codes_open(OpPerfCodes *codes, const OpMapRecord *map, guint64 time);

/* Keeps a copy of a file that has frames, or warns once that it was not found. */
void op_perf_codes_use(OpPerfCodes *codes, OpCode *code);

/* The build id that perf recorded for a mapping, or one of kind OP_IDENTITY_NONE. */
OpIdentity op_perf_build_id(const OpPerfHeader *header, const OpMapRecord *map, const char *name);

/* An identity that no file has, for what cannot be told from another file of its name. */
OpIdentity op_perf_unknown_identity(const OpPerfHeader *header, const char *path);

/* `maps` (OpMapRecord) are those of the kernel and its modules. */
OpKernel *op_perf_kernel_new(const OpImport *import, const OpPerfHeader *header, GArray *maps,
                             GError **error);
