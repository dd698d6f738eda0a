/* The settings of a recording as people type them, shared by opcontrol, oprofiled and operf. */
#pragma once

#include <popt.h>

#include "daemon/options.h"

typedef enum {
	OP_SET_SESSION_DIR,
	OP_SET_EVENT,
	OP_SET_FREQUENCY,
	OP_SET_OFF_CPU,
	OP_SET_CALLGRAPH,
	OP_SET_PID,
	OP_SET_CGROUP,
	OP_SET_CAPTURE,
	OP_SET_SEPARATE,
	OP_SET_IMAGE,
	OP_SET_VMLINUX,
	OP_SET_KERNEL_RANGE,
	OP_SET_ROTATE,
	OP_SET_KEEP,
	OP_SET_BUFFER_SIZE,
	OP_SET_BUFFER_WATERSHED,
	OP_SET_CPU_BUFFER_SIZE,
	OP_SETTINGS
} OpSetting;

typedef struct {
	const char *option;
	char short_option;
	const char *key; /* in daemonrc; NULL for those that take several */
	const char *argument;
	const char *help;
	const char *initial;
} OpSettingInfo;

extern const OpSettingInfo op_setting_info[OP_SETTINGS];

typedef struct {
	char *values[OP_SETTINGS]; /* checked, with paths made absolute; NULL where not given */
	guint64 pid_start;         /* tells the process from a later one with its id, or 0 */
} OpSettings;

void op_settings_clear(OpSettings *settings);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OpSettings, op_settings_clear)

/* Checks and sets a value. Events add up. */
gboolean op_settings_set(OpSettings *settings, OpSetting setting, const char *value,
                         GError **error);
/* The value, or the default. */
const char *op_settings_get(const OpSettings *settings, OpSetting setting);
/* Lays the values that `newer` has over `settings`. A scope displaces the other kind. */
void op_settings_merge(OpSettings *settings, const OpSettings *newer);

/* Fills `options`, whose strings stay the settings'. */
void op_settings_to_options(const OpSettings *settings, OpRecordOptions *options);

/* The words of --separate, by the bits of OpSeparate. */
extern const char *const op_separate_names[];

/* Fails unless the process, the cgroup and the vmlinux that they name exist. */
gboolean op_settings_check(const OpSettings *settings, GError **error);

/* An option for popt that gathers the setting's values in `typed`. */
struct poptOption op_setting_option(OpSetting setting, GStrv typed[OP_SETTINGS]);

/* Sets and checks what popt has gathered, and frees it. */
gboolean op_settings_take(OpSettings *settings, GStrv typed[OP_SETTINGS], GError **error);
