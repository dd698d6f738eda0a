/* Finds the code that a core file's process had mapped. */
#pragma once

#include "pp/import/core-file.h"
#include "pp/import/import.h"

typedef struct {
	const OpImport *import;
	const OpCore *core;
	GHashTable *codes; /* OpCode by path and identity, shared by the cores of one import */
	OpSpace *space;
	OpCode *program; /* set by op_core_map_process() */
} OpCoreCode;

/*
 * Fills the space: from the list of mapped files, else from the program and its dynamic linker's
 * list. A file that is missing, or is not the one that ran, is mapped without an image.
 */
void op_core_map_process(OpCoreCode *code);

/* Maps the executable segments of `file`, `bias` above their addresses. */
void op_core_map_file(const OpCoreCode *code, OpCode *file, guint64 bias);

/* Maps the code at `pc` if only the core holds it. Returns whether it did. */
gboolean op_core_map_dumped(const OpCoreCode *code, guint64 pc, gboolean is_caller);
