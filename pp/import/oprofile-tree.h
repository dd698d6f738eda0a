/* Finds the files of an OProfile session. */
#pragma once

#include "pp/import/oprofile-file.h"

typedef struct {
	char *path;       /* of the directory that holds {root} and {kern} */
	char *archive;    /* the top of the oparchive tree that it lies in, or NULL */
	char *abi;        /* the text of that file, or NULL */
	GPtrArray *names; /* OpOdbName; call graph files come last */
	guint64 lost;
	guint64 time; /* when a sample file was last written, in seconds */
} OpOdbTree;

/* `path` is a session directory, what holds one, or one of its sessions. NULL if it is not. */
OpOdbTree *op_odb_tree_find(const char *path);
void op_odb_tree_free(OpOdbTree *tree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpOdbTree, op_odb_tree_free)

/* Fills in all but the first two fields. */
gboolean op_odb_tree_list(OpOdbTree *tree, GError **error);

/* Returns the bytes that `odb` points into, or NULL. */
GBytes *op_odb_tree_read(const OpOdbTree *tree, const OpOdbName *name, OpOdb *odb, GError **error);
