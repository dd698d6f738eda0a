/* From the events that a user typed to what this machine's kernel can be asked for. */
#pragma once

#include <linux/perf_event.h>

#include "libop/samples/sample.h"

typedef enum {
	OP_SOURCE_COUNTER, /* hardware, the timer, page faults, context switches */
	OP_SOURCE_TRACEPOINT,
	OP_SOURCE_CALL,    /* a uprobe; never set `inherit`: a fork would read our path from its own
	                      memory */
	OP_SOURCE_OFF_CPU, /* `attr` is every context switch */
} OpEventSource;

typedef struct {
	OpEventInfo info;
	OpEventSource source;
	char *spec; /* all five fields, as opcontrol saves and shows it */
	/* size, type, config*, exclude_kernel, exclude_user, freq and the period are set */
	struct perf_event_attr attr;
	guint32 counters; /* the hardware counters that can take it; 0 for a software event */
	guint32 extra;    /* the extra bits of its unit mask */
	const char *unit_mask_text; /* its name or number if the user gave one, else NULL */
	gboolean has_modes;         /* the user gave the kernel or the user field */
} OpEvent;

typedef struct {
	guint frequency;   /* for counters and the timer without a count; 0 gives about 1 kHz */
	gboolean counting; /* ocount's form, which has no count field */
	gboolean off_cpu;  /* add OFF_CPU */
	gboolean oprofile_callgraph; /* raise minimum counts as OProfile did for call graphs */
} OpEventOptions;

/*
 * Returns an array of OpEvent *. Each spec may be a comma list. None, or "default", gives the
 * cycle counter if it can interrupt and the timer otherwise. An event that this machine lacks is
 * an error; a lack of permission is left for the caller to meet and explain.
 */
GPtrArray *op_events_resolve(const char *const *specs, const OpEventOptions *options,
                             GError **error);

/* Fills in the host, architecture, kernel, CPU and events; the strings live as long as `events`. */
void op_events_describe_run(const GPtrArray *events, OpRunInfo *run);

/* Prints what ophelp prints for this machine. */
gboolean op_events_print_list(GError **error);

/* perf_event_open(2), close-on-exec. `flags` may add PERF_FLAG_PID_CGROUP. */
int op_perf_open(struct perf_event_attr *attr, int pid, int cpu, unsigned long flags);

typedef enum {
	OP_PERF_WORKS, /* perhaps only for this user's processes, in user mode */
	OP_PERF_DENIED,
	OP_PERF_LACKING,
} OpPerfAnswer;

/* Asks whether the kernel has an event, by opening it disabled. A failure leaves errno set. */
OpPerfAnswer op_perf_try(const struct perf_event_attr *wanted);

/* Whether this process has a CAP_ in effect. */
gboolean op_has_capability(guint capability);

/* Whether the event counts nothing under `exclude_kernel`. */
gboolean op_perf_is_kernel_only(const struct perf_event_attr *attr);

/* After op_perf_open() failed: turns errno into the cause and the setting that would help. */
gboolean op_perf_explain(const struct perf_event_attr *attr, int pid, const char *event,
                         GError **error);
