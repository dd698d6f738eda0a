/*
 * Causes events 20 frames deep, and prints their number and the nanoseconds that each took.
 * usage: events fault|switch SECONDS [RATE]
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define DEPTH 15
#define BATCH 100

static double seconds, rate;
static long event_count;
static volatile char *pages;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static void fault(void)
{
	long size = sysconf(_SC_PAGESIZE);

	if (!pages)
		pages = mmap(NULL, BATCH * size, PROT_READ | PROT_WRITE,
		             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (int i = 0; i < BATCH; i++)
		pages[i * size] = 1;
	madvise((void *)pages, BATCH * size, MADV_DONTNEED);
}

/* Two threads on one CPU take turns. */
static void yield(void)
{
	for (int i = 0; i < BATCH; i++)
		sched_yield();
}

__attribute__((noinline, noclone)) static void descend(int depth, void (*cause)(void))
{
	if (depth) {
		descend(depth - 1, cause);
		__asm__ volatile("");
		return;
	}
	for (double start = now(), elapsed = 0; elapsed < seconds; elapsed = now() - start) {
		if (rate > 0 && event_count > rate * elapsed)
			continue;
		cause();
		__atomic_fetch_add(&event_count, BATCH, __ATOMIC_RELAXED);
	}
}

static void *partner(void *unused)
{
	descend(DEPTH, yield);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc < 3)
		return 2;
	int switches = strcmp(argv[1], "switch") == 0;

	seconds = strtod(argv[2], NULL);
	rate = argc > 3 ? strtod(argv[3], NULL) : 0;
	if (switches)
		pthread_create(&thread, NULL, partner, NULL);
	descend(DEPTH, switches ? yield : fault);
	printf("%ld %.0f\n", event_count, seconds * 1e9 / event_count);
	return 0;
}
