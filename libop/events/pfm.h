/* The host's model-specific events, from libpfm4. Its headers clash with the kernel's. */
#pragma once

#include "libop/events/cpu.h"

typedef struct {
	guint32 type;
	guint64 config[3];
} OpPfmEncoding;

/* Starts the library and adds its events, if `cpu` is the host and lacks them. */
void op_pfm_add_events(OpCpu *cpu);

gboolean op_pfm_encode(const OpEventType *event, const OpUnitMask *mask, OpPfmEncoding *encoding,
                       GError **error);
