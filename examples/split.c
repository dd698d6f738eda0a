/* Spends three quarters of its time under heavy() and one under light(). */
#include <stdlib.h>
#include <time.h>

#define ROUND 100000

/* Each function stays a call of its own, with no jump in place of its last call. */
#define SEPARATE __attribute__((noinline))

static volatile unsigned long sink;

SEPARATE static void spin(long count)
{
	while (count--)
		sink += count;
}

SEPARATE static void heavy(void)
{
	for (int i = 0; i < 3; i++)
		spin(ROUND + sink % 1024);
	sink++;
}

SEPARATE static void light(void)
{
	spin(ROUND + sink % 1024);
	sink++;
}

/* The argument is the CPU time to use, in seconds. */
int main(int argc, char **argv)
{
	double seconds = argc > 1 ? strtod(argv[1], NULL) : 1;

	while (clock() < seconds * CLOCKS_PER_SEC) {
		for (int i = 0; i < 10; i++) {
			heavy();
			light();
		}
	}
	return 0;
}
