/* Spends a moment in each of the situations named on its command line. See test_stacks.py. */
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noipa)) static
#define MOMENT_NS 20000000L
#define ANONYMOUS_CODE ((void *)0x50000000)
/* Keeps an object on the stack, and a call from being a tail call. */
#define KEEP(object) __asm__ volatile("" : : "r"(object) : "memory")

void bare_plain(void (*callee)(void));
void bare_realigned(void (*callee)(void));
void bare_lost(void (*callee)(void));

FRAME long long cpu_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

#define FOR_A_MOMENT(rounds)                                                                       \
	for (long long end = cpu_time() + MOMENT_NS; cpu_time() < end;)                            \
		for (int i = 0; i < (rounds); i++)

FRAME void spin(void)
{
	FOR_A_MOMENT(1000000)
	KEEP(i);
}

FRAME void descend(int depth)
{
	char locals[2048];

	if (depth > 1)
		descend(depth - 1);
	else
		spin();
	KEEP(locals);
}

FRAME void recurse(int depth)
{
	if (depth > 1)
		recurse(depth - 1);
	else
		spin();
	KEEP(depth);
}

#define CALLER(name, call)                                                                         \
	FRAME void name(void)                                                                      \
	{                                                                                          \
		call;                                                                              \
		KEEP(0);                                                                           \
	}

/* The frame stays untouched, so most of its pages are absent. */
#define LARGE(name, size)                                                                          \
	FRAME void name(void)                                                                      \
	{                                                                                          \
		char locals[size];                                                                 \
                                                                                                   \
		spin();                                                                            \
		KEEP(locals);                                                                      \
	}

CALLER(deep_20, descend(20))
CALLER(deep_40, descend(40))
CALLER(recursion, recurse(1000))
LARGE(frame_40k, 40000)
LARGE(frame_70k, 70000)
LARGE(frame_1m, 1 << 20)

FRAME void variable(void)
{
	char *locals = alloca(1000 + getpid() % 1000);

	spin();
	KEEP(locals);
}

FRAME void aligned(void)
{
	_Alignas(256) char locals[256];
	char *more = alloca(1 + getpid() % 100);

	spin();
	KEEP(locals);
	KEEP(more);
}

FRAME int tiny(int value)
{
	char locals[200];

	KEEP(locals);
	__asm__ volatile("" : : : "ebx", "ebp");
	return value;
}

/* In a loop that is predicted well, a processor may take every interrupt at one instruction. */
static inline __attribute__((always_inline)) int toss(void)
{
	static unsigned state = 1;

	state = state * 1664525 + 1013904223;
	return state >> 31 != 0;
}

FRAME void prologues(void)
{
	FOR_A_MOMENT(100000)
	if (toss())
		tiny(i);
}

FRAME void stubs(void)
{
	for (int moments = 0; moments < 3; moments++) {
		FOR_A_MOMENT(100000)
		if (toss())
			KEEP(labs(i));
	}
}

FRAME void vdso(void)
{
	struct timespec now;

	FOR_A_MOMENT(10000)
	clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME void handler(int number)
{
	spin();
	KEEP(number);
}

FRAME void interrupted(int flags)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags }, NULL);
	KEEP(raise(SIGUSR1));
}

CALLER(signal_plain, interrupted(0))
CALLER(signal_info, interrupted(SA_SIGINFO))

FRAME void signal_alternate(void)
{
	static char stack[64 << 10];

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	interrupted(SA_ONSTACK);
	KEEP(0);
}

FRAME void *worker(void *unused)
{
	spin();
	return unused;
}

FRAME void thread(void)
{
	pthread_t id;

	pthread_create(&id, NULL, worker, NULL);
	pthread_join(id, NULL);
}

#ifdef __GLIBC__
CALLER(coroutine, spin())

FRAME void context(void)
{
	static char stack[64 << 10];
	static ucontext_t inner, outer;

	getcontext(&inner);
	inner.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	inner.uc_link = &outer;
	makecontext(&inner, coroutine, 0);
	KEEP(swapcontext(&outer, &inner));
}
#endif

CALLER(assembly, bare_plain(spin))
CALLER(assembly_realigned, bare_realigned(spin))
CALLER(assembly_lost, bare_lost(spin))

FRAME void anonymous(void)
{
	/* mov $100000,%eax; 1: dec %eax; jnz 1b; ret */
	static const char loop[] = "\xb8\xa0\x86\x01\0\xff\xc8\x75\xfc\xc3";
	void *code = mmap(ANONYMOUS_CODE, sizeof(loop), PROT_READ | PROT_WRITE | PROT_EXEC,
	                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);

	memcpy(code, loop, sizeof(loop));
	FOR_A_MOMENT(10)
	((void (*)(void))code)();
}

__attribute__((noreturn)) FRAME void never_returns(void)
{
	spin();
	_exit(0);
}

FRAME void last_call(void)
{
	never_returns();
}

#define SITUATION(function)                                                                        \
	{                                                                                          \
#function, function                                                                \
	}

static const struct {
	const char *name;
	void (*run)(void);
} situations[] = {
	SITUATION(deep_20),
	SITUATION(deep_40),
	SITUATION(recursion),
	SITUATION(frame_40k),
	SITUATION(frame_70k),
	SITUATION(frame_1m),
	SITUATION(variable),
	SITUATION(aligned),
	SITUATION(prologues),
	SITUATION(stubs),
	SITUATION(vdso),
	SITUATION(signal_plain),
	SITUATION(signal_info),
	SITUATION(signal_alternate),
	SITUATION(thread),
	SITUATION(assembly),
	SITUATION(assembly_realigned),
	SITUATION(assembly_lost),
	SITUATION(anonymous),
	SITUATION(last_call),
#ifdef __GLIBC__
	SITUATION(context),
#endif
};

int main(int argc, char **argv)
{
	for (int word = 1; word < argc; word++) {
		for (size_t i = 0; i < sizeof(situations) / sizeof(*situations); i++) {
			if (strcmp(argv[word], situations[i].name) == 0)
				situations[i].run();
		}
	}
	return 0;
}
