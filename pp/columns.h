/* The side-by-side columns of OProfile's tables: events, threads, processes or CPUs. */
#pragma once

#include "pp/profile.h"
#include "pp/set.h"

typedef enum {
	OP_STATE_ANY,
	OP_STATE_SLEEPING,
	OP_STATE_RUNNABLE,
} OpWaitState;

/* Numbers that do not vary between the columns are OP_ANY. */
typedef struct {
	guint32 event;
	guint32 state; /* OpWaitState */
	guint32 cpu;
	guint32 tid;
	guint32 pid;
} OpColumn;

typedef struct {
	const OpProfile *profile;
	OpColumn *items;
	guint count;
	guint32 *of_context;
	OpAmount *totals; /* like the amounts of a cell */
} OpColumns;

/* A pair of numbers with an amount for each column of the new side, then of the old. */
typedef struct {
	guint32 owner;
	guint32 item;
	OpAmount amounts[];
} OpCell;

/* Text has one axis only. XML may have events and CPUs, and nests threads instead. */
OpColumns *op_columns_new(const OpProfile *profile, gboolean for_xml, GError **error);
void op_columns_free(OpColumns *columns);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpColumns, op_columns_free)

/* Appends the lines that a text report begins with. */
void op_columns_describe(const OpColumns *columns, GString *out);
char *op_columns_title(const OpColumns *columns, guint column);

/* Orders amounts from the largest down, by the first column in which they differ. */
int op_columns_compare(const OpColumns *columns, const OpAmount *a, const OpAmount *b);
/* Whether the share of `totals` in any column reaches --threshold. */
gboolean op_columns_pass(const OpColumns *columns, const OpAmount *amounts, const OpAmount *totals);

/* An empty set of OpCell. */
OpSet op_cells_new(const OpColumns *columns);
guint32 op_cells_find(OpSet *cells, guint32 owner, guint32 item);
/* Finds a cell and adds the row to it. */
guint32 op_cells_add(OpSet *cells, guint32 owner, guint32 item, const OpColumns *columns,
                     const OpRow *row);

/* The image that a function is listed under: with --merge=lib its own, else the application's. */
const OpProfileImage *op_owning_image(const OpProfile *profile, const OpContext *context,
                                      const OpFunction *function);
