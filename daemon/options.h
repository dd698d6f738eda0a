/* What to record, and how. */
#pragma once

#include "libop/samples/sample.h"

typedef enum {
	OP_SCOPE_SYSTEM,
	OP_SCOPE_COMMAND, /* a child that has yet to exec, and all that it starts */
	OP_SCOPE_PID,     /* a running process and its descendants */
	OP_SCOPE_CGROUP,
} OpScopeKind;

typedef struct {
	OpScopeKind kind;
	guint32 pid;
	const char *name; /* the command line, or the cgroup's directory */
} OpScope;

static inline gboolean op_scope_is_tree(const OpScope *scope)
{
	return scope->kind == OP_SCOPE_COMMAND || scope->kind == OP_SCOPE_PID;
}

typedef enum {
	OP_CAPTURE_AUTO,
	OP_CAPTURE_HOOK,
	OP_CAPTURE_SNAPSHOT,
} OpCaptureKind;

/* Zero is the default for each number but `callers`. */
typedef struct {
	OpScope scope;
	const char *events; /* a comma list, or NULL for the default */
	guint frequency;
	gboolean off_cpu;
	OpCaptureKind capture;
	guint callers;
	OpSeparate separate;
	const char *images; /* a comma list of patterns, or NULL for all */
	const char *vmlinux;
	guint64 kernel_start; /* for a kernel that hides its addresses */
	guint64 kernel_end;
	guint64 ring_bytes;
	guint64 watershed_bytes; /* free in a ring when it wakes the daemon */
	guint64 block_samples;
	guint64 rotate_seconds;
	guint64 keep_seconds;
	guint64 keep_bytes;
	gboolean verbose;
} OpRecordOptions;
