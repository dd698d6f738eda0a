/* The functions of one ELF file: by its symbols, and where it has none, by its unwind data. */
#pragma once

#include "libop/symbols/ranges.h"
#include "libop/symbols/symbols.h"
#include "libop/symbols/symtab.h"

typedef struct OpFunctions OpFunctions;

/* `debug` and `root` may be NULL. The images and `strings` must outlive the result. */
OpFunctions *op_functions_new(OpImage *code, OpImage *debug, const char *root,
                              GStringChunk *strings);
void op_functions_free(OpFunctions *functions);

/* Gives the names of the vDSO's exports to the unnamed functions that they jump to. */
void op_functions_follow_vdso(OpFunctions *functions);

/* The function at `address`: without a name if it has none, and empty if its bounds are unknown. */
OpRange op_functions_find(OpFunctions *functions, guint64 address);

/* NULL if the image has no file. */
OpFunctions *op_symbols_functions(OpSymbols *symbols);

const OpSymtab *op_functions_table(const OpFunctions *functions);
