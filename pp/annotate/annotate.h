/* What opannotate's source and assembly listings share. */
#pragma once

#include <stdio.h>

#include "libop/symbols/disassemble.h"
#include "pp/profile.h"

typedef struct {
	const char *command_line;
	gboolean source;
	gboolean assembly;
	gboolean inclusive;     /* a sample counts on every line of its stack */
	const char *output_dir; /* or NULL */
	GStrv search_dirs;      /* these lists are never NULL */
	GStrv base_dirs;
	GStrv include_files;
	GStrv exclude_files;
	const char *objdump_params; /* or NULL */
	OpDisassemblyOptions disassembly;
} OpAnnotateOptions;

/* The samples of a function, an address, a file or a line: an amount for each event. */
typedef struct {
	const OpProfile *profile;
	const OpAnnotateOptions *options;
	OpAmount *by_location;
	OpAmount *by_function;
	OpAmount *towards_file; /* by location: what it adds to its file's total */
	GPtrArray *locations;   /* OpLocation *: those with samples */
	GPtrArray *functions;   /* OpFunction *: those with samples, the hottest first */
	GHashTable *sources;    /* recorded path -> its lines, or NULL if it was not found */
	const char *first_missing;
	guint missing_count;
	GString *text; /* not yet written */
} OpAnnotation;

void op_annotation_init(OpAnnotation *annotation, const OpProfile *profile,
                        const OpAnnotateOptions *options);
void op_annotation_clear(OpAnnotation *annotation);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OpAnnotation, op_annotation_clear)

const OpAmount *op_amounts_at(const OpAnnotation *annotation, const OpLocation *location);
const OpAmount *op_amounts_towards_file(const OpAnnotation *annotation, const OpLocation *location);
const OpAmount *op_amounts_of(const OpAnnotation *annotation, const OpFunction *function);
void op_amounts_add(const OpAnnotation *annotation, OpAmount *sum, const OpAmount *amounts);
/* Negative if `a` is hotter. */
int op_amounts_compare(const OpAnnotation *annotation, const OpAmount *a, const OpAmount *b);
gboolean op_amounts_reach_threshold(const OpAnnotation *annotation, const OpAmount *amounts);

/* Each of these appends to the annotation's text. */
void op_annotate_header(OpAnnotation *annotation);
void op_annotate_counts(OpAnnotation *annotation, const OpAmount *amounts);
/* What stands before a line, up to the colon. `amounts` may be NULL. */
void op_annotate_margin(OpAnnotation *annotation, const OpAmount *amounts);
/* A name that cannot end the comment that it stands in. */
void op_annotate_name(OpAnnotation *annotation, const char *name);
void op_annotate_total(OpAnnotation *annotation, const OpFunction *function);
/* A line of source or assembly, harmless but with its tabs. */
void op_annotate_code(OpAnnotation *annotation, const char *line);

typedef struct {
	char *path; /* where it was found */
	char *contents;
	GPtrArray *lines; /* without their ends */
} OpSourceFile;

/* Whether --include-file and --exclude-file let it through. */
gboolean op_source_is_wanted(const OpAnnotation *annotation, const char *path);
/* Reads the file that the debug information calls `path`, once. May return NULL. */
const OpSourceFile *op_source_read(OpAnnotation *annotation, const char *path);
void op_source_free(gpointer data);
/* One warning for all the files that could not be read. */
void op_source_warn(const OpAnnotation *annotation);

gboolean op_annotate_source(OpAnnotation *annotation, FILE *out, GError **error);
gboolean op_annotate_assembly(OpAnnotation *annotation, FILE *out, GError **error);
