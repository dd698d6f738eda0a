# Three functions with the table that Go 1.20 would give them. Real Go programs are too large a seed.
	.text
	.globl _start
_start:
	call work
	ud2
work:
	sub $24, %rsp
	call cgocall
	add $24, %rsp
	ret
cgocall:
	push %rbp
	mov %rsp, %rbp
	call *%rax
	pop %rbp
	ret
end:

	.macro function start, name, depths, flags
	.long \start - _start, \name - names, 0, 0, \depths - tables, 0, 0, 0, 0, 0
	.byte 0, \flags, 0, 0
	.endm

	.section .gopclntab, "a"
header:
	.long 0xfffffff1
	.byte 0, 0, 1, 8
	.quad 3, 0, _start, names - header, 0, 0, tables - header, functions - header
names:
	.asciz "runtime.mcall"
1:	.asciz "main.work"
2:	.asciz "runtime.asmcgocall"
tables:
	.byte 0
3:	.byte 2, 7, 0
4:	.byte 2, 4, 48, 9, 47, 1, 0
5:	.byte 2, 1, 16, 6, 15, 1, 0
	.balign 4
functions:
	.long 0, 6f - functions, work - _start, 7f - functions
	.long cgocall - _start, 8f - functions, end - _start, 0
6:	function _start, names, 3b, 1
7:	function work, 1b, 4b, 0
8:	function cgocall, 2b, 5b, 2
