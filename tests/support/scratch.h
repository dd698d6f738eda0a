/* A folder of its own for each test, whose path is the test's state. */
#pragma once

#include <fcntl.h>

#include "libop/samples/files.h"
#include "tests/support/unit.h"

static inline int scratch_make(void **state)
{
	*state = g_dir_make_tmp("opwalk-XXXXXX", NULL);
	return *state ? 0 : -1;
}

static inline int scratch_remove(void **state)
{
	g_autofree char *path = *state;

	return op_files_remove(AT_FDCWD, path) ? 0 : -1;
}

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_make, scratch_remove)
