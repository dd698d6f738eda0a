/* CMocka, and for its tests a folder of their own, whose path is the state. */
#pragma once

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "libop/samples/files.h"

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

#define assert_error_has(error, text)                                                              \
	do {                                                                                       \
		assert_non_null(error);                                                            \
		if (!strstr((error)->message, text))                                               \
			fail_msg("\"%s\" lacks \"%s\"", (error)->message, text);                   \
		g_clear_error(&(error));                                                           \
	} while (0)
