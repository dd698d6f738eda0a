/* An address space's executable mappings, and the walk through them outside the kernel. */
#pragma once

#include "kernel/cursor.h"
#include "libop/base/bytes.h"
#include "libop/unwind/table.h"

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
	gboolean is_cut; /* the stack may go on beyond the pieces */
	guint64 top;     /* where mappings are added on demand: an address on the first stack */
	guint64 *missed; /* optional: receives each address that a walk finds in no piece */
} OpMemory;

/* Gives the rule for code that has none in a file, or leaves `rule` as it is. */
typedef void (*OpGeneratedFunc)(void *data, const OpMapping *mapping,
                                const struct opw_cursor *cursor, struct opw_rule *rule);

typedef struct OpSpace OpSpace;

/* `rules` must outlive the space and its copies. */
OpSpace *op_space_new(OpRuleTable *rules);
OpSpace *op_space_copy(const OpSpace *space);
void op_space_free(OpSpace *space);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpSpace, op_space_free)

/* A copy does not inherit this. */
void op_space_set_generated(OpSpace *space, OpGeneratedFunc func, void *data);

/* Takes a reference to the code. Returns whether the mapping replaced different code. */
gboolean op_space_map(OpSpace *space, const OpMapping *mapping, guint64 time);
const OpMapping *op_space_find(const OpSpace *space, guint64 address);
const OpMapping *op_space_mappings(const OpSpace *space, guint *count);

static inline guint64 op_mapping_offset(const OpMapping *mapping, guint64 address)
{
	return address - mapping->start + mapping->offset;
}

/* The same as op_space_find(), for a run of addresses that mostly share a mapping. */
static inline const OpMapping *op_space_find_near(const OpSpace *space, const OpMapping *last,
                                                  guint64 address)
{
	return last && address >= last->start && address < last->end
	               ? last
	               : op_space_find(space, address);
}

/*
 * Whether a call lies at `pc`, which is a return address less opw_abi.call_back, and can have led
 * to the frame at `callee`. That may be 0 if it is not known.
 */
gboolean op_space_is_call(const OpSpace *space, const struct opw_abi *abi, const OpMapping *mapping,
                          guint64 pc, guint64 callee);

/*
 * A walk that ends in nonsense may have gone wrong a step earlier. Drops the last of `pcs` after
 * such an end, unless it is a call that is seen to lead to the frame before it.
 */
void op_space_retract(const OpSpace *space, const struct opw_abi *abi, enum opw_end end,
                      const guint64 *pcs, guint *count);

/*
 * Appends to `pcs`, which holds `*count` and has room for `limit`, the cursor's pc and then its
 * callers', each inside the call. A walk may go on from where the hook stopped.
 */
enum opw_end op_space_walk(const OpSpace *space, const struct opw_arch *arch,
                           struct opw_cursor *cursor, const OpMemory *memory, guint64 *pcs,
                           guint *count, guint limit);
