/* CMocka, after the headers that it needs, and the assertions that it lacks. */
#pragma once

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#define assert_error_has(error, text)                                                              \
	do {                                                                                       \
		assert_non_null(error);                                                            \
		if (!strstr((error)->message, text))                                               \
			fail_msg("\"%s\" lacks \"%s\"", (error)->message, text);                   \
		g_clear_error(&(error));                                                           \
	} while (0)
