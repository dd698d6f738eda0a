/* A program that runs one instruction at a time, natively or under qemu-user. */
#pragma once

#include <glib.h>

#include "tests/oracle/shadow.h"

typedef struct {
	Shadow *shadow; /* mapped from shadow_fd */
	int shadow_fd;
	GPid pid;
	Answer (*judge)(void *data);
	void *data;
} Tracee;

bool tracee_read(void *tracee, u64 address, void *buffer, u32 size);

/* Both run the program to its end, and fail unless it exits with 0. */
gboolean tracee_run_native(Tracee *tracee, char **argv, GError **error);
gboolean tracee_run_emulated(Tracee *tracee, const char *qemu, const char *sysroot, char **argv,
                             GError **error);
