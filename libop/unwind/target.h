/* The parts of OpTarget that only the unwinder uses. Sources see source.h. */
#pragma once

#include "libop/unwind/source.h"

OpTarget *op_target_new(OpImage *image, const char *root);
void op_target_free(OpTarget *target);
void op_target_keep_reads(OpTarget *target);
gsize op_target_size(const OpTarget *target);
