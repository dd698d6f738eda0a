/*
 * The kernel's copy of a stack ends at the first page that was never touched. Reading such a page
 * maps the shared page of zeros there, which costs the program no memory and lets later copies
 * pass.
 */
#pragma once

#include "libop/track/tracker.h"

typedef struct OpHoles OpHoles;

OpHoles *op_holes_new(void);
void op_holes_free(OpHoles *holes);

/* Returns at once. Without leave to trace the thread, the hole stays. */
void op_holes_fill(OpHoles *holes, guint32 tid, OpHole hole);
