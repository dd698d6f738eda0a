/*
 * A JIT for x86-64 that puts two functions at one address in turn; the second runs three times as
 * long. usage: jit map|rewritten-map|replaced-map|dump|late-dump anonymous|memfd
 */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PAGE 4096
#define MILLISECOND 1000000

/* push %rbp; mov %rsp,%rbp; mov $100000,%eax; 1: dec %eax; jnz 1b; pop %rbp; ret */
static const char framed[] = "\x55\x48\x89\xe5\xb8\xa0\x86\x01\0\xff\xc8\x75\xfc\x5d\xc3";

static uint64_t now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static FILE *begin_dump(void)
{
	uint32_t header[10] = { 0x4a695444, 1, sizeof(header), 62, 0, getpid() };
	char name[64];

	snprintf(name, sizeof(name), "jit-%d.dump", getpid());
	FILE *file = fopen(name, "w+");

	fwrite(header, sizeof(header), 1, file);
	fflush(file);
	return mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) == MAP_FAILED
	               ? NULL
	               : file;
}

static FILE *begin_map(int replaces)
{
	char name[64];

	snprintf(name, sizeof(name), "/tmp/perf-%d.map", getpid());
	if (replaces)
		unlink(name);
	else
		puts(name);
	return fopen(name, "w");
}

static void dump_function(FILE *file, const char *name, const void *code)
{
	uint32_t header[2] = { 0, 56 + strlen(name) + 1 + sizeof(framed) };
	uint64_t body[6] = { now(CLOCK_MONOTONIC), 0, (uintptr_t)code, (uintptr_t)code,
		             sizeof(framed) };

	fwrite(header, sizeof(header), 1, file);
	fwrite(body, sizeof(body), 1, file);
	fwrite(name, strlen(name) + 1, 1, file);
	fwrite(framed, sizeof(framed), 1, file);
}

__attribute__((noinline)) static void run(void (*code)(void), uint64_t duration)
{
	for (uint64_t end = now(CLOCK_THREAD_CPUTIME_ID) + duration;
	     now(CLOCK_THREAD_CPUTIME_ID) < end;)
		code();
}

__attribute__((noinline)) static void run_short(void *code)
{
	run((void (*)(void))code, 100 * MILLISECOND);
	__asm__ volatile("");
}

__attribute__((noinline)) static void run_long(void *code)
{
	run((void (*)(void))code, 300 * MILLISECOND);
	__asm__ volatile("");
}

int main(int argc, char **argv)
{
	int is_map = strstr(argv[1], "map") != NULL;
	int memory = strcmp(argv[argc - 1], "memfd") == 0 ? memfd_create("code", 0) : -1;
	FILE *file = is_map ? begin_map(0) : begin_dump();

	if (!file || (memory >= 0 && ftruncate(memory, PAGE) < 0))
		return 1;
	void *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
	                  MAP_SHARED | (memory < 0 ? MAP_ANONYMOUS : 0), memory, 0);

	for (int i = 0; i < 2; i++) {
		const char *name = i ? "long one" : "short one";

		memcpy(code, framed, sizeof(framed));
		if (i && strcmp(argv[1], "rewritten-map") == 0)
			file = freopen(NULL, "w", file);
		if (i && strcmp(argv[1], "replaced-map") == 0)
			file = begin_map(1);
		if (is_map)
			fprintf(file, "%lx %zx %s\r\n", (unsigned long)code, sizeof(framed), name);
		else
			dump_function(file, name, code);
		if (strcmp(argv[1], "late-dump") != 0)
			fflush(file);
		(i ? run_long : run_short)(code);
	}
	return 0;
}
