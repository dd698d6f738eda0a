# Hand-written assembly: functions without sizes, and a label inside one that has a size.
	.text
	.globl	first, sized
first:	nop
	ret
second:	nop
	ret
	.type	sized, @function
sized:	nop
inner:	ret
	.size	sized, . - sized
	nop
	.section .note.GNU-stack, "", @progbits
