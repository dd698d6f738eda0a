/* Facts about the machine that opwalk runs on. */
#pragma once

#include <glib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define OP_SECOND G_GUINT64_CONSTANT(1000000000)

/* Whether it is a board with so little memory that tables and rings must be small. */
static inline gboolean op_machine_is_small(void)
{
	return (guint64)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) < 512 << 20;
}

static inline guint64 op_nanoseconds(struct timespec time)
{
	return time.tv_sec * OP_SECOND + time.tv_nsec;
}

/* Lets this process open as many files as it may. */
static inline void op_raise_file_limit(void)
{
	struct rlimit files;

	if (!getrlimit(RLIMIT_NOFILE, &files))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}

static inline guint64 op_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return op_nanoseconds(now);
}
