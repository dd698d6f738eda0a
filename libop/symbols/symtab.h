/* ELF symbol tables of any architecture, through libbfd. */
#pragma once

#include "libop/image/image.h"

typedef enum {
	OP_SYMBOL_LOCAL = 1 << 0,
	OP_SYMBOL_WEAK = 1 << 1,
	OP_SYMBOL_DYNAMIC = 1 << 2,    /* from a table that leaves out static functions */
	OP_SYMBOL_COMPRESSED = 1 << 3, /* Thumb code */
	OP_SYMBOL_DATA = 1 << 4,       /* for the operands in a listing */
	OP_SYMBOL_SOLID = 1 << 5,      /* from op_functions_find(): all its addresses give it */
} OpSymbolFlags;

typedef struct {
	GArray *symbols; /* OpRange: names as a programmer wrote them, and OpSymbolFlags */
	GArray *marks;   /* OpRange: ARM's mapping symbols, with their letter in `flags` */
	GStringChunk *strings;
} OpSymtab;

/* Appends the symbols of .symtab or of .dynsym. Returns whether there were any. */
gboolean op_symtab_read(OpSymtab *table, OpImage *image, gboolean dynamic);

/* For a file without section headers, in which libbfd finds no symbols. */
void op_symtab_read_exports(OpSymtab *table, OpImage *image);

/* Takes the name and the address as the symbol table of `image` has them. */
void op_symtab_add(OpSymtab *table, const OpImage *image, const char *name, guint64 address,
                   guint64 size, OpSymbolFlags flags);

/* NULL unless the file is an object of `target`, which is NULL for any that libbfd knows. */
struct bfd *op_bfd_open(OpImage *image, const char *target);
