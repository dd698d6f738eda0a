/* Reads instructions and jump tables, within a budget. */
#pragma once

#include "libop/unwind/flow/decoder.h"

typedef struct {
	OpTarget *target;
	const OpDecoder *decoder;
	gint64 budget; /* instructions and table entries that may still be read */
	guint64 misalignment;
	guint64 window_address;
	gsize whole; /* any instruction that begins before this offset ends in the window */
	OpBytes window;
	guint8 window_bytes[1024];
} OpInsnReader;

/* Where the reading of a jump table stands. */
typedef struct {
	const OpJumpTable *table;
	guint index;
	guint64 end;   /* of the entries read */
	guint64 limit; /* the lowest target after the table, which it cannot go beyond */
} OpCases;

void op_insn_reader_init(OpInsnReader *reader, OpTarget *target, const OpDecoder *decoder,
                         gint64 budget);

/* Returns FALSE for what is no instruction, and once the budget is spent. */
gboolean op_read_insn(OpInsnReader *reader, guint64 address, guint mode, OpInsn *insn);

static inline OpCases op_cases(const OpJumpTable *table)
{
	return (OpCases){ table, 0, table->address, G_MAXUINT64 };
}

gboolean op_read_case(OpInsnReader *reader, OpCases *cases, guint64 *target);
