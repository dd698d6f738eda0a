/*
 * MIPS o32 and n64. A signal rule's base is the struct sigcontext, whose slots have 64 bits in
 * both. A return address lies past the call's delay slot. System calls save neither s0-s8 nor
 * the temporaries.
 */
#pragma once

#include "kernel/arch.h"

#define OPW_MIPS_ABI .sp = 29, .link = 31, .frame_regs = { 30, 16 }, .call_back = 8, .code_align = 4
#define OPW_MIPS_TRAP                                                                              \
	.user_mask = 0x18, .user_value = 0x10, .unsaved = 0x4dffff02, .call_mask = 0xfc00003f,     \
	.call_value = 0xc

/* Bit 0 is the pc. Asking for r26 or r27 makes the kernel warn. */
#define OPW_MIPS_PERF                                                                              \
	{                                                                                          \
		8, 0,                                                                              \
		{                                                                                  \
			OPW_NO_REG, 1, OPW_RUN16(2), OPW_RUN4(18), OPW_RUN4(22), OPW_NO_REG,       \
				OPW_NO_REG, OPW_RUN4(28)                                           \
		}                                                                                  \
	}

static const struct opw_arch opw_arch_mips = {
	.name = "mips",
	.abi = { .address_mask = UINT32_MAX,
	         .code_mask = UINT32_MAX,
	         .word_size = 4,
	         OPW_MIPS_ABI },
	.reg_count = 32,
	.signal = { 8, 1, { OPW_RUN32(2) } },
	.perf = OPW_MIPS_PERF,
	.core = { 4, 40, { OPW_RUN32(6) } },
	.trap = { { 4, 45, { OPW_RUN32(8) } }, .words = 46, .status = 40, OPW_MIPS_TRAP },
};

static const struct opw_arch opw_arch_mips64 = {
	.name = "mips64",
	.abi = { .address_mask = UINT64_MAX,
	         .code_mask = UINT64_MAX,
	         .word_size = 8,
	         OPW_MIPS_ABI },
	.reg_count = 32,
	.signal = { 8, 72, { OPW_RUN32(0) } },
	.perf = OPW_MIPS_PERF,
	.core = { 8, 34, { OPW_RUN32(0) } },
	.trap = { { 8, 37, { OPW_RUN32(0) } }, .words = 38, .status = 32, OPW_MIPS_TRAP },
};
