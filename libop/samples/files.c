#include "libop/samples/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libop/base/error.h"
#include "libop/samples/format.h"

static int compare_names(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *op_files_list(int directory, const char *suffix)
{
	struct dirent **entries;
	int count = scandirat(directory, ".", &entries, NULL, NULL);

	if (count < 0)
		return NULL;
	GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;

		if (g_str_has_suffix(name, suffix) && !g_str_equal(name, ".") &&
		    !g_str_equal(name, ".."))
			g_ptr_array_add(names, g_strdup(name));
		free(entries[i]);
	}
	free(entries);
	g_ptr_array_sort(names, compare_names);
	return names;
}

char *op_files_next_name(int directory)
{
	g_autoptr(GPtrArray) names = op_files_list(directory, OP_FILE_SUFFIX);
	guint64 last = 0;

	if (!names)
		return NULL;
	for (guint i = 0; i < names->len; i++)
		last = MAX(last, g_ascii_strtoull(names->pdata[i], NULL, 10));
	return g_strdup_printf("%08" G_GUINT64_FORMAT OP_FILE_SUFFIX, last + 1);
}

int op_files_open_regular(int directory, const char *name)
{
	struct stat status;

	if (fstatat(directory, name, &status, 0) < 0)
		return -1;
	if (!S_ISREG(status.st_mode)) {
		errno = EINVAL;
		return -1;
	}
	return openat(directory, name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

gboolean op_files_remove(int directory, const char *name)
{
	if (unlinkat(directory, name, 0) == 0 || errno == ENOENT)
		return TRUE;
	if (errno != EISDIR)
		return FALSE;
	g_auto(OpFd) inner =
		openat(directory, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	g_autoptr(GPtrArray) names = inner < 0 ? NULL : op_files_list(inner, "");
	if (!names)
		return errno == ENOENT;
	for (guint i = names->len; i-- > 0;) {
		if (!op_files_remove(inner, names->pdata[i]))
			return FALSE;
	}
	return unlinkat(directory, name, AT_REMOVEDIR) == 0 || errno == ENOENT;
}

gboolean op_files_copy(int from, int to, guint64 size)
{
	for (off_t offset = 0; (guint64)offset < size;) {
		ssize_t copied = sendfile(to, from, &offset, MIN(size - offset, G_MAXINT32));

		if (copied == 0)
			errno = ENODATA;
		if (copied <= 0 && errno != EINTR)
			return FALSE;
	}
	return TRUE;
}

gboolean op_files_hold(int fd)
{
	struct flock lock = { .l_type = F_WRLCK };

	return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

gboolean op_files_is_held(int fd)
{
	struct flock lock = { .l_type = F_RDLCK };

	return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
