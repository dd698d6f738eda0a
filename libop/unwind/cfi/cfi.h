/*
 * DWARF call frame information. table.c finds entries, entry.c parses them, program.c runs them
 * once from start to end, and rule.c turns each row into a rule.
 */
#pragma once

#include "libop/unwind/source.h"

/* Columns are the walker's registers, a return column beyond them, and one for all others. */
#define OP_CFI_FAR_RETURN OPW_REGS
#define OP_CFI_IGNORED (OPW_REGS + 1)
#define OP_CFI_COLUMNS (OPW_REGS + 2)
#define OP_CFI_MAX_SECTION (64 << 20)
#define OP_CFI_MAX_CIE 1024
#define OP_CFI_PC_PERIOD 64 /* an expression may use only the pc's remainder by this */

typedef enum {
	OP_CFI_SAME,
	OP_CFI_UNDEFINED,
	OP_CFI_AT_CFA,   /* saved at CFA + offset */
	OP_CFI_AT_REG,   /* saved at reg + offset */
	OP_CFI_IN_REG,   /* the value is reg + offset */
	OP_CFI_FROM_CFA, /* the value is CFA + offset */
	OP_CFI_LOST,
} OpCfiPlace;

typedef struct {
	gint32 offset;
	guint8 place;
	guint8 reg;
} OpCfiColumn;

/* reg + offset + index * word size, or else what is stored there plus addend. */
typedef struct {
	gint64 offset;
	gint64 addend;
	guint8 reg;   /* OPW_NO_REG for a constant */
	guint8 index; /* or OPW_NO_REG */
	bool is_loaded;
} OpCfiValue;

typedef struct {
	OpCfiValue cfa;      /* its register is OPW_NO_REG if rules cannot express it */
	OpBytes cfa_by_pc;   /* not empty if the CFA is an expression that reads the pc */
	gint64 plain_offset; /* the latest offset of a CFA that was no expression */
	bool is_expression;
	guint32 off_stack; /* registers that have pointed the CFA at a jump buffer */
	guint32 changed;   /* the registers whose place is not OP_CFI_SAME */
	guint32 were_live; /* frame registers whose slots have lain above the stack pointer */
	OpCfiColumn columns[OP_CFI_COLUMNS];
} OpCfiRow;

typedef struct {
	guint64 code_factor;
	gint64 data_factor;
	guint64 return_register;
	guint8 return_column;
	guint8 encoding; /* of addresses in FDEs */
	guint8 address_size;
	bool has_augmentation_data;
	bool is_signal;
	OpCfiRow initial;
} OpCie;

typedef struct {
	const OpCie *cie;
	guint64 start;
	guint64 end;
	OpBytes instructions;
} OpFde;

/* Returns NULL if the image has none, or one that is too large. libelf owns the data. */
Elf_Data *op_cfi_load_debug_frame(const OpImage *image);

/* Reads a DW_EH_PE_* value that lies at `address`. Sets `overrun` for an unknown encoding. */
guint64 op_cfi_read_pointer(OpBytes *bytes, guint8 encoding, guint address_size, guint64 address);

/* `body` follows the entry's id. */
gboolean op_cfi_parse_cie(const struct opw_arch *arch, OpBytes body, OpCie *cie);
/* `body` follows the entry's CIE pointer, at `address`. */
gboolean op_cfi_parse_fde(const struct opw_arch *arch, const OpCie *cie, OpBytes body,
                          guint64 address, OpFde *fde);

/* Runs a CIE's initial instructions. */
gboolean op_cfi_run_cie(const struct opw_arch *arch, OpBytes instructions, OpCie *cie);
/* Appends the spans of `fde` that touch [start, end). */
void op_cfi_run_fde(const struct opw_arch *arch, const OpFde *fde, guint64 start, guint64 end,
                    GArray *spans);

typedef enum {
	OP_CFI_EVALUATED,
	OP_CFI_NEEDS_PC,
	OP_CFI_INEXPRESSIBLE,
} OpCfiOutcome;

/* Reduces an expression to a value. `pc` may be NULL. */
OpCfiOutcome op_cfi_evaluate(const struct opw_arch *arch, OpBytes expression, const guint64 *pc,
                             OpCfiValue *value);

/* Notes in a row what later rows need to know of it. */
void op_cfi_observe(const struct opw_arch *arch, OpCfiRow *row);
/* Returns FALSE if the row is better left to another source. */
gboolean op_cfi_rule(const struct opw_arch *arch, const OpCie *cie, const OpCfiRow *row,
                     struct opw_rule *rule);
