/* Suggestions for a mistyped name. */
#pragma once

#include <glib.h>

/* Returns " Did you mean A, B or C?" from `names` (strings), or "" if none is close. */
char *op_suggest_names(const char *typed, const GPtrArray *names);
