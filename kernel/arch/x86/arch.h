/* x86-64 and i386. A signal rule's base is the struct sigcontext. */
#pragma once

#include "kernel/arch.h"

/* DWARF order: rax rdx rcx rbx rsi rdi rbp rsp r8-r15. Debian's ld.so bases frames on rbx. */
#define OPW_X86_64_PT_REGS                                                                         \
	{                                                                                          \
		8, 16,                                                                             \
		{                                                                                  \
			10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0                       \
		}                                                                                  \
	}

static const struct opw_arch opw_arch_x86_64 = {
	.name = "x86-64",
	.abi = { .address_mask = UINT64_MAX,
	         .code_mask = UINT64_MAX,
	         .word_size = 8,
	         .sp = 7,
	         .link = OPW_NO_REG,
	         .frame_regs = { 6, 3 },
	         .call_back = 1,
	         .code_align = 1 },
	.reg_count = 16,
	.signal = { 8, 16, { 13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7 } },
	.perf = { 8, 8, { 0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23 } },
	.core = OPW_X86_64_PT_REGS,
	.trap = { OPW_X86_64_PT_REGS, .words = 21, .status = 17, .user_mask = 3, .user_value = 3 },
};

/* DWARF order: eax ecx edx ebx esp ebp esi edi. The trap is that of a 64-bit kernel. */
static const struct opw_arch opw_arch_i386 = {
	.name = "i386",
	.abi = { .address_mask = UINT32_MAX,
	         .code_mask = UINT32_MAX,
	         .word_size = 4,
	         .sp = 4,
	         .link = OPW_NO_REG,
	         .frame_regs = { 5, 3 },
	         .call_back = 1,
	         .code_align = 1 },
	.reg_count = 8,
	.signal = { 4, 14, { 11, 10, 9, 8, 7, 6, 5, 4 } },
	.perf = { 8, 8, { 0, 2, 3, 1, 7, 6, 4, 5 } },
	.core = { 4, 12, { 6, 1, 2, 0, 15, 5, 3, 4 } },
	.trap = { { 8, 16, { 10, 11, 12, 5, 19, 4, 13, 14 } },
	          .words = 21,
	          .status = 17,
	          .user_mask = 0xffff,
	          .user_value = 0x23 },
};
