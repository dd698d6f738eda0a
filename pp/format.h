/* opreport's outputs. To add one: a file that defines an OpFormat, a line here and in format.c. */
#pragma once

#include <stdio.h>

#include "pp/profile.h"

typedef enum {
	OP_SORT_SAMPLE,
	OP_SORT_IMAGE,
	OP_SORT_APP_NAME,
	OP_SORT_SYMBOL,
	OP_SORT_DEBUG,
	OP_SORT_VMA,
	OP_SORT_KEYS
} OpSortKey;

/* opreport's own options. The shared ones are in OpProfile.query. */
typedef struct {
	const char *title; /* the command line */
	gboolean details;
	gboolean call_graph;
	gboolean debug_info;
	gboolean show_address;
	gboolean accumulated;
	gboolean long_filenames;
	gboolean no_header;
	gboolean global_percent;
	gboolean reverse_sort;
	gboolean inverted; /* --tree=callers */
	OpSortKey sort[OP_SORT_KEYS];
	guint columns, lines; /* of the terminal; 0 if the output is not one */
	gboolean colour;
} OpView;

typedef enum {
	OP_FORMAT_BINARY = 1 << 0,       /* refused on a terminal */
	OP_FORMAT_DIFFERENTIAL = 1 << 1, /* can show two sides; others never get them */
	OP_FORMAT_ONE_EVENT = 1 << 2,    /* gets exactly one event; the user picks with event: */
	OP_FORMAT_ACCEPTS_EMPTY = 1 << 3,
} OpFormatFlags;

typedef struct {
	const char *name; /* for --format */
	OpFormatFlags flags;
	OpNeeds needs;
	/* May be NULL. Adds what the options call for. */
	void (*adjust_needs)(const OpView *view, OpNeeds *needs);
	/* The caller checks `out` for write errors. */
	gboolean (*write)(const OpProfile *profile, const OpView *view, FILE *out, GError **error);
} OpFormat;

extern const OpFormat op_format_folded;

/* Finds one of those that --format offers, in any letter case. */
const OpFormat *op_format_find(const char *name, GError **error);
