/*
 * The socket in the session directory through which opcontrol commands the daemon. Each
 * connection carries one request and, when that has been carried out, one answer.
 */
#pragma once

#include "libop/samples/session.h"

#define OP_REQUEST_STATUS "status"
#define OP_REQUEST_START "start"
#define OP_REQUEST_STOP "stop"
#define OP_REQUEST_DUMP "dump"
#define OP_REQUEST_RESET "reset"
#define OP_REQUEST_SAVE "save " /* and the name */
#define OP_REQUEST_SHUTDOWN "shutdown"

typedef struct {
	int pid;               /* 0 if no daemon listens */
	gboolean was_sampling; /* before the request */
} OpDaemonState;

/* Fails if the daemon's work failed, or it does not answer. No daemon is no failure. */
gboolean op_control_request(const char *session_dir, const char *request, OpDaemonState *state,
                            GError **error);

typedef gboolean (*OpControlFunc)(void *data, const char *request, gboolean *was_sampling,
                                  GError **error);

/* Serves the session's owner from the main loop. The caller holds the session's lock. */
gboolean op_control_listen(OpSession *session, OpControlFunc func, void *data, GError **error);
void op_control_remove(OpSession *session);

/* What reset and save do to the files, with a daemon or without one. */
gboolean op_control_move_samples(OpSession *session, const char *request, GError **error);
