/* The running processes that the hook takes into its scope, each until it ends. */
#pragma once

#include <glib.h>

#define OP_MAX_ROOTS 8192

typedef struct OpRoots OpRoots;

/* `map` is the hook's set of pids, and must outlive the roots. */
OpRoots *op_roots_new(int map);
void op_roots_free(OpRoots *roots);

/* A process that has gone is no error. */
gboolean op_roots_add(OpRoots *roots, guint32 pid, GError **error);
