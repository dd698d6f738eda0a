#include "libop/samples/session.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "libop/base/error.h"
#include "libop/samples/files.h"
#include "libop/samples/format.h"
#include "libop/samples/paths.h"

#define LOCK_NAME "lock"
#define REPLACED_NAME ".replaced"
#define MIN_FREE_BYTES (64 << 10)

struct OpSession {
	char *path;
	int fd;
	int lock;
	OpOwner owner;
};

static gboolean fail_entry(const OpSession *session, const char *folder, const char *name,
                           GError **error)
{
	if (errno == EPERM)
		return op_fail(error,
		               "%s/%s%s is a link, is another user's or is the wrong kind of file. "
		               "Remove it or choose another session directory.",
		               session->path, folder, name);
	return op_fail_errno(error, "cannot open %s/%s%s", session->path, folder, name);
}

OpSession *op_session_open(const char *path, OpSessionFlags flags, GError **error)
{
	g_autoptr(OpSession) session = g_new0(OpSession, 1);

	session->path = g_canonicalize_filename(path, NULL);
	session->lock = -1;
	session->owner = flags & OP_SESSION_FOR_INVOKER ? op_owner_invoker()
	                                                : (OpOwner){ geteuid(), getegid() };
	session->fd = op_paths_open_directory(path, flags & OP_SESSION_CREATE, &session->owner);
	if (session->fd >= 0 && faccessat(session->fd, ".", W_OK | X_OK, AT_EACCESS) == 0)
		return g_steal_pointer(&session);

	int cause = errno;
	g_set_error(error, OP_ERROR, cause,
	            "cannot write to the session directory %s: %s. Choose another with "
	            "--session-dir.",
	            session->path,
	            cause == ELOOP ? "its path has a link that loops or is another user's"
	                           : g_strerror(cause));
	return NULL;
}

void op_session_free(OpSession *session)
{
	if (!session)
		return;
	if (session->lock >= 0)
		unlinkat(session->fd, LOCK_NAME, 0);
	op_fd_close(&session->lock);
	op_fd_close(&session->fd);
	g_free(session->path);
	g_free(session);
}

const char *op_session_path(const OpSession *session)
{
	return session->path;
}

int op_session_fd(const OpSession *session)
{
	return session->fd;
}

guint op_session_owner(const OpSession *session)
{
	return session->owner.uid;
}

/*
 * The first byte of the lock file is locked by the descriptor, which keeps other writers out. The
 * second is locked by the process, so that the kernel can name it in any pid namespace.
 */
static struct flock lock_byte(int byte)
{
	return (struct flock){ .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };
}

static int holder_of(int fd)
{
	struct flock lock = lock_byte(1);
	char text[16] = "";

	if (fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK && lock.l_pid > 0)
		return lock.l_pid;
	if (!op_files_is_held(fd) || pread(fd, text, sizeof(text) - 1, 0) <= 0)
		return -1;
	gint64 pid = g_ascii_strtoll(text, NULL, 10);
	return pid > 0 && pid <= G_MAXINT ? pid : -1;
}

gboolean op_session_lock(OpSession *session, GError **error)
{
	while (session->lock < 0) {
		g_auto(OpFd) fd = op_paths_open_private(session->fd, LOCK_NAME, O_RDWR | O_CREAT,
		                                        &session->owner);
		struct flock exclusion = lock_byte(0);
		struct flock naming = lock_byte(1);
		struct stat status;

		if (fd < 0)
			return fail_entry(session, "", LOCK_NAME, error);
		if (fcntl(fd, F_OFD_SETLK, &exclusion) < 0 && errno == EAGAIN) {
			g_set_error(
				error, OP_ERROR, EBUSY,
				"%s is being written by process %d. Stop that or choose another "
				"session directory.",
				session->path, holder_of(fd));
			return FALSE;
		}
		if (fcntl(fd, F_SETLK, &naming) < 0 || fstat(fd, &status) < 0 ||
		    ftruncate(fd, 0) < 0)
			return op_fail_errno(error, "cannot lock %s", session->path);
		/* The last holder may have removed the file before we had the lock. */
		if (status.st_nlink > 0)
			session->lock = g_steal_fd(&fd);
	}
	/* The pid is for people and scripts; on a full disk, the lock holds without it. */
	dprintf(session->lock, "%d", getpid());
	return TRUE;
}

int op_session_holder(const OpSession *session)
{
	if (session->lock >= 0)
		return getpid();
	g_auto(OpFd) fd = op_paths_open_private(session->fd, LOCK_NAME, O_RDONLY, &session->owner);
	return fd < 0 ? 0 : holder_of(fd);
}

static gboolean check_name(const char *name, GError **error)
{
	if (!*name || strchr(name, '/') || g_str_equal(name, ".") || g_str_equal(name, ".."))
		return op_fail(error, "\"%s\" cannot name a session. Use a plain file name.", name);
	return TRUE;
}

