/* A type of CPU and the events that it offers. */
#pragma once

#include <glib.h>

#define OP_ANY_COUNTER G_MAXUINT32
#define OP_MAX_COUNTERS 32
/* For hardware events whose list gives none. */
#define OP_MINIMUM_COUNT 500

typedef struct {
	guint32 value;
	guint32 extra;    /* further bits of the event's configuration */
	const char *name; /* or NULL */
	const char *description;
} OpUnitMask;

typedef enum {
	OP_MASKS_MANDATORY,
	OP_MASKS_EXCLUSIVE,
	OP_MASKS_BITMASK,
} OpMaskKind;

extern const char *const op_mask_kind_names[OP_MASKS_BITMASK + 1];

typedef struct {
	OpMaskKind kind;
	const char *default_mask; /* a number or a name, as in a specification */
	GArray *entries;          /* OpUnitMask */
} OpMaskSet;

typedef struct {
	const char *name;
	const char *aliases; /* other names, separated by spaces; or NULL */
	guint32 perf_type;
	guint64 code;
	guint64 minimum;
	const char *description;
	guint32 counters;       /* a bit for each that can count it; 0 for a software event */
	const OpMaskSet *masks; /* NULL if it takes none */
	const char *extension;  /* the `ext:` tag, or NULL */
	const char *pfm_pmu;    /* for an event of libpfm4, the PMU that has it */
	gboolean is_absent;     /* in the architecture's list, but not in the host's core */
} OpEventType;

typedef struct {
	const char *type;   /* "metag/meta2" */
	const char *name;   /* for people */
	const char *manual; /* where its events are described */
	const char *default_event;
	guint counter_count;
	guint32 counting_only;        /* the counters that cannot interrupt */
	guint64 maximum;              /* the largest count */
	gboolean kernel_names_events; /* sysfs has a file for each listed event that the core has */
	gboolean is_host;
	gboolean has_pfm_events;
	GPtrArray *events; /* OpEventType, without the portable ones */
	GPtrArray *mask_sets;
	GStringChunk *strings;
} OpCpu;

OpCpu *op_cpu_new(const char *type);
void op_cpu_free(OpCpu *cpu);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpCpu, op_cpu_free)

static inline guint32 op_cpu_all_counters(const OpCpu *cpu)
{
	return OP_ANY_COUNTER >> (OP_MAX_COUNTERS - cpu->counter_count);
}

/* For loaders. What these return belongs to `cpu`. */
const char *op_cpu_keep(OpCpu *cpu, const char *text);
OpMaskSet *op_cpu_add_masks(OpCpu *cpu, OpMaskKind kind);
void op_cpu_add_event(OpCpu *cpu, const OpEventType *event);

/* Letter case does not matter, and '-' is '_'. */
char *op_event_name_key(const char *name);
gboolean op_event_names_equal(const char *a, const char *b);
gboolean op_event_type_is_called(const OpEventType *event, const char *name);

/* Reads a decimal, octal or 0x number that is all of `text`. */
gboolean op_event_number(const char *text, guint64 maximum, guint64 *number);

/* Looks `text` up as a name, then as a number. Returns FALSE if the set does not allow it. */
gboolean op_mask_set_choose(const OpMaskSet *masks, const char *text, OpUnitMask *chosen);

/* The events that the kernel offers on any CPU, ending with a NULL name. */
extern const OpEventType op_portable_events[];
const OpEventType *op_portable_event(const char *name);
