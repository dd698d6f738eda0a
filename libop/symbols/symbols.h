/* Names and source lines for the frames of a session. Files are opened on first use. */
#pragma once

#include "libop/image/image.h"
#include "libop/samples/sample.h"

typedef enum {
	OP_DEMANGLE_NONE,
	OP_DEMANGLE_NORMAL,
	OP_DEMANGLE_SMART, /* shortens the names of the C++ standard library */
} OpDemangle;

/* Where files are looked for. A file is used only if it has the recorded identity. */
typedef struct {
	const char *const *session_dirs; /* for their stores */
	const char *root;                /* --root or an archive; may be NULL, like the rest */
	const char *const *image_path;
	const char *vmlinux;
	OpDemangle demangle;
} OpSymbolOptions;

typedef struct {
	const char *name; /* demangled; "[libx.so+0x1a40]" where no symbol covers the code */
	const char *linkage_name;
	guint64 address;
	guint64 size;
	gboolean is_named; /* by a symbol */
} OpSymbol;

typedef struct {
	const char *function; /* demangled */
	const char *file;     /* NULL if unknown */
	guint line;
} OpSourceFrame;

typedef struct OpSymbolizer OpSymbolizer;
/* The symbols of one image. They, and all that they return, live as long as the symbolizer. */
typedef struct OpSymbols OpSymbols;

OpSymbolizer *op_symbolizer_new(const OpSymbolOptions *options);
void op_symbolizer_free(OpSymbolizer *symbolizer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpSymbolizer, op_symbolizer_free)

/* Equal images give the same object. */
OpSymbols *op_symbolizer_get(OpSymbolizer *symbolizer, const OpImageInfo *image);

/* Adds a name that the session recorded, before the first look-up. */
void op_symbols_add_name(OpSymbols *symbols, const OpName *name);

/*
 * Never NULL. All offsets of one function give the same pointer. An image without a file or
 * recorded names is one function of size 0, named by its path.
 */
const OpSymbol *op_symbols_lookup(OpSymbols *symbols, guint64 offset);

/* The same for an address of the file's own, as a disassembler meets them. */
const OpSymbol *op_symbols_lookup_address(OpSymbols *symbols, guint64 address);

/* The address that the file's own symbols and a disassembler use for `offset`. */
guint64 op_symbols_address(OpSymbols *symbols, guint64 offset);

/*
 * Replaces the contents of `frames` (OpSourceFrame) with the place of `address`: first the
 * innermost inlined call, last the function that holds the code. Empty without debug information.
 * Equal file names are the same pointer.
 */
void op_symbols_source(OpSymbols *symbols, guint64 address, GArray *frames);

/* The file with the code, and the one with the debug information. Each may be NULL. */
OpImage *op_symbols_image(OpSymbols *symbols);
OpImage *op_symbols_debug_image(OpSymbols *symbols);
/* The file into which dwz moved what several debug files share, for the caller to free; or NULL. */
OpImage *op_symbols_open_shared_debug(OpSymbols *symbols);

/* After a look-up: why the image has no names ("/x could not be found."), or NULL. */
const char *op_symbols_warning(const OpSymbols *symbols);