/* Opens samples/, in order to work on `name` there. */
static int open_parent(const OpSession *session, const char *name, int flags, GError **error)
{
	if (!check_name(name, error))
		return -1;
	int fd = op_paths_open_private(session->fd, "samples", O_RDONLY | O_DIRECTORY | flags,
	                               &session->owner);
	if (fd < 0)
		fail_entry(session, "", "samples", error);
	return fd;
}

static int open_entry(OpSession *session, const char *name, int flags, GError **error)
{
	g_auto(OpFd) parent = open_parent(session, name, O_CREAT, error);

	if (parent < 0)
		return -1;
	int fd = op_paths_open_private(parent, name, flags | O_CREAT, &session->owner);
	if (fd < 0)
		fail_entry(session, "samples/", name, error);
	return fd;
}

int op_session_open_samples(OpSession *session, const char *name, GError **error)
{
	return open_entry(session, name, O_RDONLY | O_DIRECTORY, error);
}

int op_session_open_log(OpSession *session, const char *name, GError **error)
{
	return open_entry(session, name, O_WRONLY | O_APPEND, error);
}

static gboolean exists(int directory, const char *name)
{
	struct stat status;

	return fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

gboolean op_session_has(const OpSession *session, const char *name)
{
	g_auto(OpFd) parent = open_parent(session, name, 0, NULL);

	return parent >= 0 && exists(parent, name);
}

gboolean op_session_rename(OpSession *session, const char *from, const char *to, gboolean replace,
                           GError **error)
{
	g_auto(OpFd) parent = check_name(to, error) ? open_parent(session, from, 0, error) : -1;

	if (parent < 0)
		return FALSE;
	gboolean in_the_way = exists(parent, to);
	if (in_the_way && !replace) {
		g_set_error(error, OP_ERROR, EEXIST, "the session %s/samples/%s already exists",
		            session->path, to);
		return FALSE;
	}
	/* The old one is deleted only once the new one has its name. */
	if (in_the_way && (!op_files_remove(parent, REPLACED_NAME) ||
	                   renameat(parent, to, parent, REPLACED_NAME) < 0))
		return op_fail_errno(error, "cannot replace %s/samples/%s", session->path, to);
	if (renameat(parent, from, parent, to) < 0) {
		op_fail_errno(error, "cannot rename %s/samples/%s to %s", session->path, from, to);
		if (in_the_way)
			renameat(parent, REPLACED_NAME, parent, to);
		return FALSE;
	}
	op_files_remove(parent, REPLACED_NAME);
	return TRUE;
}

gboolean op_session_remove(OpSession *session, const char *name, GError **error)
{
	if (!exists(session->fd, "samples"))
		return TRUE;
	g_auto(OpFd) parent = open_parent(session, name, 0, error);
	if (parent < 0)
		return FALSE;
	return op_files_remove(parent, name) ||
	       op_fail_errno(error, "cannot delete %s/samples/%s", session->path, name);
}

gboolean op_session_check_room(const OpSession *session, GError **error)
{
	struct statvfs disk;

	/* Some file systems tell no sizes. */
	if (fstatvfs(session->fd, &disk) < 0 || disk.f_blocks == 0 ||
	    (guint64)(geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize >=
	            MIN_FREE_BYTES)
		return TRUE;
	errno = ENOSPC;
	return op_fail_errno(error, "cannot write samples to %s", session->path);
}

static gboolean holds_only_empty_files(int directory)
{
	g_autoptr(GPtrArray) names = op_files_list(directory, "");
	struct stat status;

	for (guint i = 0; names && i < names->len; i++) {
		if (fstatat(directory, names->pdata[i], &status, AT_SYMLINK_NOFOLLOW) < 0 ||
		    !S_ISREG(status.st_mode) || status.st_size > 0)
			return FALSE;
	}
	return names != NULL;
}

gboolean op_session_retire_current(OpSession *session, GError **error)
{
	if (!op_session_has(session, "current"))
		return TRUE;
	g_auto(OpFd) current = op_session_open_samples(session, "current", NULL);

	return current >= 0 && holds_only_empty_files(current)
	               ? op_session_remove(session, "current", error)
	               : op_session_rename(session, "current", "previous", TRUE, error);
}

gboolean op_session_prune(OpSession *session, guint64 bytes, guint64 seconds, GError **error)
{
	g_auto(OpFd) current = op_session_open_samples(session, "current", error);
	gint64 now = g_get_real_time() / G_USEC_PER_SEC;
	guint64 total = 0;

	if (current < 0)
		return FALSE;
	g_autoptr(GPtrArray) names = op_files_list(current, OP_FILE_SUFFIX);
	if (!names)
		return fail_entry(session, "samples/", "current", error);
	for (guint i = names->len; i-- > 0;) {
		const char *name = names->pdata[i];
		struct stat status;

		if (fstatat(current, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		total += status.st_size;
		gboolean too_old = seconds && (guint64)MAX(now - status.st_mtime, 0) > seconds;
		if (i + 1 < names->len && (too_old || (bytes && total > bytes)) &&
		    !op_files_remove(current, name))
			return op_fail_errno(error, "cannot delete %s/samples/current/%s",
			                     session->path, name);
	}
	return TRUE;
}
