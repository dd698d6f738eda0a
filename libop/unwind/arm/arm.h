/* What the decoders of ARM and Thumb share: both encode the same operations. */
#pragma once

#include "libop/unwind/flow/decoder.h"

enum {
	ARM_FP = 11,
	ARM_IP,
	ARM_SP,
	ARM_LR,
	ARM_PC,
};

#define ARM_ADD_IP_PC 0xe28fc /* the top 20 bits of a PLT entry's first instruction */

/* The low byte of a mode. In Thumb code the high byte is the processor's ITSTATE. */
enum {
	ARM_MODE_ARM,
	ARM_MODE_THUMB,
};

typedef struct {
	OpTarget *target;
	OpInsn *insn;
	guint64 address;
	guint64 pc; /* as an operand that addresses data: ahead, and aligned */
} ArmDecoding;

typedef enum {
	ARM_OP_OTHER,
	ARM_OP_MOV,
	ARM_OP_MVN,
	ARM_OP_ADD,
	ARM_OP_SUB,
	ARM_OP_ORR,
} ArmOperation;

/* A load or store of one register, or of two. */
typedef struct {
	gboolean is_load;
	guint size; /* 1, 2, 4 or 8 bytes */
	guint reg;
	guint second_reg;
	guint base;
	gint32 offset;
	gboolean is_indexed; /* by a register, in place of `offset` */
	gboolean is_post;    /* the offset is added afterwards */
	gboolean writes_back;
} ArmTransfer;

static inline guint32 arm_bits(guint32 word, guint high, guint low)
{
	return word >> low & ((2U << (high - low)) - 1);
}

static inline guint32 arm_rotate(guint32 value, guint right)
{
	return right % 32 ? value >> right % 32 | value << (32 - right % 32) : value;
}

/* Reads 2 or 4 bytes of code; 0 if there are none. */
guint32 op_arm_code(OpTarget *target, guint64 address, guint size);
guint32 op_arm_data(OpTarget *target, guint64 address);

void op_arm_condition(ArmDecoding *decoding, guint condition);
void op_arm_branch(ArmDecoding *decoding, OpFlowKind flow, guint64 target, guint mode);
void op_arm_clobber(ArmDecoding *decoding, guint reg);
void op_arm_with_constant(ArmDecoding *decoding, ArmOperation operation, guint reg, guint source,
                          guint32 constant);
void op_arm_with_register(ArmDecoding *decoding, ArmOperation operation, guint reg, guint source,
                          guint other);
void op_arm_transfer(ArmDecoding *decoding, const ArmTransfer *transfer);
/* `first` is the offset from `base` of the lowest register, and `step` what is written back. */
void op_arm_transfer_many(ArmDecoding *decoding, gboolean is_load, guint base, guint32 list,
                          gint32 first, gint32 step);
gboolean op_arm_coprocessor(ArmDecoding *decoding, guint32 word);
void op_arm_vector_transfer(ArmDecoding *decoding, guint32 word);
void op_arm_jump_to_register(ArmDecoding *decoding, guint reg, OpFlowKind otherwise);

gboolean op_arm_decode(ArmDecoding *decoding, guint32 word);
gboolean op_thumb_decode(ArmDecoding *decoding, OpBytes code, guint mode);
gboolean op_thumb_decode_wide(ArmDecoding *decoding, guint32 word);

/* These look at the code before an indirect jump, and turn it into what that shows it to be. */
void op_arm_refine_jump(ArmDecoding *decoding, guint32 word);
void op_thumb_refine_jump(ArmDecoding *decoding, guint32 word);
/* Returns the number of cases that the range check before a Thumb table allows, or 0. */
guint op_thumb_case_count(const ArmDecoding *decoding, guint index_reg);

/* Whether `address` is the PLT entry of a standard function that does not return. */
gboolean op_arm_stub_never_returns(OpTarget *target, guint64 address);

/* The rules of function bodies, from .ARM.exidx. */
extern const OpRuleSource op_source_exidx;
void op_exidx_list_starts(OpTarget *target, GArray *starts);
