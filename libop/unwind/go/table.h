/* Go's table of functions (.gopclntab), from Go 1.18 on. It stays in the file. */
#pragma once

#include "libop/unwind/source.h"

typedef struct OpGoTable OpGoTable;

typedef struct {
	guint64 start;
	guint64 end;      /* the start of the next */
	guint64 name;     /* addresses in the table */
	guint64 sp_table; /* or 0 */
	gboolean is_outermost;
	gboolean switches_stack; /* so its sp_table may be wrong */
} OpGoFunction;

/* A reader of the distances from a function's stack pointer to the one that it began with. */
typedef struct {
	guint64 position;
	guint64 start; /* the code that `depth` holds for */
	guint64 end;
	gint32 depth;
} OpGoDepths;

/* Returns NULL if the image has none. Free it with g_free(). */
OpGoTable *op_go_table_open(OpTarget *target);

/* The number of the function at `address`, or of the nearest. */
guint op_go_search(const OpGoTable *table, guint64 address);
gboolean op_go_function(const OpGoTable *table, guint number, OpGoFunction *function);
gboolean op_go_function_at(const OpGoTable *table, guint64 address, OpGoFunction *function);
char *op_go_function_name(const OpGoTable *table, guint64 address);

OpGoDepths op_go_depths(const OpGoFunction *function);
gboolean op_go_next_depth(const OpGoTable *table, OpGoDepths *depths);
