/* The list of architectures. */
#pragma once

#include <glib.h>

#include "kernel/cursor.h"
#include "libop/base/bytes.h"

/* Returns NULL for a machine that opwalk cannot walk. */
const struct opw_arch *op_arch_from_elf(guint machine, gboolean is_64_bit);

/* By what `uname -m` prints; or NULL. */
const struct opw_arch *op_arch_from_uname(const char *machine);

/* The architecture of the running kernel, which may be wider than this program's; or NULL. */
const struct opw_arch *op_arch_of_kernel(void);

/* The 32-bit architecture whose programs a kernel of `arch` also runs, or NULL. */
const struct opw_arch *op_arch_compat(const struct opw_arch *arch);

/*
 * arm64 signs a return address in the bits above the kernel's address size, which may be 36 to 52
 * bits. Returns a code_mask that strips all of those, given an address no lower than any code.
 */
guint64 op_arch_code_mask(const struct opw_arch *arch, guint64 highest);

/* Fills `cursor` from a block of registers. Returns FALSE if the block is too short. */
gboolean op_arch_load_cursor(const struct opw_arch *arch, const struct opw_layout *layout,
                             OpBytes block, struct opw_cursor *cursor);
