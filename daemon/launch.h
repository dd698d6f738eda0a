/* Starts a command that is held back until its events are open. */
#pragma once

#include <glib.h>

typedef struct {
	GPid pid; /* 0 once it has been waited for */
	int gate;
	const char *name;
} OpLaunch;

/* Forks. Call it before changing limits or starting threads, which the command must not inherit. */
gboolean op_launch_prepare(OpLaunch *launch, char *const *argv, GError **error);

/* Lets it exec. If that fails, `*status` is what a shell would exit with: 127 or 126. */
gboolean op_launch_release(OpLaunch *launch, int *status, GError **error);

/* Ends a command that was never released. */
void op_launch_clear(OpLaunch *launch);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OpLaunch, op_launch_clear)

/* The exit status that passes on a wait status: the command's own, or 128 plus the signal. */
int op_launch_exit_status(int wait_status);
