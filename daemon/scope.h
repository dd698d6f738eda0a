/* Checks and lists what a recording covers. */
#pragma once

#include "daemon/options.h"

/* Fails unless the process or the cgroup exists. */
gboolean op_scope_check(const OpScope *scope, GError **error);

/* For people: "command make -j2", "process 812". */
char *op_scope_describe(const OpScope *scope);

/* The processes that are in it now, or for a cgroup those that could be, as guint32. */
GArray *op_scope_processes(const OpScope *scope);

/* The directory of a cgroup, given as one or as a path such as /proc/PID/cgroup shows. */
char *op_scope_find_cgroup(const char *path);
