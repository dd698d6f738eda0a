/* Things that any user's program may do, and that a recorder must outlast. Each ends in work(). */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096

static volatile unsigned long sink;

__attribute__((noinline, noclone)) static void *work(void *unused)
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;) {
		for (int i = 0; i < 20000; i++)
			sink += i;
	}
	return unused;
}

static void wait_for_input(void)
{
	puts("ready");
	fflush(stdout);
	getchar();
}

/* Maps this program under many names. */
static void files(const char *self, long count)
{
	char name[32];

	for (long i = 0; i < count; i++) {
		snprintf(name, sizeof(name), "link-%ld", i);
		if (link(self, name) < 0)
			exit(1);
	}
	for (long i = 0; i < count; i++) {
		snprintf(name, sizeof(name), "link-%ld", i);
		int file = open(name, O_RDONLY);

		if (mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) == MAP_FAILED)
			exit(1);
		close(file);
	}
	work(NULL);
	wait_for_input();
}

/* Maps and unmaps code at ever new addresses, as JITs that randomize them do. */
static void regions(long count)
{
	char *area = mmap(NULL, count * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	work(NULL);
	wait_for_input();
	for (long i = 0; i < count; i++) {
		mprotect(area + i * PAGE, PAGE, PROT_READ | PROT_EXEC);
		mprotect(area + i * PAGE, PAGE, PROT_NONE);
		if (i % 500 == 0)
			usleep(5000);
	}
	wait_for_input();
}

static void *beget(void *unused)
{
	pthread_t thread;

	pthread_setname_np(pthread_self(), "pool");
	wait_for_input();
	pthread_create(&thread, NULL, work, NULL);
	pthread_join(thread, NULL);
	return unused;
}

/* A thread with a name of its own starts another, which inherits that. */
static void heir(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, beget, NULL);
	pthread_join(thread, NULL);
}

static void work_for(long unused __attribute__((unused)))
{
	work(NULL);
}

/* Calls a build of plugin.c after it has been deleted, as by an upgrade. */
static void deleted(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);

	unlink(path);
	((void (*)(void (*)(long), long))dlsym(library, "entry"))(work_for, 0);
	wait_for_input();
}

int main(int argc, char **argv)
{
	long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;

	if (strcmp(argv[1], "files") == 0)
		files(argv[0], count);
	else if (strcmp(argv[1], "regions") == 0)
		regions(count);
	else if (strcmp(argv[1], "heir") == 0)
		heir();
	else if (strcmp(argv[1], "deleted") == 0)
		deleted(argv[2]);
	work(NULL);
	return 0;
}
