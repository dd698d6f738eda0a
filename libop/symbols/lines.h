/* Source lines and inlined calls, from DWARF through libdw. A unit is read on first use. */
#pragma once

#include "libop/symbols/symbols.h"

typedef struct OpLines OpLines;

/* `shared` is the file that dwz split off, or NULL. `strings` must outlive the result. */
OpLines *op_lines_new(const OpImage *image, const OpImage *shared, GStringChunk *strings,
                      OpDemangle demangle);
void op_lines_free(OpLines *lines);

/* Appends as op_symbols_source() says. The last frame's function may be NULL. */
void op_lines_find(OpLines *lines, guint64 address, GArray *frames);
