#include "libop/samples/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libop/base/error.h"

#define MAX_LINKS 40

static gboolean number_from_environment(const char *name, guint64 *value)
{
	return g_ascii_string_to_unsigned(g_getenv(name) ?: "", 10, 0, G_MAXUINT32 - 1, value,
	                                  NULL);
}

OpOwner op_owner_invoker(void)
{
	guint64 uid, gid;

	if (geteuid() == 0 && number_from_environment("SUDO_UID", &uid) &&
	    number_from_environment("SUDO_GID", &gid))
		return (OpOwner){ uid, gid };
	return (OpOwner){ geteuid(), getegid() };
}

static gboolean is_trusted(uid_t uid)
{
	return uid == 0 || uid == geteuid() || uid == op_owner_invoker().uid;
}

static gboolean give(int fd, const OpOwner *owner)
{
	return owner->uid == geteuid() ||
	       fchownat(fd, "", owner->uid, owner->gid, AT_EMPTY_PATH) == 0;
}

static int fail_with(int cause)
{
	errno = cause;
	return -1;
}

/* Opens an entry as O_PATH: a link is not followed, and a device is not opened. */
static int reach(int parent, const char *name, mode_t create, const OpOwner *owner,
                 struct stat *status)
{
	const int flags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
	g_auto(OpFd) fd = openat(parent, name, flags);
	gboolean created = FALSE;

	if (fd < 0 && errno == ENOENT && create) {
		created = (S_ISDIR(create) ? mkdirat(parent, name, create & ACCESSPERMS)
		                           : mknodat(parent, name, create, 0)) == 0;
		if (!created && errno != EEXIST)
			return -1;
		fd = openat(parent, name, flags);
	}
	if (fd < 0 || fstat(fd, status) < 0)
		return -1;
	/* A file with a second name may be somebody's hard link to anything. */
	if (!S_ISDIR(status->st_mode) && !S_ISLNK(status->st_mode) && status->st_nlink > 1)
		return fail_with(EPERM);
	if (created && (status->st_mode & S_IFMT) == (create & S_IFMT) && !give(fd, owner))
		return -1;
	return g_steal_fd(&fd);
}

static int walk(int start, const char *path, gboolean create, const OpOwner *owner, guint *links)
{
	g_auto(GStrv) names = g_strsplit(path, "/", -1);
	g_auto(OpFd) at = openat(start, *path == '/' ? "/" : ".", O_PATH | O_CLOEXEC);

	for (GStrv name = names; *name && at >= 0; name++) {
		struct stat status;
		char target[PATH_MAX] = "";

		if (!**name)
			continue;
		g_auto(OpFd) next = reach(at, *name, create ? S_IFDIR | 0700 : 0, owner, &status);
		if (next >= 0 && S_ISLNK(status.st_mode)) {
			if (!is_trusted(status.st_uid) || ++*links > MAX_LINKS)
				return fail_with(ELOOP);
			if (readlinkat(next, "", target, sizeof(target) - 1) < 0)
				return -1;
			op_fd_close(&next);
			next = walk(at, target, FALSE, owner, links);
		}
		op_fd_close(&at);
		at = g_steal_fd(&next);
	}
	return g_steal_fd(&at);
}

int op_paths_open_directory(const char *path, gboolean create, const OpOwner *owner)
{
	guint links = 0;
	g_auto(OpFd) found =
		*path ? walk(AT_FDCWD, path, create, owner, &links) : fail_with(ENOENT);

	return found < 0 ? -1 : openat(found, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int op_paths_open_private(int parent, const char *name, int flags, const OpOwner *owner)
{
	mode_t mode = flags & O_DIRECTORY ? S_IFDIR | 0700 : S_IFREG | 0600;
	struct stat status, opened;
	g_auto(OpFd) found = reach(parent, name, flags & O_CREAT ? mode : 0, owner, &status);

	if (found < 0)
		return -1;
	if ((status.st_mode & S_IFMT) != (mode & S_IFMT) || !is_trusted(status.st_uid))
		return fail_with(EPERM);
	g_auto(OpFd) fd =
		openat(parent, name, (flags & ~O_CREAT) | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &opened) < 0)
		return -1;
	if (opened.st_dev != status.st_dev || opened.st_ino != status.st_ino)
		return fail_with(ENOENT);
	return g_steal_fd(&fd);
}
