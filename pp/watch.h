/* opreport --watch: a text view, drawn again and again while the session is recorded. */
#pragma once

#include "pp/format.h"

/* op_query_new(), which gives a recorder that is just starting time to create its session. */
OpQuery *op_watch_query(const char *const *words, GError **error);

/* Returns when no recorder has held the session for a while. `view` follows the terminal's size. */
gboolean op_watch(const OpQuery *query, const OpFormat *format, const OpNeeds *needs, OpView *view,
                  double seconds, GError **error);

/* Fills in the size and colour that standard output allows. */
void op_view_fit_terminal(OpView *view);
