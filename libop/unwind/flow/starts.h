/* Where an image's own tables say that code lies and that functions begin. */
#pragma once

#include "libop/unwind/flow/decoder.h"

typedef enum {
	OP_START_MODE_0,
	OP_START_MODE_1,
	OP_START_ANY_MODE,
	OP_START_UNSUPPORTED,
	OP_START_NONE,
} OpStartKind;

typedef struct OpStarts OpStarts;

OpStarts *op_starts_new(OpTarget *target, const OpDecoder *decoder);
void op_starts_free(OpStarts *starts);
gsize op_starts_size(const OpStarts *starts);

/* Returns the first start at or after `address`, or G_MAXUINT64. */
guint64 op_starts_next(const OpStarts *starts, guint64 address);
/* Returns the last start at or before `address`, or 0. */
guint64 op_starts_previous(const OpStarts *starts, guint64 address);
OpStartKind op_starts_kind(const OpStarts *starts, guint64 address);

/* Finds the first section of code (without sections, segment) that ends after `address`. */
gboolean op_starts_section(const OpStarts *starts, guint64 address, guint64 *start, guint64 *end);
