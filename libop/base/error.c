#include "libop/base/error.h"

#include <errno.h>
#include <unistd.h>

#undef op_fail
#undef op_fail_errno

G_DEFINE_QUARK(opwalk, op_error)

gboolean op_fail(GError **error, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *message = g_strdup_vprintf(format, args);
	va_end(args);
	g_set_error_literal(error, OP_ERROR, 0, message);
	return FALSE;
}

gboolean op_fail_errno(GError **error, const char *format, ...)
{
	int cause = errno;
	va_list args;

	va_start(args, format);
	g_autofree char *message = g_strdup_vprintf(format, args);
	va_end(args);
	g_set_error(error, OP_ERROR, cause, "%s: %s", message, g_strerror(cause));
	errno = cause;
	return FALSE;
}

void op_fd_close(OpFd *fd)
{
	int cause = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = cause;
}
