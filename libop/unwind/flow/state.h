/* What is known of a frame before one instruction, on every path that leads there. */
#pragma once

#include "libop/unwind/flow/decoder.h"

/* A tag in the low two bits, and a signed number above them. */
typedef gint32 OpValue;

#define OP_VALUE_UNKNOWN 0

typedef enum {
	OP_THREAD_CALLED,
	OP_THREAD_CLONING, /* either the caller of clone or its child, on another stack */
	OP_THREAD_UNSURE,  /* there is no telling whose frame this is */
	OP_THREAD_ENTRY,
} OpThreadKind;

/* Beside the slots of a rule: APCS frames save the base itself. */
#define OP_SLOT_BASE OPW_SLOTS

typedef struct {
	OpValue regs[OP_REG_TEMP + 1];
	gint32 slots[OP_SLOT_BASE + 1]; /* where the caller's values are, from the base */
	OpValue unaligned;              /* the stack pointer before it was last aligned */
	OpValue anchor;                 /* that, or the base, if the aligned frame holds it */
	OpValue anchor_address;
	OpValue aligned_slots[OPW_SLOT_RETURN]; /* where that frame holds the frame registers */
	guint8 thread;                          /* OpThreadKind */
} OpState;

typedef struct {
	const struct opw_arch *arch;
	const OpDecoder *decoder;
} OpMachine;

typedef enum {
	OP_APPLIED_QUIETLY, /* changed nothing that the rule depends on */
	OP_APPLIED,
	OP_APPLIED_SAVE,       /* stored the return address in the frame */
	OP_APPLIED_STALE_SAVE, /* stored the link register as a call left it: no function does */
	OP_APPLIED_OVERRUN,    /* popped more than the function pushed */
} OpApplied;

typedef enum {
	OP_HOLDS_OTHER,
	OP_HOLDS_RETURN,
	OP_HOLDS_STALE_LINK,
	OP_HOLDS_EITHER, /* the return address, unless a call on the way has returned */
} OpHolds;

void op_state_init(OpState *state, const OpMachine *machine, const OpConvention *convention);
void op_state_init_thread(OpState *state);
/* Returns FALSE for a rule that no state expresses. */
gboolean op_state_init_from_rule(OpState *state, const OpMachine *machine,
                                 const struct opw_rule *rule);

OpApplied op_state_apply(OpState *state, const OpMachine *machine, const OpInsn *insn);
void op_state_call(OpState *state, const OpMachine *machine, guint32 clobbers);
/* Returns FALSE if the call ends the thread. */
gboolean op_state_syscall(OpState *state, const OpMachine *machine);
/*
 * Keeps what holds whatever the cases of a switch do: of a saved frame register only the saved
 * copy, and of the base only `frame_pointer`, if the function has one and it is set up.
 */
void op_state_allow_for_cases(OpState *state, const OpMachine *machine, guint frame_pointer);
/* Forgets what instructions may have changed under OP_APPLIED_QUIETLY. */
void op_state_forget_incidentals(OpState *state, const OpMachine *machine);
/* Keeps what both know. Returns whether `state` changed. */
gboolean op_state_merge(OpState *state, const OpMachine *machine, const OpState *other);

/* Whether both have the return address saved at the same distance from the stack pointer. */
gboolean op_state_has_same_frame(const OpState *state, const OpMachine *machine,
                                 const OpState *other);

/* Finds the stack pointer minus the base. */
gboolean op_state_depth(const OpState *state, const OpMachine *machine, gint32 *depth);
/* Whether the stack pointer is a multiple of 16 bytes from the base, or was aligned outright. */
gboolean op_state_is_aligned(const OpState *state, const OpMachine *machine);
gboolean op_state_has_saved_return(const OpState *state);
/* Whether the first frame register points at its own saved copy, as x86's frame pointer does. */
gboolean op_state_has_frame_record(const OpState *state, const OpMachine *machine);
OpHolds op_state_holds(const OpState *state, guint reg);
/* Whether the caller's frame registers are still anywhere. */
gboolean op_state_keeps_frame_regs(const OpState *state, const OpMachine *machine);

/* Returns FALSE, with OPW_RULE_UNKNOWN, if the base or the return address is lost. */
gboolean op_state_rule(const OpState *state, const OpMachine *machine, struct opw_rule *rule);
/* Whether the rule finds the caller in this state. */
gboolean op_state_obeys(const OpState *state, const struct opw_rule *rule);
