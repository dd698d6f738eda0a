/* Writes the samples that a query selects, and nothing of the others, to another session. */
#pragma once

#include "libop/samples/session.h"
#include "pp/profile.h"

typedef struct OpExcerpt OpExcerpt;

OpExcerpt *op_excerpt_new(OpSession *destination);
void op_excerpt_free(OpExcerpt *excerpt);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpExcerpt, op_excerpt_free)

/* For the query, before its profile is loaded. */
const OpObserver *op_excerpt_observer(const OpExcerpt *excerpt);

/* Afterwards: adds the recorded names of the profile's images. */
gboolean op_excerpt_add_names(OpExcerpt *excerpt, const OpProfile *profile, GError **error);
