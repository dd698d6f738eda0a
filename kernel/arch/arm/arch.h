/* 32-bit ARM and Thumb. A signal rule's base is arm_r0 in the struct sigcontext. */
#pragma once

#include "kernel/arch.h"

static const struct opw_arch opw_arch_arm = {
	.name = "arm",
	.abi = { .address_mask = UINT32_MAX,
	         .code_mask = UINT32_MAX - 1,
	         .word_size = 4,
	         .sp = 13,
	         .link = 14,
	         .frame_regs = { 11, 7 },
	         .call_back = 1,
	         .code_align = 2 },
	.reg_count = 15,
	.signal = { 4, 15, { OPW_RUN16(0) } },
	.perf = { 8, 15, { OPW_RUN16(0) } },
	.core = { 4, 15, { OPW_RUN16(0) } },
	.trap = { { 4, 15, { OPW_RUN16(0) } },
	          .words = 18,
	          .status = 16,
	          .user_mask = 0x1f,
	          .user_value = 0x10 },
};
