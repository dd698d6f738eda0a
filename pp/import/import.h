/* opimport's kinds of input. To add one: a file that defines an OpInputKind, a line here and in
 * opimport.c. */
#pragma once

#include "libop/samples/store.h"
#include "libop/samples/writer.h"

typedef struct {
	const char *path;
	int fd; /* a directory, a regular file or a pipe; `head` has been read from it */
	gboolean is_directory;
	guint8 head[64];
	gsize head_size;
} OpInput;

/* What is written is set aside, and becomes a session only if every input succeeds. */
typedef struct {
	const char *root;    /* where the inputs' binaries are; may be NULL, like the next */
	const char *vmlinux; /* absolute */
	const char *session_dir;
	OpStore *store; /* for op_store_keep() */
	int directory;
	guint depth;   /* the most callers to keep of a core's thread; G_MAXUINT for all */
	GData *shared; /* what a kind keeps from one input to the next; the caller clears it */
} OpImport;

typedef struct {
	const char *name; /* for messages: "a perf.data file" */
	gboolean (*recognizes)(const OpInput *input);
	/* The caller puts the input's path before the message of an error. */
	gboolean (*import)(OpImport *import, const OpInput *input, GError **error);
} OpInputKind;

extern const OpInputKind op_input_core;
extern const OpInputKind op_input_oprofile;
extern const OpInputKind op_input_perf;

/*
 * Begins a run. Call op_import_make_room() before each sample and op_writer_flush() at the end.
 */
OpWriter *op_import_begin(OpImport *import, const OpRunInfo *run, GError **error);

/* Flushes the block if it is full, after which images and threads need new numbers. */
gboolean op_import_make_room(OpWriter *writer, GError **error);
/* Fails once this process has taken 2 GiB, or three quarters of what `ulimit -v` allows. */
gboolean op_import_check_memory(GError **error);

/*
 * Finds the file that has `identity`: at `path` under the root, or in a store. Returns NULL if
 * there is none.
 */
OpImage *op_import_find_image(const OpImport *import, const char *path, const OpIdentity *identity);

/* Takes `fd`, which may be -1. Returns NULL unless it is an ELF file that has `identity`. */
OpImage *op_import_open_matching(int fd, const char *path, const OpIdentity *identity);

/* Reads a regular file of at most `limit` bytes, and puts a NUL behind them. */
char *op_import_read_file(int fd, const char *path, gsize limit, gsize *size, GError **error);
