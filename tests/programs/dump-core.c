/* Dies of a fault in a signal handler, while a second thread spins in a library's callback. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#define APART __attribute__((noinline))

static volatile int is_spinning, sink;
static int *volatile nowhere;

static APART int spin(const void *left, const void *right)
{
	is_spinning = 1;
	while (is_spinning)
		sink++;
	return left < right;
}

static APART void *worker(void *unused)
{
	int numbers[] = { 2, 1 };

	qsort(numbers, 2, sizeof(*numbers), spin);
	return numbers[0] ? unused : NULL;
}

static APART void crash(void)
{
	*nowhere = 1;
}

static APART void handler(int number)
{
	crash();
	sink = number;
}

static APART void inner(int size)
{
	volatile char *room = __builtin_alloca(size);

	room[0] = raise(SIGUSR1);
}

static APART void outer(void)
{
	volatile unsigned char large[40000];

	large[sink & 1] = 1;
	inner(large[0] % 2 + 100);
	sink = large[1];
}

int main(int argc, char **argv)
{
	stack_t other = { .ss_sp = malloc(1 << 16), .ss_size = 1 << 16 };
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_ONSTACK };
	pthread_t thread;

	/* With an argument, the handler runs on a stack of its own. */
	if (argc > 1 && argv[1][0])
		sigaltstack(&other, NULL);
	sigaction(SIGUSR1, &action, NULL);
	pthread_create(&thread, NULL, worker, NULL);
	while (!is_spinning)
		continue;
	outer();
	return sink;
}
