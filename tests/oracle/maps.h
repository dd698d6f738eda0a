/* The traced program's code, as the walker is to see it. */
#pragma once

#include "libop/unwind/space.h"
#include "tests/oracle/tracee.h"

typedef struct Maps Maps;

/* With `damage`, the walker gets copies of the files in which one code byte in so many is wrong. */
Maps *maps_new(Tracee *tracee, const struct opw_arch *arch, const char *sysroot, guint damage);
void maps_free(Maps *maps);

const OpSpace *maps_space(const Maps *maps);

/* Looks at the process again if no mapping is known at `pc`. */
void maps_cover(Maps *maps, guint64 pc);

/* Appends "PATH ADDRESS", with the address that objdump shows, and perhaps the rule there. */
void maps_describe(Maps *maps, guint64 pc, gboolean with_rule, GString *out);
