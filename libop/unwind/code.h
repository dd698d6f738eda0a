/* Something that processes map and run, shared between them. */
#pragma once

#include "libop/samples/sample.h"
#include "libop/unwind/unwinder.h"

/* Where an OpRuleTable keeps this code's rules. */
typedef struct {
	guint64 epoch; /* the table's, for as long as the rest holds */
	guint32 directory;
} OpTablePlace;

typedef struct {
	OpImageInfo info; /* see op_code_info() */
	OpImage *image;   /* NULL where there is none to read */
	char *root;
	OpUnwinder *unwinder;
	guint64 header_size; /* that the image has in front of what processes map */
	guint64 first_page;  /* the pages of the file that hold code */
	guint64 page_count;
	guint32 serial;
	gint references;
	OpTablePlace place;
	guint32 writer_epoch; /* while it is the writer's, `number` is this image's there */
	guint32 number;
	gboolean is_kept; /* it has been offered to the store */
} OpCode;

/* Takes `image`, which may be NULL. `root` is for debug files. */
OpCode *op_code_new(OpImageKind kind, const char *path, OpImage *image, const char *root);
OpCode *op_code_ref(OpCode *code);
void op_code_unref(OpCode *code);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpCode, op_code_unref)

/* Works out the identity on first use, which for a file without a build id means reading it. */
const OpImageInfo *op_code_info(OpCode *code);

/* NULL without an image. */
OpUnwinder *op_code_unwinder(OpCode *code);
/* Frees the unwinder, which comes back when it is needed. */
void op_code_trim(OpCode *code);
