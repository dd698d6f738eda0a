/* Errors carry one sentence that names the object, the cause and any remedy. */
#pragma once

#include <glib.h>

#define OP_ERROR op_error_quark()
GQuark op_error_quark(void);

/* Sets `error` and returns FALSE. */
gboolean op_fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The same, with ": " and the text of errno appended. The error's code is errno, which is kept. */
gboolean op_fail_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The analyzer sees one file at a time, and would otherwise follow a failure as a success. */
#ifdef __clang_analyzer__
#define op_fail(...) (op_fail(__VA_ARGS__), FALSE)
#define op_fail_errno(...) (op_fail_errno(__VA_ARGS__), FALSE)
#endif

/* For file descriptors: `g_auto(OpFd) fd = open(...)`. */
typedef int OpFd;
void op_fd_close(OpFd *fd);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OpFd, op_fd_close)
