/* The inside of an OpProfile, for the files that build it. */
#pragma once

#include "pp/profile.h"
#include "pp/set.h"
#include "pp/spec.h"
#include "pp/stack-tree.h"

typedef struct {
	OpFunction public;
	OpSourceFrame first_place; /* of an inlined function: the lowest line that was seen */
	gboolean is_wanted;        /* by -i and -e */
	gboolean is_focused;       /* by --focus */
} OpModelFunction;

/* A recorded frame as the view sees it: a location, and one more for each inlined call. */
typedef struct {
	guint32 first;  /* in OpModel.chains, outermost first; or the only location itself */
	guint32 length; /* 0 until it is known */
} OpChain;

typedef struct {
	guint64 offset;
	guint32 image;
	OpChain chain;
} OpModelFrame;

typedef struct {
	guint32 caller, callee; /* locations */
	guint32 context;
	OpAmount amount;
} OpArc;

typedef enum {
	OP_MARKER_TRUNCATED,
	OP_MARKER_SLEEPING,
	OP_MARKER_RUNNABLE,
	OP_MARKERS
} OpMarker;

#define OP_FEW_PROGRAMS 10

/* What can turn a sample away, beside the tags. */
enum {
	OP_FILTER_DEPENDENT = OP_TAGS + 1,
	OP_FILTER_SYMBOL,
	OP_FILTER_FOCUS,
	OP_FILTER_OTHER_EVENT,
	OP_FILTERS
};

typedef struct {
	OpProfile profile;
	OpSymbolizer *symbolizers[OP_SIDES];
	GStringChunk *strings;
	GPtrArray *images, *applications, *functions;
	GHashTable *image_by_symbols;
	OpProfileImage *marker_image; /* once used */
	OpSet application_keys, function_keys, frames;
	OpSet threads, locations, contexts, rows;
	OpSet arcs;                   /* OpArc: they become rows in the end */
	OpRow waiting_rows[OP_BATCH]; /* not yet in their set, like the next */
	OpArc waiting_arcs[OP_BATCH];
	guint waiting_row_count, waiting_arc_count;
	OpStackTree stacks;
	GArray *chains;              /* guint32: locations */
	GArray *source;              /* OpSourceFrame: scratch */
	guint32 markers[OP_MARKERS]; /* locations plus 1, once used */
	guint64 rejected[OP_SIDES][OP_FILTERS];
	double scales[OPW_MAX_EVENTS]; /* for the multiplexing of the block's events */
	guint64 scaled_run;            /* the start of the run that they belong to */
	gboolean has_imported_pairs;
	OpTimeSpan recorded[OP_SIDES]; /* whatever time: says */
	GPtrArray *programs;           /* a few base names, to offer when nothing was selected */
	const char *other_event;       /* one that needs.first_event left out */
} OpModel;

/* model.c: each of these interns. */
OpModel *op_model_new(const OpQuery *query, const OpNeeds *needs);
const char *op_model_string(OpModel *model, const char *text);
const OpProfileImage *op_model_image(OpModel *model, OpSideIndex side, const OpImageInfo *info);
guint32 op_model_application(OpModel *model, const OpProfileImage *image, const char *comm);
OpChain op_model_chain(OpModel *model, const OpProfileImage *image, guint64 offset);
guint32 op_model_marker(OpModel *model, OpMarker marker);
void op_model_add_row(OpModel *model, guint32 node, guint32 context, OpAmount amount);
void op_model_add_arc(OpModel *model, guint32 caller, guint32 callee, guint32 context,
                      OpAmount amount);
/* Only after this are all rows and arcs in their sets. */
void op_model_flush(OpModel *model);

/* NULL unless op_model_image() has made it. */
const OpProfileImage *op_model_find_image(OpModel *model, OpSideIndex side,
                                          const OpImageInfo *info);

static inline OpModelFrame op_model_frame_key(const OpModel *model, const OpProfileImage *image,
                                              guint64 offset)
{
	return (OpModelFrame){ model->profile.needs.grain == OP_GRAIN_IMAGE ? 0 : offset,
		               image->index };
}

static inline guint32 op_chain_link(const OpModel *model, OpChain chain, guint link)
{
	return chain.length == 1 ? chain.first
	                         : g_array_index(model->chains, guint32, chain.first + link);
}

/* finish.c: fills in the arrays of the profile. Nothing can be added afterwards. */
void op_model_finish(OpModel *model);

static inline const OpModelFunction *op_model_function_at(const OpModel *model, guint32 location)
{
	return (const OpModelFunction *)OP_ITEM(&model->locations, OpLocation, location)->function;
}

/* block.c: adds the samples of `block` that lie in `spans` (OpTimeSpan) and pass the filters. */
gboolean op_model_add_block(OpModel *model, OpSideIndex side, const OpBlock *block,
                            const GArray *spans, guint8 *selected, GError **error);

/* load.c: the profile's number for an event, or OP_ANY with the filter that objects. */
gboolean op_model_event(OpModel *model, OpSideIndex side, const OpEventInfo *info, guint32 *event,
                        guint *objection, GError **error);
