# The rarer CFI, for x86-64. With V8 defined, code like V8's built-ins lies between the functions.
.ifdef DEBUG_FRAME
	.cfi_sections .debug_frame
.endif
	.text
	.globl _start
_start:
	.cfi_startproc
	.cfi_undefined rip
	call realigned
	call stub
	ud2
	.cfi_endproc

realigned:
	.cfi_startproc
	.cfi_personality 0x1b, _start
	.cfi_lsda 0x1b, _start
	lea 8(%rsp), %r10
	.cfi_def_cfa r10, 0
	push %rbp
	.cfi_escape 0x10, 6, 2, 0x76, 0 # rbp is at [rbp]
	mov %rsp, %rbp
	.cfi_escape 0x0f, 3, 0x76, 0x78, 6 # the base is at [rbp - 8]
	.cfi_remember_state
	.cfi_register rbx, rax
	.cfi_escape 0x2e, 16 # the size of the arguments
	call stub
	.cfi_restore_state
	.cfi_same_value rbx
	.cfi_val_offset r12, -16
	.cfi_offset r13, 8
	.skip 300, 0x90
	.cfi_restore rbp
	.cfi_def_cfa rsp, 8
	ret
	.cfi_endproc

.ifdef V8
	.rept 100
	.balign 32, 0xcc
	push %rbp
	mov %rsp, %rbp
	push $2
	cmp 8(%r13), %rsp
	call *%rax
	leave
	ret
	.endr
	.skip 512 << 10, 0xcc
.endif

stub:
	.cfi_startproc
	# As for a PLT: rsp + 8 + ((rip & 15) >= 11) << 3
	.cfi_escape 0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22
	.skip 16, 0x90
	ret
	.cfi_endproc

trampoline:
	.cfi_startproc simple
	.cfi_signal_frame
	.cfi_escape 0x0f, 4, 0x77, 0xa0, 1, 6 # the base is at [rsp + 160]
	.cfi_escape 0x10, 16, 3, 0x77, 0xa8, 1 # rip is at [rsp + 168]
	mov $15, %rax
	syscall
	.cfi_endproc
