/* Which function each stub in a PLT leads to, read from the stub's own code. */
#pragma once

#include "libop/symbols/symtab.h"

/* Never NULL. */
const char *op_section_name(const OpImage *image, const GElf_Shdr *section);
gboolean op_section_is_plt(const char *name);

/*
 * Fills the empty `stubs` with a range named "function@plt" for each stub of `image`. `table`,
 * sorted, names the targets that the file itself selects at load time.
 */
void op_plt_read(OpImage *image, const OpSymtab *table, GArray *stubs);
