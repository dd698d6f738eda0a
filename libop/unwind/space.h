/* An address space's executable mappings, and the walk through them outside the kernel. */
#pragma once

#include "kernel/cursor.h"
#include "libop/base/bytes.h"
#include "libop/unwind/code.h"

typedef struct {
	guint64 start;
	guint64 end;
	guint64 offset; /* of `start` in the file; for anonymous memory, `start` itself */
	OpCode *code;
	guint64 since; /* when it replaced other code, or 0 */
} OpMapping;

/* A piece of a thread's memory. */
typedef struct {
	guint64 address;
	const guint8 *data;
	gsize size;
} OpPiece;

typedef struct {
	const OpPiece *pieces; /* ascending */
	guint count;
	gboolean big_endian;
	gboolean is_cut; /* the stack may go on beyond the last piece */
} OpMemory;

typedef struct OpSpace OpSpace;

OpSpace *op_space_new(void);
OpSpace *op_space_copy(const OpSpace *space);
void op_space_free(OpSpace *space);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpSpace, op_space_free)

/* Takes a reference to the code. Returns whether the mapping replaced different code. */
gboolean op_space_map(OpSpace *space, const OpMapping *mapping, guint64 time);
const OpMapping *op_space_find(const OpSpace *space, guint64 address);

/*
 * Appends to `pcs`, which holds `*count` and has room for `limit`, the cursor's pc and then its
 * callers', each inside the call. A walk may go on from where the hook stopped: then `*count` is
 * not 0, and the cursor's pc is checked like any caller's.
 */
enum opw_end op_space_walk(const OpSpace *space, const struct opw_arch *arch,
                           struct opw_cursor *cursor, const OpMemory *memory, guint64 *pcs,
                           guint *count, guint limit);
