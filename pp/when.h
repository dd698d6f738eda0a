/* The values of time: in a specification. */
#pragma once

#include <glib.h>

typedef enum {
	OP_MOMENT_OPEN,
	OP_MOMENT_AFTER_START,
	OP_MOMENT_BEFORE_END,
	OP_MOMENT_CLOCK, /* after local midnight */
	OP_MOMENT_DATED, /* after the epoch */
} OpMomentKind;

typedef struct {
	OpMomentKind kind;
	guint64 nanoseconds;
} OpMoment;

typedef struct {
	OpMoment from, to;
} OpWhen;

/* [from, to), in nanoseconds since the epoch. */
typedef struct {
	guint64 from, to;
} OpTimeSpan;

gboolean op_when_parse(const char *text, OpWhen *when, GError **error);

/* Fails if a clock time fits several days of `session`. */
gboolean op_when_resolve(const OpWhen *when, OpTimeSpan session, OpTimeSpan *span, GError **error);

/* Local time to the second, in a form that time: takes. */
char *op_time_to_string(guint64 time);
