/* Opens directories and files where another user may have planted links. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* For whom files are made. Besides this user, only root and our own user are trusted. */
typedef struct {
	uid_t uid;
	gid_t gid;
} OpOwner;

/* Whoever ran sudo, if this is root under sudo; else our own user. */
OpOwner op_owner_invoker(void);

/*
 * Opens a directory, following only the links of trusted users; another's gives ELOOP. With
 * `create`, makes what is missing for `owner`.
 */
int op_paths_open_directory(const char *path, gboolean create, const OpOwner *owner);

/*
 * Opens one entry of `parent`, which must be no link and belong to a trusted user, else errno is
 * EPERM. It is a directory with O_DIRECTORY, else a regular file. O_CREAT makes it for `owner`.
 */
int op_paths_open_private(int parent, const char *name, int flags, const OpOwner *owner);
