#pragma once

#include <glib.h>

/* Sorts elements that each begin with a guint64 by that. Equal ones keep their order. */
void op_sort_by_key(GArray *array);
