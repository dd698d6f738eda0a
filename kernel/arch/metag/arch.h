/*
 * Imagination Meta, whose stack grows upward. Registers are numbered as the words of
 * user_gp_regs: D0FrT 8, D1RtP 9, A0StP 16, A0FrP 18. A signal rule stands for an interrupt,
 * and its base is the kernel's struct pt_regs. That block's first word, whose top bit is set for
 * user mode, counts as register 20.
 */
#pragma once

#include "kernel/arch.h"

static const struct opw_arch opw_arch_metag = {
	.name = "metag",
	.abi = { .address_mask = UINT32_MAX,
	         .code_mask = UINT32_MAX,
	         .word_size = 4,
	         .sp = 16,
	         .link = 9,
	         .frame_regs = { 18, 10 },
	         .call_back = 4,
	         .code_align = 4,
	         .grows_up = true },
	.reg_count = 21,
	.signal = { 4, 1, { OPW_RUN16(2), OPW_RUN4(22), 0 } },
	.core = { 4, 24, { OPW_RUN16(0), OPW_RUN4(16), OPW_NO_REG } },
	.trap = { .status = 20, .user_mask = 0x80000000, .user_value = 0x80000000 },
};
