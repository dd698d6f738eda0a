/*
 * Event lists on disk: a folder ARCH/MODEL with OProfile's `events` and `unit_masks`, and a key
 * file `cpu` that names the CPU and says how to recognize it.
 */
#pragma once

#include "libop/events/cpu.h"

#define OP_MAX_EVENT_FILE_BYTES (1 << 20)

/* OPROFILE_EVENTS_DIR, else the link that the build leaves beside the tools, else OP_DATADIR. */
char *op_events_directory(void);

/* The types that have a folder, sorted. */
GStrv op_cpu_types(const char *directory);

OpCpu *op_cpu_load(const char *directory, const char *type, GError **error);

/* The type whose `cpu` file matches one of the kernel's PMUs and the CPU's model, or NULL. */
char *op_cpu_type_recognize(const char *directory, const char *const *pmus, const char *model);

/* Reads `unit_masks` and `events` of cpu->type. A fault is named by file, line and cause. */
gboolean op_cpu_read_lists(OpCpu *cpu, const char *directory, GError **error);
