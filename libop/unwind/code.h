/* Something that processes map and run, shared between them, with the rules worked out so far. */
#pragma once

#include "libop/samples/sample.h"
#include "libop/unwind/unwinder.h"

typedef struct OpCode OpCode;

/* Takes `image`, which is NULL where there is none to read. `root` is for debug files. */
OpCode *op_code_new(OpImageKind kind, const char *path, OpImage *image, const char *root);
OpCode *op_code_ref(OpCode *code);
void op_code_unref(OpCode *code);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpCode, op_code_unref)

const OpImageInfo *op_code_info(OpCode *code);
