#include "libop/samples/shelf.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MAX_BYTES (G_GUINT64_CONSTANT(2) << 30)
#define MIN_FREE_BYTES (16 << 20)
#define MIN_COPY_BYTES (64 << 10) /* what a copy counts as at least, which bounds their number */
#define DISK_SHARE 10 /* a shelf takes at most a tenth of its disk, and leaves a tenth free */

typedef struct {
	guint32 size;      /* no shelf holds more than this can */
	guint32 last_used; /* in seconds */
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

/* Returns the name of the next copy, or NULL after the last. */
static const char *read_copy(DIR *listing, Copy *copy)
{
	struct stat status;

	for (const struct dirent *entry; (entry = readdir(listing));) {
		if (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISREG(status.st_mode)) {
			*copy = (Copy){ CLAMP(status.st_size, MIN_COPY_BYTES, G_MAXUINT32),
				        status.st_mtime };
			return entry->d_name;
		}
	}
	return NULL;
}

/* Sets `used`, and returns the latest use among the oldest copies that must go to meet `limit`. */
static guint32 measure(OpShelf *shelf, DIR *listing, guint64 limit)
{
	g_autoptr(GArray) copies = g_array_new(FALSE, FALSE, sizeof(Copy));
	Copy copy = { 0 };

	for (shelf->used = 0; read_copy(listing, &copy); shelf->used += copy.size)
		g_array_append_val(copies, copy);
	shelf->measured = TRUE;
	g_array_sort(copies, compare_use);
	for (guint64 left = shelf->used, i = 0; left > limit; left -= copy.size)
		copy = g_array_index(copies, Copy, i++);
	return copy.last_used;
}

/* Reads the directory twice, since the names on a full shelf would take megabytes. */
static void shrink_to(OpShelf *shelf, guint64 limit)
{
	DIR *listing = fdopendir(openat(shelf->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	Copy copy;

	if (!listing)
		return;
	guint32 latest = measure(shelf, listing, limit);

	rewinddir(listing);
	for (const char *name; shelf->used > limit && (name = read_copy(listing, &copy));) {
		if (copy.last_used <= latest && unlinkat(shelf->fd, name, 0) == 0)
			shelf->used -= MIN(copy.size, shelf->used);
	}
	closedir(listing);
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
