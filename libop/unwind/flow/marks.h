/* A sparse map from code addresses to 16-bit marks, which are 0 at first. */
#pragma once

#include <glib.h>

#define OP_MARKS_PER_PAGE 512

typedef struct {
	guint64 number;
	guint16 marks[OP_MARKS_PER_PAGE];
} OpMarkPage;

typedef struct {
	GHashTable *pages;
	OpMarkPage *last;
	guint shift; /* from an address to the number of its mark */
} OpMarks;

/* There is one mark for every `alignment` bytes. */
void op_marks_init(OpMarks *marks, guint alignment);
void op_marks_reset(OpMarks *marks);
void op_marks_clear(OpMarks *marks);
void op_marks_turn_to(OpMarks *marks, guint64 page_number);

/* The pointer holds until the marks are reset. */
static inline guint16 *op_marks_at(OpMarks *marks, guint64 address)
{
	guint64 index = address >> marks->shift;

	if (!marks->last || marks->last->number != index / OP_MARKS_PER_PAGE)
		op_marks_turn_to(marks, index / OP_MARKS_PER_PAGE);
	return &marks->last->marks[index % OP_MARKS_PER_PAGE];
}

/*
 * In an ascending array whose elements each begin with a guint64, returns the number of
 * elements that are below `key`.
 */
guint op_sorted_rank(GArray *array, guint64 key);
void op_sorted_insert(GArray *array, const void *element);
/* Whether any element lies in [start, end). */
gboolean op_sorted_has(GArray *array, guint64 start, guint64 end);
