#include "libop/samples/shelf.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "libop/samples/files.h"

#define MAX_BYTES (G_GUINT64_CONSTANT(2) << 30)
#define MIN_FREE_BYTES (16 << 20)
#define MIN_COPY_BYTES (64 << 10) /* what a copy counts as at least, which bounds their number */
#define DISK_SHARE 10 /* a shelf takes at most a tenth of its disk, and leaves a tenth free */

typedef struct {
	const char *name;
	guint64 size;
	gint64 last_used;
} Copy;

/* GNU ld leaves the build id as it was when a function gets another name of the same length. */
static gboolean may_be_renamed(const struct stat *copy, const struct stat *original)
{
	const struct timespec *used = &copy->st_mtim, *changed = &original->st_ctim;

	return copy->st_size == original->st_size &&
	       (changed->tv_sec != used->tv_sec ? changed->tv_sec > used->tv_sec
	                                        : changed->tv_nsec > used->tv_nsec);
}

gboolean op_shelf_touch(OpShelf *shelf, const char *name, const struct stat *original)
{
	struct stat status;

	/* A stripped file has the build id of the larger one that it came from. */
	return fstatat(shelf->fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	       S_ISREG(status.st_mode) && status.st_size >= original->st_size &&
	       !may_be_renamed(&status, original) &&
	       utimensat(shelf->fd, name, NULL, AT_SYMLINK_NOFOLLOW) == 0;
}

static int compare_use(const void *a, const void *b)
{
	const Copy *first = a, *second = b;

	return (first->last_used > second->last_used) - (first->last_used < second->last_used);
}

static void shrink_to(OpShelf *shelf, guint64 limit)
{
	g_autoptr(GPtrArray) names = op_files_list(shelf->fd, "");
	g_autoptr(GArray) copies = g_array_new(FALSE, FALSE, sizeof(Copy));

	shelf->used = 0;
	shelf->measured = TRUE;
	for (guint i = 0; names && i < names->len; i++) {
		struct stat status;

		if (fstatat(shelf->fd, names->pdata[i], &status, AT_SYMLINK_NOFOLLOW) < 0 ||
		    !S_ISREG(status.st_mode))
			continue;
		Copy copy = { names->pdata[i], MAX(status.st_size, MIN_COPY_BYTES),
			      status.st_mtime };
		g_array_append_val(copies, copy);
		shelf->used += copy.size;
	}
	g_array_sort(copies, compare_use);
	for (guint i = 0; i < copies->len && shelf->used > limit; i++) {
		const Copy *copy = &g_array_index(copies, Copy, i);

		if (unlinkat(shelf->fd, copy->name, 0) == 0)
			shelf->used -= copy->size;
	}
}

gboolean op_shelf_make_room(OpShelf *shelf, guint64 size)
{
	struct statvfs disk;

	if (fstatvfs(shelf->fd, &disk) < 0)
		return FALSE;
	size = MAX(size, MIN_COPY_BYTES);
	guint64 cap = MIN((guint64)disk.f_blocks * disk.f_frsize / DISK_SHARE, MAX_BYTES);
	if (size > cap || (guint64)disk.f_bavail * disk.f_frsize < size + MAX(cap, MIN_FREE_BYTES))
		return FALSE;
	if (!shelf->measured)
		shrink_to(shelf, G_MAXUINT64);
	/* Some slack, so that a full shelf is not listed again for each copy. */
	if (shelf->used + size > cap)
		shrink_to(shelf, (cap - size) / 8 * 7);
	shelf->used += size;
	return shelf->used <= cap;
}
