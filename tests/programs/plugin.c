/* Built twice, with the same code at the same offsets but other names and other frame sizes. */
#ifndef NAME
#define NAME first
#define LOCALS 1000
#endif

__attribute__((noinline)) static void NAME(void (*spin)(long), long duration)
{
	volatile char locals[LOCALS];

	locals[0] = 0;
	spin(duration);
	locals[1] = locals[0];
}

void entry(void (*spin)(long), long duration)
{
	NAME(spin, duration);
	__asm__ volatile("");
}
