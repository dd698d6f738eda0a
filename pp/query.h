/* What the user asked to see: the options that the report tools share, and the specification. */
#pragma once

#include <popt.h>

#include "libop/samples/reader.h"
#include "libop/symbols/symbols.h"

/* For POPT_ARG_INCLUDE_TABLE. op_query_new() reads what they stored. */
extern struct poptOption op_session_options[];   /* --session-dir -p -R -V */
extern struct poptOption op_dependent_options[]; /* -x */
extern struct poptOption op_threshold_options[]; /* -t */
extern struct poptOption op_symbol_options[];    /* -i -e -D -m */

typedef enum {
	OP_SIDE_NEW, /* the only one, unless the specification is `{ old } { new }` */
	OP_SIDE_OLD,
	OP_SIDES
} OpSideIndex;

typedef enum {
	OP_MERGE_CPU = 1 << 0,
	OP_MERGE_LIB = 1 << 1,
	OP_MERGE_TID = 1 << 2,
	OP_MERGE_TGID = 1 << 3,
	OP_MERGE_UNIT_MASK = 1 << 4,
} OpMerge;

typedef struct {
	char *session_dir; /* holds samples/ and store/ */
	char *name;        /* "current" */
	char *path;        /* SESSION_DIR/samples/NAME */
	/* As op_source_hold last found them: */
	int held;          /* the directory, or -1 */
	char *newest_file; /* NULL if it had no sample files */
} OpSource;

typedef struct OpSpec OpSpec;

typedef struct {
	OpSpec *spec;
	GPtrArray *sources; /* OpSource *, at least one */
	char *root;         /* --root or the archive; may be NULL */
} OpSelection;

/* For a tool that wants the selected samples themselves, as they are loaded. */
typedef struct {
	/* `selected` has a flag for each sample. */
	gboolean (*block)(void *data, const OpSource *source, const OpBlock *block,
	                  const guint8 *selected, GError **error);
	/* After the last block of a source. */
	gboolean (*end)(void *data, const OpDamage *damage, GError **error);
	void *data;
} OpObserver;

typedef struct {
	OpSelection sides[OP_SIDES];
	guint side_count;
	char *text; /* the specification as it was typed */
	GStrv image_path;
	GStrv include_symbols; /* globs, or NULL; they test the sampled function */
	GStrv exclude_symbols;
	gboolean exclude_dependent;
	double threshold; /* percent; views apply it */
	gboolean has_threshold;
	OpDemangle demangle;
	OpMerge merge; /* views apply it */
	gboolean verbose;
	gboolean is_dir_implicit;

	/* A tool may set these before it loads the profile. */
	gboolean inlines;
	gboolean quiet; /* no progress, and no note of which directory is read */
	GRegex *focus;  /* keeps the stacks with a matching function; the query frees it */
	const OpObserver *observer;
} OpQuery;

/*
 * `words` is the profile specification. Finds the sessions, but reads no samples. If one does not
 * exist, the error's code is ENOENT.
 */
OpQuery *op_query_new(const char *const *words, GError **error);
void op_query_free(OpQuery *query);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpQuery, op_query_free)

/* Whether -i and -e let a function through. */
gboolean op_query_wants_symbol(const OpQuery *query, const char *name);

/*
 * Parses an option's comma list against `choices`, in any letter case, and appends the index of
 * each item to `indexes` (guint). A NULL list has no items.
 */
gboolean op_parse_choices(const char *option, const char *list, const char *const *choices,
                          GArray *indexes, GError **error);
/* The same for a repeatable option, giving a bit for each index. */
gboolean op_parse_choice_set(const char *option, char *const *lists, const char *const *choices,
                             guint *set, GError **error);

/* The items of all the comma lists that a repeatable option was given, or NULL. */
GStrv op_join_lists(char *const *lists);
