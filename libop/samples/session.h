/*
 * A session directory, as writers see it: samples/NAME/, store/ and the lock. Everything is
 * reached through descriptors and no link that another user planted is followed. What is created
 * is private to the owner: the invoking user under sudo.
 */
#pragma once

#include <glib.h>

#define OP_DEFAULT_SESSION_DIR "/var/lib/oprofile"
#define OP_LOCAL_SESSION_DIR "oprofile_data"

typedef struct OpSession OpSession;

typedef enum {
	OP_SESSION_CREATE = 1 << 0,      /* create the directory and its parents if need be */
	OP_SESSION_FOR_INVOKER = 1 << 1, /* under sudo, leave new files to SUDO_UID */
} OpSessionFlags;

/* Fails, with the remedy, unless the directory can be written. Changes no samples. */
OpSession *op_session_open(const char *path, OpSessionFlags flags, GError **error);
void op_session_free(OpSession *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpSession, op_session_free)

const char *op_session_path(const OpSession *session); /* absolute */
int op_session_fd(const OpSession *session);
/* Who owns what is created. Files that a writer creates take their directory's owner. */
guint op_session_owner(const OpSession *session);

/*
 * Makes this process the only writer until it frees the session or dies, and puts its pid in the
 * file `lock`. Fails with the holder's pid. A clean end removes the file.
 */
gboolean op_session_lock(OpSession *session, GError **error);
/* The pid of the writer; 0 if there is none; -1 if a dead one left its lock file. */
int op_session_holder(const OpSession *session);

/* Opens samples/NAME, creating it. Returns a descriptor for the caller to close, or -1. */
int op_session_open_samples(OpSession *session, const char *name, GError **error);
/* Opens samples/NAME, a log, for appending. */
int op_session_open_log(OpSession *session, const char *name, GError **error);
gboolean op_session_has(const OpSession *session, const char *name);
/* Renames samples/FROM. With `replace`, an existing TO is deleted; otherwise that is an error. */
gboolean op_session_rename(OpSession *session, const char *from, const char *to, gboolean replace,
                           GError **error);
/* Deletes samples/NAME, if it exists. */
gboolean op_session_remove(OpSession *session, const char *name, GError **error);
/* Makes `current` the new `previous`, unless it is of a run that never wrote anything. */
gboolean op_session_retire_current(OpSession *session, GError **error);
/* Fails if the disk has no room for even a short run. */
gboolean op_session_check_room(const OpSession *session, GError **error);

/*
 * Deletes the oldest files of samples/current, never the newest, until they take at most `bytes`
 * and none ended more than `seconds` ago. 0 is no limit.
 */
gboolean op_session_prune(OpSession *session, guint64 bytes, guint64 seconds, GError **error);
