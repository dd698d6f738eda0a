/* opcontrol's saved settings: KEY=value lines under OProfile's keys. */
#pragma once

#include "daemon/settings.h"

/* ~/.oprofile/daemonrc, or daemonrc_new, which holds changes made while the daemon runs. */
char *op_daemonrc_path(gboolean is_pending);

/* A missing file leaves the settings as they are. An error names the file and the line. */
gboolean op_daemonrc_load(const char *path, OpSettings *settings, GError **error);
gboolean op_daemonrc_save(const char *path, const OpSettings *settings, GError **error);
