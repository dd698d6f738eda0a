/* One sample file of OProfile: what its name and its contents say. */
#pragma once

#include "libop/base/bytes.h"
#include "libop/samples/sample.h"

#define OP_ODB_VERSION_1_0 0x13
#define OP_ODB_ALL G_MAXUINT32 /* a field that was not separated */

/* Pieces of a path: "{root}/bin/sh", "{kern}/ext4" or "{anon:anon}/12.0x1000.0x2000". */
typedef struct {
	char *path; /* under the session's tree */
	char *application;
	char *image;  /* in a call graph file, the caller's */
	char *callee; /* NULL unless it is one */
	char *event;
	guint32 count, unit_mask, tgid, tid, cpu;
} OpOdbName;

/* Returns NULL if `path` does not name a sample file. */
OpOdbName *op_odb_name_parse(const char *path);
void op_odb_name_free(OpOdbName *name);

typedef struct {
	guint32 version;
	guint32 cpu_type;
	gboolean is_kernel;
	gboolean callee_is_kernel;
	double mhz;
	guint64 mtime; /* of the image, or 0 */
	OpBytes nodes;
} OpOdb;

/* `abi` is the text of the file that describes the writer, or NULL for a 64-bit one. */
gboolean op_odb_parse(const void *data, gsize size, const char *abi, OpOdb *odb, GError **error);

/* Takes the next of `nodes`. */
gboolean op_odb_next(OpOdb *odb, guint64 *key, guint32 *count);

/* Fills in the CPU's type, name and speed, with strings that are static. */
void op_odb_describe_cpu(const OpOdb *odb, OpRunInfo *run);
