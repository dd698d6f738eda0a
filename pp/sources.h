/* From --session-dir, archive: and session: to directories of sample files. */
#pragma once

#include "pp/query.h"

/* The directory to read when none is named. */
char *op_default_session_dir(void);

/* Fills in the sources and the root of a selection that has its specification. */
gboolean op_selection_find(OpSelection *selection, const char *const *session_dirs,
                           const char *root, GError **error);
void op_selection_clear(OpSelection *selection);

/* Holds on to the directory that has the source's name now, whatever becomes of that name. */
gboolean op_source_hold(OpSource *source, GError **error);
/* Returns a descriptor of that directory for the caller to close, or -1. */
int op_source_open(const OpSource *source);
/* Fails if the samples have been deleted since then, so that only some may have been read. */
gboolean op_source_check_intact(OpSource *source, GError **error);

/* Fails with the likely reason why `source` has no sample files. */
gboolean op_source_explain_emptiness(const OpSource *source, GError **error);

/* A sentence, after a space, that offers the other sessions beside `source`; or "". */
char *op_source_suggest_others(const OpSource *source);
