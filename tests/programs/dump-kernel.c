/* Crashes as if in a system call of ARM's Linux, whose entry code plants its return address. */
#include <sys/mman.h>

static int *volatile nowhere;

__attribute__((noinline, aligned(4096))) static void crash(void)
{
	*nowhere = 1;
}

void sys_crash(void);
void vector_swi(void);

void sys_crash(void)
{
	crash();
	*nowhere = 2;
}

__asm__(".pushsection .text\n"
        ".arm\n"
        "	nop\n"
        ".type ret_fast_syscall, %function\n"
        "ret_fast_syscall:\n"
        "	b ret_fast_syscall\n"
        ".size ret_fast_syscall, 4\n"
        ".type vector_swi, %function\n"
        "vector_swi:\n"
        "	adr lr, ret_fast_syscall\n"
        "	b sys_crash\n"
        ".popsection");

int main(void)
{
	/* Gives the code a mapping of its own, which QEMU then dumps. */
	mprotect((void *)crash, 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
	vector_swi();
	return 0;
}
