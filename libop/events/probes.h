/* Events that name a place in code. Each sets the source, name, description and `attr`'s config. */
#pragma once

#include "libop/events/resolve.h"

/* `site` is SUBSYSTEM/NAME. */
gboolean op_event_set_tracepoint(OpEvent *event, const char *site, GError **error);

/* `site` is FUNCTION@IMAGE. Also sets `spec` to a name that holds in any working directory. */
gboolean op_event_set_call(OpEvent *event, const char *site, GError **error);
