/* Opening files whose names other users chose. */
#include "libop/image/image.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libop/base/error.h"

/* Opening a device can act on it, so the file is first only located, with O_PATH. */
static int reopen(int located, const char *path, GError **error)
{
	struct stat status;
	char name[32];
	int fd;

	if (located < 0 || fstat(located, &status) < 0) {
		op_fail_errno(error, "cannot open %s", path);
		return -1;
	}
	if (!S_ISREG(status.st_mode)) {
		op_fail(error, "%s is not a regular file", path);
		return -1;
	}
	g_snprintf(name, sizeof(name), "/proc/self/fd/%d", located);
	/* Without O_NONBLOCK, the file's owner could hold us up with a lease. */
	fd = open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		op_fail_errno(error, "cannot open %s", path);
	return fd;
}

int op_open_regular(const char *path, GError **error)
{
	g_auto(OpFd) located = open(path, O_PATH | O_CLOEXEC);

	return reopen(located, path, error);
}

/* For kernels before 5.6, which cannot confine links: follows none. */
static int locate_without_links(int root, const char *path)
{
	g_auto(GStrv) parts = g_strsplit(path, "/", -1);
	int at = fcntl(root, F_DUPFD_CLOEXEC, 0);

	for (char **part = parts; *part && at >= 0; part++) {
		if (!**part)
			continue;
		g_auto(OpFd) parent = at;

		errno = EXDEV;
		at = g_str_equal(*part, "..")
		             ? -1
		             : openat(parent, *part, O_PATH | O_CLOEXEC | O_NOFOLLOW);
	}
	return at;
}

int op_open_regular_in(const char *root, const char *path, GError **error)
{
	if (!root)
		return op_open_regular(path, error);

	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
		                .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	g_autofree char *name = g_build_filename(root, path, NULL);
	g_auto(OpFd) top = open(root, O_PATH | O_CLOEXEC | O_DIRECTORY);
	g_auto(OpFd) located = top < 0 ? -1 : syscall(SYS_openat2, top, path, &how, sizeof(how));

	if (located < 0 && errno == ENOSYS)
		located = locate_without_links(top, path);
	return reopen(located, name, error);
}
