/* What this machine is. */
#pragma once

#include "libop/events/cpu.h"

#define OP_PMU_DIRECTORY "/sys/bus/event_source/devices"

typedef struct {
	const char *arch;
	const char *model;
	guint32 khz;           /* 0 if unknown */
	gboolean has_counters; /* the kernel drives the CPU's own PMU */
	gboolean has_list;     /* `cpu_type` is a folder of event lists */
	const char *cpu_type;  /* "arm/armv7", "x86-64/generic" or "timer" */
} OpHost;

/* Found out on the first call. */
const OpHost *op_host(void);

OpCpu *op_cpu_of_host(GError **error);

/* Reads a file that holds one number, such as a sysctl. `directory` is as for openat(2). */
gint64 op_read_number_at(int directory, const char *path, gint64 absent);
