/* Spends a tenth of a second in the static function HOT, which follows an exported one. */
#include <stdio.h>
#include <time.h>

#ifndef HOT
#define HOT hot
#endif
#ifndef HOT_PLACE
#define HOT_PLACE
#endif

volatile unsigned long sink;

void exported(void);
void work(void);

void exported(void)
{
	sink = 1;
}

HOT_PLACE __attribute__((noinline)) static void HOT(void)
{
	for (unsigned long i = 0; i < 1000000; i++)
		sink += i;
}

void work(void)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
		HOT();
}

/* With an argument, says that it has started and waits for a line before it works. */
int main(int argc, char **argv)
{
	if (argc > 1) {
		puts(argv[1]);
		fflush(stdout);
		getchar();
	}
	work();
	return 0;
}
