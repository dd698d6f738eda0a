/*
 * The one model that every report reads: the selected samples, named and added up.
 *
 *   row -> context (event, application, thread, ...)
 *       -> node -> its caller's node -> ...
 *            `-> location -> function -> image
 *
 * A view says in OpNeeds what it tells apart; all else is merged while the blocks stream by.
 * Names are raw: make them harmless (libop/base/text.h) when printing.
 */
#pragma once

#include "libop/samples/reader.h"
#include "libop/symbols/symbols.h"
#include "pp/query.h"

/* In place of an index or a number that the view did not ask for. */
#define OP_ANY G_MAXUINT32

typedef enum {
	OP_STACKS_NONE,  /* only the sampled frame: no node has a parent */
	OP_STACKS_PAIRS, /* those rows, and two-node rows (OpContext.is_arc) for adjacent frames */
	/* A cut stack begins with [truncated]; a wait ends in [sleeping] or [runnable]. */
	OP_STACKS_WHOLE,
} OpStacks;

typedef enum {
	OP_GRAIN_IMAGE, /* one function stands for each image, and no file is opened */
	OP_GRAIN_FUNCTION,
	OP_GRAIN_ADDRESS,
} OpGrain;

typedef struct {
	OpStacks stacks;
	OpGrain grain;
	gboolean inlines;      /* inlined calls are frames; --inline turns this on as well */
	gboolean lines;        /* with OP_GRAIN_ADDRESS: fill in OpLocation.file and .line */
	gboolean threads;      /* fill in OpContext.thread */
	gboolean cpus;         /* fill in OpContext.cpu */
	gboolean as_separated; /* fill in either if the recording's --separate asked for it */
	gboolean by_name;      /* functions of one name are one, whatever their image */
	gboolean first_event;  /* leave out all other events */
	guint time_buckets;    /* cut each side's span into this many and fill in .bucket */
} OpNeeds;

/* Print counts; take shares from weights. */
typedef struct {
	guint64 count; /* samples, or microseconds for OP_UNIT_WAIT_MICROSECONDS */
	double weight; /* the sum of their periods, scaled for multiplexing */
} OpAmount;

typedef struct {
	guint32 index;
	OpImageInfo info;
	const char *base_name;
	OpSymbols *symbols; /* NULL for the image of the markers, whose path is "" */
	gboolean is_kernel;
} OpProfileImage;

typedef struct {
	guint32 index;
	const char *name;
	const OpProfileImage *image;
	const OpSymbol *symbol; /* that holds the code; NULL for markers and at OP_GRAIN_IMAGE */
	gboolean is_inlined;    /* all inlined copies in one image are one function */
	gboolean is_marker;     /* [truncated], [sleeping], [runnable] */
	/* In a differential: the first function with this name in an image of this base name. */
	guint32 peer;
} OpFunction;

/* Below OP_GRAIN_ADDRESS, each function has one. An inlined call has its caller's address. */
typedef struct {
	const OpFunction *function;
	guint64 offset;   /* in the file */
	guint64 address;  /* as the file's symbols have it; a caller's lies inside its call */
	const char *file; /* or NULL. Without inline frames, the innermost place of the address */
	guint line;
} OpLocation;

/* A parent comes before its children. All contexts and both sides share the tree. */
typedef struct {
	guint32 parent; /* or OP_NO_NODE */
	guint32 location;
} OpProfileNode;

typedef struct {
	guint32 index;
	const char *name; /* the program's base name, or a kernel thread's comm */
	const OpProfileImage *image;
} OpApplication;

typedef struct {
	const char *host;
	const char *comm;
	guint32 pid;
	guint32 tid;
} OpProfileThread;

typedef struct {
	guint32 application;
	guint32 thread; /* or OP_ANY, like the next two */
	guint32 cpu;
	guint32 bucket;
	guint8 event;
	guint8 side;        /* OpSideIndex */
	guint8 is_runnable; /* a wait for a CPU, not a sleep */
	guint8 is_arc;      /* a caller-callee pair, which is nobody's own time */
} OpContext;

/* No two rows have the same node and context. */
typedef struct {
	guint32 node; /* the innermost */
	guint32 context;
	OpAmount amount;
} OpRow;

/* Reports tell at most this many events apart. */
#define OP_MAX_PROFILE_EVENTS 64

