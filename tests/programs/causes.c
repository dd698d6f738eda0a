/* Causes known numbers of calls, page faults, system calls and waits, from two callers each. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noclone))

static volatile unsigned long sink;

static long microseconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000L + now.tv_nsec / 1000;
}

FRAME void counted(void)
{
	sink++;
}

FRAME static void call(long count)
{
	while (count--)
		counted();
}

FRAME static void fault(long count)
{
	long size = sysconf(_SC_PAGESIZE);
	volatile char *pages = mmap(NULL, count * size, PROT_READ | PROT_WRITE,
	                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)pages, count * size, MADV_NOHUGEPAGE);
	while (count--)
		pages[count * size] = 1;
}

FRAME static void ask(long count)
{
	while (count--)
		syscall(SYS_getppid);
}

FRAME static void nap(long count)
{
	while (count--)
		usleep(500);
}

FRAME static void spin(long count)
{
	for (long end = microseconds(CLOCK_THREAD_CPUTIME_ID) + count * 1000;
	     microseconds(CLOCK_THREAD_CPUTIME_ID) < end;)
		call(20000);
}

FRAME static void *sleeper(void *unused)
{
	pause();
	return unused;
}

FRAME static void often(void (*cause)(long))
{
	cause(300);
	sink++;
}

FRAME static void seldom(void (*cause)(long))
{
	cause(100);
	sink++;
}

/* Prints the wall time that it took, in microseconds. */
int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(long);
	} causes[] = { { "call", call },
		       { "fault", fault },
		       { "ask", ask },
		       { "nap", nap },
		       { "spin", spin } };
	long start = microseconds(CLOCK_MONOTONIC);
	pthread_t thread;

	for (int word = 1; word < argc; word++) {
		if (strcmp(argv[word], "sleeper") == 0)
			pthread_create(&thread, NULL, sleeper, NULL);
		for (size_t i = 0; i < sizeof(causes) / sizeof(*causes); i++) {
			if (strcmp(argv[word], causes[i].name) == 0) {
				often(causes[i].run);
				seldom(causes[i].run);
			}
		}
	}
	printf("%ld\n", microseconds(CLOCK_MONOTONIC) - start);
	return 0;
}
