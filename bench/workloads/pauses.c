/*
 * Spins at a given depth, reading the clock, and prints the median of the pauses that interrupts
 * cause, in nanoseconds. usage: pauses FRAMES SECONDS
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define FRAME __attribute__((noinline, noclone))
#define MAX_PAUSES 1000000
#define SHORTEST_PAUSE_NANOSECONDS 400
/* _start, two in the C library, main and spin. */
#define FIXED_FRAMES 5

static uint32_t pauses[MAX_PAUSES];
static size_t pause_count;
static double ticks_per_nanosecond, seconds;

static inline uint64_t ticks(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	uint64_t count;

	__asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(count));
	return count;
#endif
}

static double nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

FRAME static void spin(void)
{
	uint64_t shortest = SHORTEST_PAUSE_NANOSECONDS * ticks_per_nanosecond;
	uint64_t last = ticks(), end = last + seconds * 1e9 * ticks_per_nanosecond;

	for (uint64_t now = last; now < end && pause_count < MAX_PAUSES; last = now) {
		now = ticks();
		if (now - last > shortest)
			pauses[pause_count++] = now - last;
	}
}

/* Eight functions with frames of different sizes call each other in a circle. */
#define LINK(name, next, words)                                                                    \
	FRAME static void name(long depth)                                                         \
	{                                                                                          \
		volatile long locals[words];                                                       \
		locals[0] = depth;                                                                 \
		if (depth > 1)                                                                     \
			next(depth - 1);                                                           \
		else                                                                               \
			spin();                                                                    \
		locals[(words)-1] = locals[0];                                                     \
	}

static void link0(long depth);
LINK(link7, link0, 2)
LINK(link6, link7, 24)
LINK(link5, link6, 4)
LINK(link4, link5, 12)
LINK(link3, link4, 2)
LINK(link2, link3, 16)
LINK(link1, link2, 6)
LINK(link0, link1, 8)

static int compare(const void *a, const void *b)
{
	return (*(const uint32_t *)a > *(const uint32_t *)b) -
	       (*(const uint32_t *)a < *(const uint32_t *)b);
}

int main(int argc, char **argv)
{
	double start = nanoseconds();
	uint64_t first = ticks();

	if (argc != 3)
		return 2;
	while (nanoseconds() < start + 1e7)
		continue;
	ticks_per_nanosecond = (ticks() - first) / (nanoseconds() - start);
	seconds = strtod(argv[2], NULL);
	link0(strtol(argv[1], NULL, 10) - FIXED_FRAMES);
	qsort(pauses, pause_count, sizeof(*pauses), compare);
	uint32_t median = pauses[pause_count / 2];

	printf("%.0f\n", median / ticks_per_nanosecond);
	return 0;
}
