#include "pp/import/import.h"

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

static OpImage *open_matching(int fd, const char *path, const OpIdentity *identity)
{
	g_autoptr(OpImage) image = fd < 0 ? NULL : op_image_new(fd, path, NULL);

	return image && op_image_matches(image, identity) ? g_steal_pointer(&image) : NULL;
}

OpImage *op_import_find_image(const OpImport *import, const char *path, const OpIdentity *identity)
{
	OpImage *image = *path == '/' ? open_matching(op_open_regular_in(import->root, path, NULL),
	                                              path, identity)
	                              : NULL;
	g_autofree char *kept = image ? NULL : op_store_find(import->session_dir, identity);

	return kept ? open_matching(op_open_regular(kept, NULL), path, identity) : image;
}
