/* Reads sample files block by block, also while they are being written. */
#pragma once

#include "libop/samples/sample.h"

#define OP_NO_NODE G_MAXUINT32

/* Stacks share their outer parts as a tree. A parent comes before its children. */
typedef struct {
	guint32 parent; /* the caller's node, or OP_NO_NODE */
	guint32 frame;
} OpNode;

typedef struct {
	guint32 image;
	OpName name;
} OpImageName;

/* Every index in a block has been checked. All of it is valid until the next read. */
typedef struct {
	OpRunInfo run;
	OpTally tally;
	const OpImageInfo *images;
	const OpThread *threads;
	const OpFrame *frames; /* distinct */
	const OpNode *nodes;
	const OpSample *samples;
	const OpImageName *names;
	guint image_count, thread_count, frame_count, node_count, sample_count, name_count;
} OpBlock;

typedef enum {
	OP_READ_BLOCK,
	OP_READ_END,    /* for now: a later read sees what has been appended */
	OP_READ_FAILED, /* not a sample file, a newer version, an I/O error */
} OpReadResult;

typedef struct {
	guint64 parts;   /* torn or damaged stretches that were skipped */
	guint64 samples; /* that they held, as far as can be told */
} OpDamage;

typedef struct OpReader OpReader;

/*
 * Opens the files of a directory such as samples/current, oldest first; later ones are followed.
 * Takes over `directory`, which may be the result of a failed open. `path` names it in messages.
 */
OpReader *op_reader_open(int directory, const char *path, GError **error);
void op_reader_free(OpReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpReader, op_reader_free)

/* When the session's first run began and its last block ended, without decoding any samples. */
gboolean op_reader_span(OpReader *reader, guint64 *start, guint64 *end);

/*
 * Skips files and blocks whose samples all lie outside [from, to), but for names that the others
 * may need: such a block comes with no samples and an empty tally.
 */
void op_reader_limit(OpReader *reader, guint64 from, guint64 to);
/* Reads names alone, which is cheap. */
void op_reader_skip_samples(OpReader *reader);

OpReadResult op_reader_next(OpReader *reader, const OpBlock **block, GError **error);
const OpDamage *op_reader_damage(const OpReader *reader);
/* The share of the session's bytes read so far, from 0 to 1. */
double op_reader_progress(const OpReader *reader);
