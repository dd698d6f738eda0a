/* A profile specification: which sessions and samples a report covers. */
#pragma once

#include "pp/query.h"
#include "pp/when.h"

typedef enum {
	OP_TAG_PATH, /* a bare word */
	OP_TAG_IMAGE,
	OP_TAG_LIB_IMAGE,
	OP_TAG_IMAGE_EXCLUDE,
	OP_TAG_LIB_IMAGE_EXCLUDE,
	OP_TAG_SESSION,
	OP_TAG_SESSION_EXCLUDE,
	OP_TAG_ARCHIVE,
	OP_TAG_EVENT,
	OP_TAG_COUNT,
	OP_TAG_UNIT_MASK,
	OP_TAG_CPU,
	OP_TAG_TGID,
	OP_TAG_TID,
	OP_TAG_COMM,
	OP_TAG_HOST,
	OP_TAG_STATE,
	OP_TAG_TIME,
	OP_TAGS /* also: no tag objects */
} OpTag;

/* Returns the number of sides, or 0. `root` (may be NULL) is taken off the paths of images. */
guint op_spec_parse(const char *const *words, const char *root, OpSpec *specs[OP_SIDES],
                    GError **error);
void op_spec_free(OpSpec *spec);

/* Splits at commas, but not at `\,` nor inside the brackets of a C++ name. Drops empty items. */
GStrv op_split_list(const char *text);

/* The values as typed, or NULL. */
const char *const *op_spec_values(const OpSpec *spec, OpTag tag);
/* "tid:1,2" */
char *op_spec_describe(const OpSpec *spec, OpTag tag);

/* Each passes everything if the tag is absent, but for the tags that exclude. */
gboolean op_spec_passes_name(const OpSpec *spec, OpTag tag, const char *name);
gboolean op_spec_passes_number(const OpSpec *spec, OpTag tag, guint64 number);

/* Has bit N set if the image tag N matches `path`. */
guint op_spec_match_image(const OpSpec *spec, const char *path);

/* These return the tag that objects, or OP_TAGS. */
OpTag op_spec_test_images(const OpSpec *spec, guint application_matches, guint image_matches);
OpTag op_spec_test_event(const OpSpec *spec, const OpEventInfo *event);
OpTag op_spec_test_thread(const OpSpec *spec, const char *host, const OpThread *thread);

/* Replaces the contents of `spans` (OpTimeSpan) with what time: means in `session`. */
gboolean op_spec_resolve_time(const OpSpec *spec, OpTimeSpan session, GArray *spans,
                              GError **error);
