/* Where a report goes. A file appears whole or not at all. */
#pragma once

#include <glib.h>
#include <stdio.h>

typedef struct OpOutput OpOutput;

/* NULL is standard output. */
OpOutput *op_output_open(const char *path, GError **error);
/* Writers need not check each write: op_output_commit() does. */
FILE *op_output_stream(const OpOutput *output);
gboolean op_output_commit(OpOutput *output, GError **error);
/* Without a commit, an earlier file at the path stays as it was. */
void op_output_free(OpOutput *output);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpOutput, op_output_free)

/* Writes `text` and empties it. */
void op_flush_text(GString *text, FILE *out);
