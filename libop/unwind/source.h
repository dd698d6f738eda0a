/*
 * Rule sources, and what an architecture tells the unwinder. Everything here is in the image's
 * link-time addresses, without mode bits; only unwinder.c deals in file offsets.
 */
#pragma once

#include "kernel/rule.h"
#include "libop/base/bytes.h"
#include "libop/unwind/unwinder.h"

/* A rule that holds for the addresses [start, end). */
typedef struct {
	guint64 start;
	guint64 end;
	struct opw_rule rule;
} OpSpan;

/* One image, as its sources share it. */
typedef struct OpTarget OpTarget;

/* Only `spans` is required. Without `open`, the state is NULL. */
typedef struct {
	gboolean is_slow; /* OP_RULES_QUICK stops here, unless `open` returns NULL */
	/* Called when first needed. Returns NULL if the image has nothing for this source. */
	void *(*open)(OpTarget *target);
	void (*free)(void *state);
	gsize (*size)(const void *state);
	/*
	 * Appends what it knows of [start, end), ascending. The unwinder trims spans to that range
	 * and asks the next source about the gaps. A span of OPW_RULE_UNKNOWN is final.
	 */
	void (*spans)(OpTarget *target, void *state, guint64 start, guint64 end, GArray *spans);
	/* Finds the bounds of the function at `address`. */
	gboolean (*function)(OpTarget *target, void *state, guint64 address, guint64 *start,
	                     guint64 *end);
} OpRuleSource;

/* The code of a signal trampoline. */
typedef struct {
	guint32 units[9]; /* instructions, or pieces of them, in the code's byte order */
	guint8 unit_size; /* 1, 2 or 4 bytes */
	guint8 unit_count;
	guint8 popped;      /* bytes by which the first unit moves the stack pointer up */
	gint32 base_offset; /* from the stack pointer at its start to the base of opw_arch.signal */
	guint8 entry_at;    /* if not 0: no signal's, but where makecontext's functions return to */
} OpTrampoline;

typedef struct OpDecoder OpDecoder;

/* An architecture's part in unwinding. backends.c lists them. */
typedef struct {
	const OpRuleSource *const *sources; /* best first; ends with NULL */
	const OpTrampoline *trampolines;    /* for op_source_trampolines; ends with a zeroed one */
	/*
	 * Whether a call returns to `address`; when in doubt, TRUE. `callee` arrives as 0, and gets
	 * the target plus its mode if the code leaves no doubt of it. The unwinder itself accepts
	 * signal trampolines and OPW_RULE_ENTRY code.
	 */
	gboolean (*follows_call)(OpTarget *target, guint64 address, guint64 *callee);
	const OpDecoder *(*decoder)(OpTarget *target);
	/*
	 * Optional, where .eh_frame has nearly every function and decoding is slow. Tells whether
	 * any bytes of `code`, which lies at `address`, read as a jump into [start, end), or as one
	 * that may lead anywhere.
	 */
	OpCallFit (*seems_to_jump)(OpBytes code, guint64 address, guint64 start, guint64 end);
} OpBackend;

const OpBackend *op_backend_for(const struct opw_arch *arch);

/* Sources for every architecture. */
extern const OpRuleSource op_source_eh_frame;
extern const OpRuleSource op_source_debug_frame; /* of the image, else of its debug file */
extern const OpRuleSource op_source_go; /* goes first: Go's own CFI ignores stack switches */
extern const OpRuleSource op_source_trampolines;

/* For an address that .eh_frame does not cover, finds how far that holds on either side. */
gboolean op_eh_frame_gap(OpTarget *target, guint64 address, guint64 *start, guint64 *end);
/* Finds the starts of functions on either side of `address`, from the index alone. */
gboolean op_eh_frame_neighbours(OpTarget *target, guint64 address, guint64 *start, guint64 *next);

/* Whether this slot of the GOT is for a standard function that does not return. */
gboolean op_import_never_returns(OpTarget *target, guint64 slot);

OpImage *op_target_image(const OpTarget *target);
const struct opw_arch *op_target_arch(const OpTarget *target);
gboolean op_target_has_big_endian_code(const OpTarget *target);
OpImage *op_target_debug_file(OpTarget *target); /* NULL if there is none */

/* Finds where the kernel starts this image. FALSE for a library, whose e_entry means nothing. */
gboolean op_target_entry(OpTarget *target, guint64 *address);

/* Finds the first entry of the dynamic section with this tag. */
gboolean op_target_dynamic(OpTarget *target, guint64 tag, guint64 *value);

/* Finds the executable segment that holds `address`. */
gboolean op_target_code_range(const OpTarget *target, guint64 address, guint64 *start,
                              guint64 *end);

/*
 * Reads loaded bytes, up to the end of their segment; small reads are cached. Returns a cursor
 * over what was read into `buffer`, in the image's byte order.
 */
OpBytes op_target_read(OpTarget *target, guint64 address, void *buffer, gsize size);

/* For a source that builds on another. The state is NULL if that source has nothing. */
void *op_target_state(OpTarget *target, const OpRuleSource *source);
/* Appends that source's spans, trimmed to [start, end). */
void op_target_spans(OpTarget *target, const OpRuleSource *source, guint64 start, guint64 end,
                     GArray *spans);
gboolean op_target_function(OpTarget *target, const OpRuleSource *source, guint64 address,
                            guint64 *start, guint64 *end);

/* Appends a span, or lengthens the last one. An empty span is dropped. */
void op_spans_add(GArray *spans, guint64 start, guint64 end, const struct opw_rule *rule);