typedef struct {
	guint64 samples;
	OpAmount amount;    /* the sum of its rows, arcs aside */
	OpAmount unfocused; /* the same, before --focus */
	double periods;     /* amount.weight without the scaling */
	guint64 runnable;   /* the part of amount.count that was a wait for a CPU */
	guint64 exact;      /* the counter's total, where `running` is not 0 */
	guint64 enabled;
	guint64 running;
} OpEventTotal;

/* Samples are those selected. Losses have no thread or image, so only time: narrows them. */
typedef struct {
	guint64 samples;
	guint64 truncated;
	guint64 ends[OPW_ENDS];
	guint64 by_hook;
	guint64 lost;
	guint64 losses[OP_LOSSES];
	guint64 damaged_parts;
	guint64 throttles;
	guint64 untracked_tasks;
	gboolean is_partial; /* some samples were left out, so exact totals do not apply */
} OpHealth;

typedef struct {
	const OpSelection *selection; /* with the directories that were read */
	GPtrArray *runs;              /* OpRunInfo *, at least one */
	guint64 start, end;           /* of the selected time, in nanoseconds since the epoch */
	OpEventTotal events[OP_MAX_PROFILE_EVENTS];
	OpHealth health;
} OpSide;

typedef struct {
	OpNeeds needs; /* as they came out: with --inline and as_separated applied */
	const OpQuery *query;
	guint side_count; /* 2 in a differential */
	OpSide sides[OP_SIDES];
	OpEventInfo events[OP_MAX_PROFILE_EVENTS]; /* those selected, even if without samples */
	guint event_count;

	const OpProfileImage *const *images; /* of applications and of frames */
	const OpApplication *const *applications;
	const OpFunction *const *functions;
	const OpProfileThread *threads;
	const OpLocation *locations;
	const OpProfileNode *nodes;
	const OpContext *contexts;
	const OpRow *rows;
	guint image_count, application_count, function_count, thread_count;
	guint location_count, node_count, context_count, row_count;
} OpProfile;

/* Reads what `query`, which must outlive the profile, selects. Shows progress on a terminal. */
OpProfile *op_profile_load(const OpQuery *query, const OpNeeds *needs, GError **error);
void op_profile_free(OpProfile *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpProfile, op_profile_free)

typedef gboolean (*OpNamesFunc)(void *data, const OpSource *source, const OpBlock *block,
                                GError **error);
/* Calls `func` with the blocks, without their samples, that may name the code of [from, to). */
gboolean op_source_read_names(const OpSource *source, guint64 from, guint64 to, OpNamesFunc func,
                              void *data, GError **error);

/* Fails, with the cause, if a side has no samples, or two sides no event in common. */
gboolean op_profile_require_samples(const OpProfile *profile, GError **error);

/* Warns of missing files, and of loss or truncation that could mislead. Call it last. */
void op_profile_warn(const OpProfile *profile);

/* Says how each event's total changed in a differential, which its shares cannot show. */
void op_profile_tell_change(const OpProfile *profile);

/* The CPU line and a line for each event, as OProfile's reports begin, each after `prefix`. */
void op_profile_describe(const OpProfile *profile, const char *prefix, GString *out);
void op_profile_describe_cpu(const OpProfile *profile, GString *out);
/* `description`, unless NULL, takes the place of the event's own. */
void op_profile_describe_event(const OpProfile *profile, guint index, const char *description,
                               GString *out);

/* The events that a sample stands for: the fixed count, or else the mean period. */
guint64 op_profile_event_count(const OpProfile *profile, guint event);

/* Where a function begins; `file` is NULL if that is unknown. Slow on large programs. */
OpSourceFrame op_function_source(const OpFunction *function);

/* As --health names them. */
const char *op_end_name(enum opw_end end);
const char *op_loss_name(OpLoss loss);
OpLoss op_main_loss(const OpHealth *health);

/* Brings the stacks of `nodes`, which it overwrites, into the cache together. */
void op_profile_prefetch_stacks(const OpProfile *profile, guint32 *nodes, guint count);
/* A row, for a view that follows the stack of each in turn. It fetches those ahead. */
const OpRow *op_profile_row_with_stack(const OpProfile *profile, guint index);

static inline const OpFunction *op_node_function(const OpProfile *profile, guint32 node)
{
	return profile->locations[profile->nodes[node].location].function;
}

static inline void op_amount_add(OpAmount *sum, OpAmount amount)
{
	sum->count += amount.count;
	sum->weight += amount.weight;
}

/* From 0 to 100. */
static inline double op_percent(OpAmount part, OpAmount whole)
{
	return whole.weight > 0 ? 100 * part.weight / whole.weight : 0;
}
