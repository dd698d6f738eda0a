/*
 * Spends its time in known places: in a leaf, under a signal handler, in the kernel, in a module.
 * usage: board-work [SECONDS_IN_EACH [SECONDS_ASLEEP_FIRST]]
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile unsigned sink;
static double seconds;

static APART void leaf(void)
{
	for (int i = 0; i < 5000; i++)
		sink += i;
}

static APART void sized(int size)
{
	volatile char *room = __builtin_alloca(size);

	room[0] = 1;
	leaf();
	sink += room[0];
}

static APART void compute(void)
{
	volatile char large[6000];

	large[0] = sink & 63;
	for (int i = 0; i < 20; i++)
		sized(large[0] + 1);
}

static APART void handler(int number)
{
	compute();
	sink += number;
}

static APART void interrupt(void)
{
	sink += raise(SIGUSR1);
}

/* Takes page faults in a frame that only its frame pointer leads out of. */
static APART void use_pages(void)
{
	const size_t size = 256 << 10;
	volatile char *room = __builtin_alloca(sink % 8 + 1);
	char *pages = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (size_t at = 0; at < size; at += 4096)
		pages[at] = 1;
	room[0] = 1;
	sink += munmap(pages, size);
}

static APART void use_kernel(void)
{
	static char buffer[1 << 16];
	int fd = open("/dev/urandom", O_RDONLY);

	sink += read(fd, buffer, sizeof(buffer));
	sink += close(fd);
}

/* The working directory is on 9p, which Debian builds as a module. */
static APART void use_module(void)
{
	struct stat status;

	for (int i = 0; i < 20; i++)
		sink += stat(".", &status);
}

static APART void repeat(void (*volatile work)(void))
{
	clock_t end = clock() + (clock_t)(seconds * CLOCKS_PER_SEC);

	while (clock() < end)
		work();
}

static APART void *worker(void *unused)
{
	repeat(compute);
	return sink ? unused : NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	seconds = argc > 1 ? strtod(argv[1], NULL) : 0.1;
	if (argc > 2)
		sleep(strtoul(argv[2], NULL, 10));
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler }, NULL);
	repeat(compute);
	repeat(interrupt);
	repeat(use_pages);
	repeat(use_kernel);
	repeat(use_module);
	pthread_create(&thread, NULL, worker, NULL);
	return pthread_join(thread, NULL);
}
