/*
 * Preloaded into qemu-user, which logs the registers before each instruction. The probe takes the
 * log's place, so it runs while the program stands still, and wakes the judge only for new states.
 */
#include "tests/oracle/probe.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/oracle/shadow.h"

#define MIPS_BRANCH_PENDING 0x803800 /* QEMU's MIPS_HFLAG_BMASK_BASE */
#define ARM_PSR_THUMB 0x20

static Shadow *shadow;
static _Thread_local bool is_traced; /* only the first thread is, and no child */

static bool read_memory(void *data __attribute__((unused)), u64 address, void *buffer, u32 size)
{
	memcpy(buffer, (const void *)(uintptr_t)(shadow->host_base + address), size);
	return true;
}

static Answer ask_judge(void *data __attribute__((unused)))
{
	Answer answer;

	if (TEMP_FAILURE_RETRY(write(PROBE_SOCKET_FD, "", 1)) != 1 ||
	    TEMP_FAILURE_RETRY(read(PROBE_SOCKET_FD, &answer, sizeof(answer))) != sizeof(answer))
		_exit(EXIT_FAILURE);
	return answer;
}

static u64 take_hex(const char **text)
{
	u64 value = 0;

	for (const char *at = *text;; *text = ++at) {
		if (*at >= '0' && *at <= '9')
			value = value << 4 | (*at - '0');
		else if (*at >= 'a' && *at <= 'f')
			value = value << 4 | (*at - 'a' + 10);
		else
			return value;
	}
}

/* Reads the number of the next NAME=NUMBER. */
static u64 take_field(const char **text)
{
	*text = strchr(*text, '=') + 1;
	return take_hex(text);
}

static void parse_arm(const char *text, State *state)
{
	for (u32 reg = 0; reg < 15; reg++)
		state->regs[reg] = take_field(&text);
	state->pc = take_field(&text);
	state->is_thumb = take_field(&text) & ARM_PSR_THUMB;
}

static void parse_arm64(const char *text, State *state)
{
	state->pc = take_field(&text);
	for (u32 reg = 0; reg < 32; reg++)
		state->regs[reg] = take_field(&text);
}

/* "pc=0x00400548 ... ds 108e2 ...", then lines like "GPR00: r0 00000000 at 00000000 ...". */
static void parse_mips(const char *text, State *state)
{
	text += strlen("pc=0x");
	state->pc = take_hex(&text);
	text = strstr(text, " ds ") + strlen(" ds ");
	state->in_delay_slot = take_hex(&text) & MIPS_BRANCH_PENDING;
	for (u32 reg = 0; reg < 32; reg++) {
		if (reg % 4 == 0)
			text = strchr(text, ':') + 1;
		text += strlen(" r0 ");
		state->regs[reg] = take_hex(&text);
	}
}

/* QEMU flushes its log after each dump of the registers. */
static ssize_t take_dump(void *cookie __attribute__((unused)), const char *dump, size_t size)
{
	static const ShadowHost host = { read_memory, ask_judge, NULL };
	State state = { 0 };

	if (!is_traced)
		return size;
	if (shadow->family == FAMILY_ARM)
		parse_arm(dump, &state);
	else if (shadow->family == FAMILY_ARM64)
		parse_arm64(dump, &state);
	else
		parse_mips(dump, &state);
	/* QEMU looks for signals once more before it runs the instruction. */
	if (shadow_step(shadow, &state, &host))
		raise(SIGUSR1);
	return size;
}

static void stop_tracing(void)
{
	is_traced = false;
}

FILE *fopen64(const char *filename, const char *modes)
{
	FILE *(*next)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen64");

	if (strcmp(filename, PROBE_LOG) != 0)
		return next(filename, modes);
	shadow =
		mmap(NULL, sizeof(*shadow), PROT_READ | PROT_WRITE, MAP_SHARED, PROBE_SHADOW_FD, 0);
	if (shadow == MAP_FAILED)
		return NULL;
	is_traced = true;
	pthread_atfork(NULL, NULL, stop_tracing);
	return fopencookie(NULL, "w", (cookie_io_functions_t){ .write = take_dump });
}
