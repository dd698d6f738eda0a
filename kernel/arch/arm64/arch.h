/* AArch64. A signal rule's base is regs[0] in the struct sigcontext. */
#pragma once

#include "kernel/arch.h"

#define OPW_ARM64_REGS                                                                             \
	{                                                                                          \
		8, 32,                                                                             \
		{                                                                                  \
			OPW_RUN32(0)                                                               \
		}                                                                                  \
	}

static const struct opw_arch opw_arch_arm64 = {
	.name = "arm64",
	.abi = { .address_mask = UINT64_MAX,
	         .code_mask = (1ULL << 48) - 1,
	         .word_size = 8,
	         .sp = 31,
	         .link = 30,
	         .frame_regs = { 29, 19 },
	         .call_back = 1,
	         .code_align = 4 },
	.reg_count = 32,
	.signal = OPW_ARM64_REGS,
	.perf = OPW_ARM64_REGS,
	.core = OPW_ARM64_REGS,
	.trap = { OPW_ARM64_REGS, .words = 34, .status = 33, .user_mask = 0xf, .user_value = 0 },
};
