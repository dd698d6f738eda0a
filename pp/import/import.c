#include "pp/import/import.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libop/base/error.h"

#define MAX_MEMORY_MIB 2048

OpWriter *op_import_begin(OpImport *import, const OpRunInfo *run, GError **error)
{
	g_autoptr(OpWriter) writer = op_writer_new(run);

	return op_writer_set_directory(writer, import->directory, error) ? g_steal_pointer(&writer)
	                                                                 : NULL;
}

gboolean op_import_make_room(OpWriter *writer, GError **error)
{
	return !op_writer_is_full(writer) || op_writer_flush(writer, FALSE, error);
}

gboolean op_import_check_memory(GError **error)
{
	static long inherited; /* a process's peak begins as its parent's */
	struct rlimit allowed;
	struct rusage usage;

	getrlimit(RLIMIT_AS, &allowed);
	getrusage(RUSAGE_SELF, &usage);
	guint limit = MIN(MAX_MEMORY_MIB, (allowed.rlim_cur >> 20) / 4 * 3);

	inherited = inherited ?: usage.ru_maxrss;
	return usage.ru_maxrss <= MAX(inherited, (long)limit << 10) ||
	       op_fail(error, "it needs more than the limit of %u MiB of memory", limit);
}

OpImage *op_import_open_matching(int fd, const char *path, const OpIdentity *identity)
{
	g_autoptr(OpImage) image = fd < 0 ? NULL : op_image_new(fd, path, NULL);

	return image && op_image_matches(image, identity) ? g_steal_pointer(&image) : NULL;
}

OpImage *op_import_find_image(const OpImport *import, const char *path, const OpIdentity *identity)
{
	OpImage *image =
		*path == '/' ? op_import_open_matching(op_open_regular_in(import->root, path, NULL),
	                                               path, identity)
			     : NULL;
	g_autofree char *kept = image ? NULL : op_store_find(import->session_dir, identity);

	return kept ? op_import_open_matching(op_open_regular(kept, NULL), path, identity) : image;
}

char *op_import_read_file(int fd, const char *path, gsize limit, gsize *size, GError **error)
{
	struct stat status;

	if (fstat(fd, &status) < 0 || (guint64)status.st_size > limit) {
		op_fail(error, "%s is past the limit of %zu MiB", path, limit >> 20);
		return NULL;
	}
	g_autofree char *data = g_malloc0(status.st_size + 1);
	ssize_t done = pread(fd, data, status.st_size, 0);
	if (done < 0) {
		op_fail_errno(error, "cannot read %s", path);
		return NULL;
	}
	*size = done;
	return g_steal_pointer(&data);
}
