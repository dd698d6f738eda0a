/* Hand-written functions without CFI. Each calls its argument. */
#ifdef __x86_64__
#define REG(name) %r##name
#define GET_CALLEE mov %rdi, %rdx
#else
#define REG(name) %e##name
#define GET_CALLEE mov 4(%esp), %edx
#endif

	.macro function name
	.globl \name
	.type \name, @function
	.p2align 4
\name:
	GET_CALLEE
	.endm

	.text

function bare_plain
	push REG(bp)
	push REG(bx)
	xor %ebp, %ebp
	sub $40, REG(sp)
	call *REG(dx)
	add $40, REG(sp)
	pop REG(bx)
	pop REG(bp)
	ret
	.size bare_plain, . - bare_plain

/* As in x264 and dav1d, only a word in the aligned frame leads back to the caller. */
function bare_realigned
	mov REG(sp), REG(ax)
	and $-64, REG(sp)
	sub $128, REG(sp)
	mov REG(ax), 96(REG(sp))
	call *REG(dx)
	mov 96(REG(sp)), REG(sp)
	ret
	.size bare_realigned, . - bare_realigned

/* No rule leads back from here, and the stack is full of a return address that a guess would take. */
function bare_lost
	push REG(bp)
	mov REG(sp), REG(bp)
	and $-64, REG(sp)
	.rept 8
	push __SIZEOF_POINTER__(REG(bp))
	.endr
	not REG(bp)
	call *REG(dx)
	not REG(bp)
	leave
	ret
	.size bare_lost, . - bare_lost

	.section .note.GNU-stack, "", @progbits
