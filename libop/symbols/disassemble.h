/* Instructions as objdump prints them, through libopcodes. Link with $(OPCODES_LIBS). */
#pragma once

#include "libop/symbols/symbols.h"

typedef struct {
	const char *machine_options; /* objdump's -M, or NULL */
	gboolean shows_bytes;
} OpDisassemblyOptions;

typedef struct OpDisassembler OpDisassembler;

/* NULL if the image has no file. `options` must outlive the result. */
OpDisassembler *op_disassembler_new(OpSymbols *symbols, const OpDisassemblyOptions *options);
void op_disassembler_free(OpDisassembler *disassembler);

/* "elf64-x86-64" */
const char *op_disassembler_format(const OpDisassembler *disassembler);
/* If it does not, every word of code is shown as a number. */
gboolean op_disassembler_knows_machine(const OpDisassembler *disassembler);

/*
 * Sets `text` to the instruction at `address` in `function`. Returns its size, or 0 if the file
 * has no code there. Names in `text` are harmless already.
 */
guint op_disassemble(OpDisassembler *disassembler, const OpSymbol *function, guint64 address,
                     GString *text);
