/* The functions of a profile, sorted, with their callers, callees and addresses. */
#pragma once

#include "pp/columns.h"
#include "pp/format.h"

/* What functions are listed under. Only XML tells threads apart here. */
typedef struct {
	guint32 application; /* an image */
	guint32 pid;
	guint32 tid;
} OpGroup;

typedef struct {
	guint32 entry; /* numbers the pairs of a group and a function */
	const OpGroup *group;
	const OpProfileImage *application;
	const OpProfileImage *image; /* for a marker, the application */
	const OpFunction *function;
	const OpAmount *amounts; /* see OpCell */
	guint64 address;
	const char *file; /* with -g, if known */
	guint line;
	gboolean is_self;     /* among the callees, the function's own samples */
	gboolean is_vanished; /* only the old side has it */
} OpLine;

typedef enum {
	OP_RELATION_CALLERS, /* ascending */
	OP_RELATION_CALLEES, /* descending, the function itself among them */
	OP_RELATION_ADDRESSES,
	OP_RELATIONS
} OpRelation;

typedef struct OpListing OpListing;

/* Adds what `view` calls for to the needs of a listing. */
void op_listing_adjust_needs(const OpView *view, OpNeeds *needs);

OpListing *op_listing_new(const OpColumns *columns, const OpView *view, gboolean by_thread);
void op_listing_free(OpListing *listing);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpListing, op_listing_free)

guint op_listing_entry_count(const OpListing *listing);
guint op_listing_group_count(const OpListing *listing);

/* Returns the OpLines that pass the threshold and the symbol filters, sorted as the view asks. */
GArray *op_listing_lines(OpListing *listing);

/* Replaces the contents of `lines` (OpLine). */
void op_listing_related(OpListing *listing, const OpLine *line, OpRelation relation, GArray *lines);
