/* C++ and Rust names as programmers write them. */
#pragma once

#include "libop/symbols/symbols.h"

/* Returns `name` itself if it is not mangled, else a string in `strings`. Keeps an "@plt". */
const char *op_demangle(GStringChunk *strings, const char *name, OpDemangle style);
