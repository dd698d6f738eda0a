/* The unwind rules of one image, from whichever sources know its code. */
#pragma once

#include "kernel/rule.h"
#include "libop/image/image.h"

typedef struct OpUnwinder OpUnwinder;

/* A rule holds from its file offset up to the next row's. */
typedef struct {
	guint64 offset;
	struct opw_rule rule;
} OpRuleRow;

typedef enum {
	OP_RULES_QUICK,    /* from tables only; what would need more is OPW_RULE_PENDING */
	OP_RULES_THOROUGH, /* never OPW_RULE_PENDING */
} OpRuleEffort;

/* Reads nothing yet. `image` must outlive the unwinder. `root` is for debug files, or NULL. */
OpUnwinder *op_unwinder_new(OpImage *image, const char *root);
void op_unwinder_free(OpUnwinder *unwinder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpUnwinder, op_unwinder_free)

/* For many scattered look-ups: keeps up to 8 MiB of the file, beyond op_unwinder_size(). */
void op_unwinder_keep_reads(OpUnwinder *unwinder);

/*
 * Appends rows (OpRuleRow) that cover the file offsets [start, end) without gaps, the first at
 * `start`. Callers are looked up at the return address minus 1, so the OPW_RULE_SIGNAL of a
 * trampoline begins one byte before it.
 */
void op_unwinder_rows(OpUnwinder *unwinder, guint64 start, guint64 end, OpRuleEffort effort,
                      GArray *rows);

typedef enum {
	OP_CALL_NONE,     /* nothing returns there */
	OP_CALL_STRAYS,   /* a call does, but it cannot have led to the callee */
	OP_CALL_MAY_LEAD, /* the code does not say where it leads */
	OP_CALL_LEADS,
} OpCallFit;

/* It holds for every callee whose pc is from `nearest` to `furthest` bytes past the return site. */
typedef struct {
	OpCallFit fit;
	gint32 nearest;
	gint32 furthest;
} OpCallVerdict;

/* The distance to a callee that is far away. */
#define OP_CALLEE_FAR G_MAXINT32
#define OP_CALLEE_UNKNOWN G_MININT32

/*
 * Whether a frame whose pc is `distance` bytes further on in memory can return to this file offset.
 * Code that gets planted as a return address (a signal trampoline, the start of a context) counts
 * as following a call.
 */
OpCallVerdict op_unwinder_judge_call(OpUnwinder *unwinder, guint64 offset, gint32 distance);

/* Finds the addresses [*start, *end) of the function at `address`, where unwind data gives them. */
gboolean op_unwinder_function(OpUnwinder *unwinder, guint64 address, guint64 *start, guint64 *end);
/* The same from tables alone, without analysis of the code. */
gboolean op_unwinder_listed_function(OpUnwinder *unwinder, guint64 address, guint64 *start,
                                     guint64 *end);

/* Returns the name that Go's tables give the function at `address`, even if stripped; or NULL. */
char *op_unwinder_function_name(OpUnwinder *unwinder, guint64 address);

/* The memory that the unwinder holds on to, in bytes. */
gsize op_unwinder_size(const OpUnwinder *unwinder);
