/* opcontrol's two halves: opcontrol.c reads the command line, opcontrol-actions.c acts on it. */
#pragma once

#include "daemon/control.h"
#include "daemon/settings.h"

typedef struct {
	OpSettings settings; /* those in effect */
	const char *session_dir;
	OpDaemonState daemon;
	const char *save_name;
	gboolean verbose;
} OpControl;

gboolean op_action_start_daemon(OpControl *control, GError **error);
gboolean op_action_start(OpControl *control, GError **error);
gboolean op_action_dump(OpControl *control, GError **error);
gboolean op_action_stop(OpControl *control, GError **error);
gboolean op_action_shutdown(OpControl *control, GError **error);
gboolean op_action_deinit(OpControl *control, GError **error);
gboolean op_action_reset(OpControl *control, GError **error);
gboolean op_action_save(OpControl *control, GError **error);
void op_action_status(const OpControl *control);

/* The five-field specifications of the events that the settings choose, or of the default one. */
char *op_control_spell_events(const OpSettings *settings, GError **error);
