/* Finding and reading source files. */
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "libop/base/lines.h"
#include "pp/annotate/annotate.h"

#define MAX_SOURCE_SIZE (256 << 20)

static gboolean matches_any(GStrv patterns, const char *path)
{
	g_autofree char *base = g_path_get_basename(path);

	for (; *patterns; patterns++) {
		if (fnmatch(*patterns, strchr(*patterns, '/') ? path : base, 0) == 0)
			return TRUE;
	}
	return FALSE;
}

gboolean op_source_is_wanted(const OpAnnotation *annotation, const char *path)
{
	const OpAnnotateOptions *options = annotation->options;

	return (!options->include_files[0] || matches_any(options->include_files, path)) &&
	       !matches_any(options->exclude_files, path);
}

static OpSourceFile *try_file(const OpAnnotation *annotation, const char *root, const char *path)
{
	g_auto(OpFd) fd = op_open_regular_in(root, path, NULL);
	guint64 recorded = annotation->profile->sides[OP_SIDE_NEW].end;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || status.st_size > MAX_SOURCE_SIZE)
		return NULL;

	OpSourceFile *file = g_new(OpSourceFile, 1);

	file->path = g_build_filename(root ? root : "", path, NULL);
	file->contents = g_malloc0(status.st_size + 1);

	ssize_t size = read(fd, file->contents, status.st_size);

	file->lines = op_lines_split(file->contents, MAX(size, 0));
	if (recorded &&
	    (guint64)status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec > recorded)
		op_cli_warn("%s is newer than the samples, so its lines may have moved.",
		            file->path);
	return file;
}

static OpSourceFile *try_search_dirs(const OpAnnotation *annotation, const char *name)
{
	OpSourceFile *file = NULL;

	for (GStrv dir = annotation->options->search_dirs; *dir && !file; dir++) {
		g_autofree char *path = g_build_filename(*dir, name, NULL);

		file = try_file(annotation, NULL, path);
	}
	return file;
}

static OpSourceFile *find_file(const OpAnnotation *annotation, const char *path)
{
	const char *root = annotation->profile->sides[OP_SIDE_NEW].selection->root;
	OpSourceFile *file = NULL;

	for (GStrv base = annotation->options->base_dirs; *base && !file; base++) {
		if (g_str_has_prefix(path, *base))
			file = try_search_dirs(annotation, path + strlen(*base));
	}
	if (!file && root)
		file = try_file(annotation, root, path);
	if (!file)
		file = try_file(annotation, NULL, path);
	/* The whole path under each folder, then ever less of it. */
	for (const char *tail = path; !file && tail; tail = strchr(tail + 1, '/'))
		file = try_search_dirs(annotation, tail);
	return file;
}

const OpSourceFile *op_source_read(OpAnnotation *annotation, const char *path)
{
	gpointer file = NULL;

	if (g_hash_table_lookup_extended(annotation->sources, path, NULL, &file))
		return file;
	file = *path ? find_file(annotation, path) : NULL;
	if (!file && annotation->missing_count++ == 0)
		annotation->first_missing = path;
	g_hash_table_insert(annotation->sources, (gpointer)path, file);
	return file;
}

void op_source_warn(const OpAnnotation *annotation)
{
	if (annotation->missing_count == 1)
		op_cli_warn("the source file %s could not be read. See --search-dirs.",
		            annotation->first_missing);
	else if (annotation->missing_count > 1)
		op_cli_warn("%u source files could not be read, among them %s. See --search-dirs.",
		            annotation->missing_count, annotation->first_missing);
}

void op_source_free(gpointer data)
{
	OpSourceFile *file = data;

	if (!file)
		return;
	g_ptr_array_unref(file->lines);
	g_free(file->contents);
	g_free(file->path);
	g_free(file);
}
