/* Finding the files of a recorded image. None is returned unless its identity matches. */
#pragma once

#include "libop/symbols/symbols.h"

typedef struct OpLocator OpLocator;

/* Copies `options`. */
OpLocator *op_locator_new(const OpSymbolOptions *options);
void op_locator_free(OpLocator *locator);

const char *op_locator_root(const OpLocator *locator);

/* The file with the code. If there is none, `*warning` says why, for the caller to free. */
OpImage *op_locate_code(OpLocator *locator, const OpImageInfo *info, char **warning);

/* Another file of the same build as `code` that has `section`, or NULL. */
OpImage *op_locate_debug(OpLocator *locator, const OpImageInfo *info, OpImage *code,
                         const char *section);

/* The file that the .gnu_debugaltlink of `debug` names, or NULL. */
OpImage *op_locate_shared_debug(OpLocator *locator, const OpImageInfo *info, const OpImage *debug);

/* Whether the section is there and has contents. Finds .zdebug_* under the name .debug_*. */
gboolean op_image_has_contents(const OpImage *image, const char *section);

/* The symbol table that MiniDebugInfo keeps compressed inside `image`, or NULL. */
OpImage *op_image_open_minidebug(OpImage *image);

typedef struct OpDebuginfod OpDebuginfod;

/* NULL unless DEBUGINFOD_URLS is set and libdebuginfod is installed. */
OpDebuginfod *op_debuginfod_new(void);
void op_debuginfod_free(OpDebuginfod *client);
OpImage *op_debuginfod_fetch(OpDebuginfod *client, const OpIdentity *build_id, gboolean code);
