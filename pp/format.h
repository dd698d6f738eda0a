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
	gboolean sorts_by_source; /* the user named the key `debug` */
	gboolean inverted;        /* --tree=callers */
	OpSortKey sort[OP_SORT_KEYS];
	guint columns, lines; /* of the terminal; 0 if the output is not one */
	gboolean colour;
} OpView;

typedef enum {
	OP_FORMAT_BINARY = 1 << 0,       /* refused on a terminal */
	OP_FORMAT_DIFFERENTIAL = 1 << 1, /* can show two sides; others never get them */
	OP_FORMAT_ONE_EVENT = 1 << 2,    /* gets only the first of the selected events */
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

extern const OpFormat op_format_summary;
extern const OpFormat op_format_symbols;
extern const OpFormat op_format_xml;
extern const OpFormat op_format_tree;
extern const OpFormat op_format_health;
extern const OpFormat op_format_folded;
extern const OpFormat op_format_html;
extern const OpFormat op_format_pprof;
extern const OpFormat op_format_callgrind;
extern const OpFormat op_format_json;

/* Finds one of those that --format offers, in any letter case. */
const OpFormat *op_format_find(const char *name, GError **error);

static inline const char *op_image_label(const OpProfileImage *image, const OpView *view)
{
	return view->long_filenames ? image->info.path : image->base_name;
}

static inline const char *op_file_label(const char *path, const OpView *view)
{
	const char *slash = view->long_filenames ? NULL : strrchr(path, '/');

	return slash ? slash + 1 : path;
}
