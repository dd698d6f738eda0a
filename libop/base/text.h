/* Names from profiled programs, made harmless. */
#pragma once

#include <glib.h>

/*
 * Appends `name` as valid UTF-8 on one line. Control characters, bidirectional overrides, invalid
 * bytes and the ASCII characters of `also` (which may be NULL) become \xNN.
 */
void op_text_append(GString *out, const char *name, const char *also);

/* The same, as a new string. */
char *op_text(const char *name);
