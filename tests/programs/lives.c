/* Processes and threads that come and go in the ways that profilers get wrong. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noclone))
#define THREADS 200

static volatile unsigned long sink;
static char **arguments;

static long microseconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000L + now.tv_nsec / 1000;
}

static long number(int index)
{
	return strtol(arguments[index], NULL, 10);
}

FRAME static void spin(long duration)
{
	for (long end = microseconds(CLOCK_THREAD_CPUTIME_ID) + duration;
	     microseconds(CLOCK_THREAD_CPUTIME_ID) < end;) {
		for (int i = 0; i < 20000; i++)
			sink += i;
	}
}

FRAME static void worker(long duration)
{
	spin(duration);
	sink++;
}

static void wait_for_input(void)
{
	puts("ready");
	fflush(stdout);
	getchar();
}

static long cpu_time(int who)
{
	struct rusage usage;

	getrusage(who, &usage);
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000L + usage.ru_utime.tv_usec +
	       usage.ru_stime.tv_usec;
}

/* COUNT MICROSECONDS: prints the CPU time of all, in microseconds. */
static void children(int execs)
{
	for (long i = 0; i < number(0); i++) {
		if (fork() == 0) {
			if (execs)
				execl("/proc/self/exe", "lives", "work", arguments[1], NULL);
			worker(number(1));
			_exit(0);
		}
		wait(NULL);
	}
	printf("%ld\n", cpu_time(RUSAGE_CHILDREN) + cpu_time(RUSAGE_SELF));
}

static void forks(void)
{
	children(0);
}

static void execs(void)
{
	children(1);
}

static void work(void)
{
	worker(number(0));
	sink++;
}

static void launch(void)
{
	worker(100000);
	execv(arguments[0], arguments);
}

FRAME static void *survivor(void *waits)
{
	if (waits)
		wait_for_input();
	worker(200000);
	exit(0);
}

static void orphan(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, survivor, arguments[0]);
	pthread_exit(NULL);
}

static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;

FRAME static void *member(void *unused)
{
	pthread_rwlock_rdlock(&gate);
	worker(3000);
	return unused;
}

/* Half of the threads are there before the recording; the others are born while it attaches. */
static void crowd(void)
{
	pthread_t threads[THREADS];

	pthread_rwlock_wrlock(&gate);
	for (int i = 0; i < THREADS; i++) {
		pthread_create(&threads[i], NULL, member, NULL);
		if (i == THREADS / 2) {
			puts("ready");
			fflush(stdout);
		}
		if (i > THREADS / 2)
			usleep(1500);
	}
	getchar();
	pthread_rwlock_unlock(&gate);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

FRAME static void run_plugin(void (*entry)(void (*)(long), long), long duration)
{
	entry(spin, duration);
	sink++;
}

/* A B ROUNDS MICROSECONDS: loads two libraries in turn at one address. */
static void swap(void)
{
	for (long i = 0; i < number(2); i++) {
		void *library = dlopen(arguments[i % 2], RTLD_NOW);

		run_plugin((void (*)(void (*)(long), long))dlsym(library, "entry"), number(3));
		dlclose(library);
	}
}

/* The same with MAP_FIXED, for libraries whose file offsets are their addresses. */
static void overlay(void)
{
	const size_t size = 8192;
	char *place = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (long i = 0; i < number(2); i++) {
		void *library = dlopen(arguments[i % 2], RTLD_NOW);
		char *entry = dlsym(library, "entry");
		int file = open(arguments[i % 2], O_RDONLY);
		Dl_info where;

		dladdr(entry, &where);
		place = mmap(place, size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file, 0);
		close(file);
		run_plugin(
			(void (*)(void (*)(long), long))(place + (entry - (char *)where.dli_fbase)),
			number(3));
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} situations[] = { { "forks", forks },   { "execs", execs },    { "work", work },
		           { "launch", launch }, { "orphan", orphan },  { "crowd", crowd },
		           { "swap", swap },     { "overlay", overlay } };

	if (argc > 1 && strcmp(argv[1], "later") == 0) {
		wait_for_input();
		argv++;
	}
	arguments = argv + 2;
	for (size_t i = 0; argv[1] && i < sizeof(situations) / sizeof(*situations); i++) {
		if (strcmp(argv[1], situations[i].name) == 0)
			situations[i].run();
	}
	return 0;
}
