/* Event specifications, checked against a CPU's lists but not yet against the kernel. */
#pragma once

#include "libop/events/cpu.h"
#include "libop/events/resolve.h"

/* Returns the event that `name` means on `cpu`, or an error with the nearest names. */
const OpEventType *op_cpu_find_event(OpCpu *cpu, const char *name, GError **error);

/* Parses NAME[:COUNT[:UNITMASK[:KERNEL[:USER]]]]. A count of 0 is the same as none. */
OpEvent *op_event_parse(OpCpu *cpu, const char *spec, const OpEventOptions *options,
                        GError **error);
void op_event_free(OpEvent *event);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpEvent, op_event_free)

/* As op_events_resolve(), for any CPU. Only the host's events are tried on the kernel. */
GPtrArray *op_events_resolve_on(OpCpu *cpu, const char *const *specs, const OpEventOptions *options,
                                GError **error);

/* Gives each hardware event a counter of its own. Returns FALSE if they must take turns. */
gboolean op_events_assign_counters(const OpCpu *cpu, GPtrArray *events);
