/* Spends the given milliseconds of CPU time in main -> outer -> [middle -> inner] -> leaf. */
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

__attribute__((noinline)) static void leaf(void)
{
	for (int i = 0; i < 100000; i++)
		sink++;
}

__attribute__((always_inline)) static inline void inner(void)
{
	for (int i = 0; i < 100000; i++)
		sink--;
	leaf();
	sink++;
}

__attribute__((always_inline)) static inline void middle(void)
{
	inner();
	sink++;
}

__attribute__((noinline)) static void outer(void)
{
	for (int i = 0; i < 10; i++)
		middle();
}

int main(int argc, char **argv)
{
	clock_t end = strtol(argv[argc - 1], NULL, 10) * (CLOCKS_PER_SEC / 1000);

	while (clock() < end)
		outer();
	return 0;
}
