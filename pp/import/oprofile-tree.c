#include "pp/import/oprofile-tree.h"

#include <fts.h>
#include <sys/stat.h>

#include "libop/base/error.h"
#include "pp/import/import.h"

#define MAX_SAMPLE_FILE_BYTES (256 << 20)
#define MAX_TEXT_BYTES (64 << 10)

static gboolean has_folder(const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);

	return g_file_test(path, G_FILE_TEST_IS_DIR);
}

OpOdbTree *op_odb_tree_find(const char *path)
{
	static const char *const places[] = { OP_DEFAULT_SESSION_DIR "/samples/current",
		                              OP_LOCAL_SESSION_DIR "/samples/current",
		                              "samples/current", "current", "" };

	for (gsize i = 0; i < G_N_ELEMENTS(places); i++) {
		g_autofree char *place = g_build_filename(path, places[i], NULL);

		if (!has_folder(place, "{root}") && !has_folder(place, "{kern}"))
			continue;
		OpOdbTree *tree = g_new0(OpOdbTree, 1);
		tree->path = g_canonicalize_filename(place, NULL);
		tree->archive = i == 0 ? g_strdup(path) : NULL;
		tree->names = g_ptr_array_new_with_free_func((GDestroyNotify)op_odb_name_free);
		return tree;
	}
	return NULL;
}

void op_odb_tree_free(OpOdbTree *tree)
{
	g_free(tree->path);
	g_free(tree->archive);
	g_free(tree->abi);
	g_ptr_array_unref(tree->names);
	g_free(tree);
}

static char *read_file(const char *path, gsize limit, gsize *size, GError **error)
{
	g_auto(OpFd) fd = op_open_regular(path, error);

	return fd < 0 ? NULL : op_import_read_file(fd, path, limit, size, error);
}

static char *read_text(const char *path)
{
	gsize size;

	return read_file(path, MAX_TEXT_BYTES, &size, NULL);
}

/* Each statistic is a file with a number. A lost backtrace is no lost sample. */
static guint64 lost_samples(const FTSENT *entry)
{
	if (!strstr(entry->fts_name, "lost") || strstr(entry->fts_name, "bt_"))
		return 0;
	g_autofree char *text = read_text(entry->fts_path);
	return text ? g_ascii_strtoull(text, NULL, 10) : 0;
}

static void add_file(OpOdbTree *tree, const FTSENT *entry)
{
	const char *relative = entry->fts_path + strlen(tree->path) + 1;
	OpOdbName *name = op_odb_name_parse(relative);

	if (name) {
		g_ptr_array_add(tree->names, name);
		tree->time = MAX(tree->time, (guint64)MAX(entry->fts_statp->st_mtime, 0));
	} else if (g_str_has_prefix(relative, "stats/")) {
		tree->lost += lost_samples(entry);
	}
}

static int compare_names(const void *a, const void *b)
{
	const OpOdbName *first = *(OpOdbName *const *)a, *second = *(OpOdbName *const *)b;

	return (!!first->callee - !!second->callee) ?: strcmp(first->path, second->path);
}

gboolean op_odb_tree_list(OpOdbTree *tree, GError **error)
{
	g_autofree char *abi = g_build_filename(tree->path, "../../abi", NULL);
	FTS *walk = fts_open((char *[]){ tree->path, NULL },
	                     FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
	gboolean done = walk || op_fail_errno(error, "cannot read %s", tree->path);

	for (FTSENT *entry; done && (entry = fts_read(walk));) {
		if (entry->fts_errno)
			done = op_fail(error, "cannot read %s: %s", entry->fts_path,
			               g_strerror(entry->fts_errno));
		else if (entry->fts_level > 0 && !S_ISDIR(entry->fts_statp->st_mode))
			add_file(tree, entry);
	}
	g_clear_pointer(&walk, fts_close);
	tree->abi = read_text(abi);
	g_ptr_array_sort(tree->names, compare_names);
	return done && (tree->names->len || op_fail(error, "the session has no sample files"));
}

GBytes *op_odb_tree_read(const OpOdbTree *tree, const OpOdbName *name, OpOdb *odb, GError **error)
{
	g_autofree char *path = g_build_filename(tree->path, name->path, NULL);
	gsize size;
	g_autofree char *data = read_file(path, MAX_SAMPLE_FILE_BYTES, &size, error);

	if (!data)
		return NULL;
	if (!op_odb_parse(data, size, tree->abi, odb, error)) {
		g_prefix_error(error, "%s ", name->path);
		return NULL;
	}
	return g_bytes_new_take(g_steal_pointer(&data), size);
}
