/* touch-pages PAGES THREADS [wait]: known numbers of faults. With "wait", a line starts them. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_THREADS 16

static long pages;
static pthread_barrier_t start;

static __attribute__((noinline)) void touch(volatile char *page)
{
	*page = 1;
}

static void *work(void *unused)
{
	long page_size = sysconf(_SC_PAGESIZE);
	size_t size = pages * page_size;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(memory, size, MADV_NOHUGEPAGE);
	pthread_barrier_wait(&start);
	for (long i = 0; i < pages; i++)
		touch(memory + i * page_size);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t threads[MAX_THREADS];
	int count = argc > 2 ? atoi(argv[2]) : 0;

	if (count < 1 || count > MAX_THREADS)
		return 2;
	pages = atol(argv[1]);
	pthread_barrier_init(&start, NULL, count + 1);
	for (int i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, work, NULL);
	if (argc > 3) {
		puts("ready");
		fflush(stdout);
		getchar();
	}
	pthread_barrier_wait(&start);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
