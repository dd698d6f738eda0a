#include "pp/archive/binaries.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libop/base/error.h"
#include "libop/samples/files.h"
#include "libop/samples/paths.h"

typedef struct {
	GPtrArray *binaries;
	GHashTable *taken; /* places, and their folders with a closing slash */
} List;

static void free_binary(void *data)
{
	OpBinary *binary = data;

	op_fd_close(&binary->fd);
	g_free(binary->source);
	g_free(binary->place);
	g_free(binary);
}

/* Containers may have had a file and a folder at one path. */
static gboolean claim(List *list, const char *place)
{
	g_autofree char *as_folder = g_strconcat(place, "/", NULL);

	if (g_hash_table_contains(list->taken, place) ||
	    g_hash_table_contains(list->taken, as_folder))
		return FALSE;
	for (const char *slash = place; (slash = strchr(slash + 1, '/'));) {
		g_autofree char *folder = g_strndup(place, slash - place);

		if (g_hash_table_contains(list->taken, folder))
			return FALSE;
		g_hash_table_add(list->taken, g_strconcat(folder, "/", NULL));
	}
	return g_hash_table_add(list->taken, g_strdup(place));
}

static gboolean add(List *list, const OpImage *image, const char *place)
{
	if (!claim(list, place))
		return FALSE;
	OpBinary binary = { fcntl(op_image_fd(image), F_DUPFD_CLOEXEC, 0),
		            g_strdup(op_image_path(image)), g_strdup(place) };

	g_ptr_array_add(list->binaries, g_memdup2(&binary, sizeof(binary)));
	return TRUE;
}

/* A path comes from a profiled program: it must stay in the archive, and out of its session. */
static gboolean add_at_path(List *list, const OpImage *image, const char *path)
{
	g_autofree char *place = g_canonicalize_filename(path, "/");

	return *path == '/' && g_str_equal(place, path) && !g_str_has_prefix(place, "//") &&
	       !g_str_has_prefix(place, OP_DEFAULT_SESSION_DIR) &&
	       !g_str_has_prefix(OP_DEFAULT_SESSION_DIR, place) && add(list, image, place);
}

static void add_by_build_id(List *list, OpImage *debug)
{
	g_autofree char *place = op_debug_path_of(op_image_build_id(debug));

	add(list, debug, place);
}

static void add_debug_file(List *list, const char *code_path, OpImage *debug)
{
	g_autofree char *folder = g_path_get_dirname(code_path);
	g_autofree char *name = g_path_get_basename(op_image_path(debug));
	g_autofree char *beside = g_build_filename(folder, ".debug", name, NULL);

	if (op_image_build_id(debug))
		add_by_build_id(list, debug);
	else
		add_at_path(list, debug, beside);
}

static void add_image(List *list, const OpProfile *profile, const OpProfileImage *image)
{
	const OpSide *side = &profile->sides[OP_SIDE_NEW];
	const OpRunInfo *run = side->runs->pdata[0];
	const char *path = image->info.kind == OP_IMAGE_KERNEL && *run->vmlinux ? run->vmlinux
	                                                                        : image->info.path;
	OpImage *code = image->symbols ? op_symbols_image(image->symbols) : NULL;

	if (!code)
		return;
	/* The vDSO has no path, and only one of a program's builds can have it. */
	if (!add_at_path(list, code, path) && image->info.identity.size) {
		g_autofree char *id = op_identity_to_string(&image->info.identity);
		g_autofree char *place = g_strconcat(OP_UNFINISHED_SESSION_DIR "/store/", id, NULL);

		add(list, code, place);
	}
	OpImage *debug = op_symbols_debug_image(image->symbols);
	if (debug && debug != code)
		add_debug_file(list, path, debug);
	g_autoptr(OpImage) shared = op_symbols_open_shared_debug(image->symbols);
	if (shared)
		add_by_build_id(list, shared);
}

GPtrArray *op_binaries_list(const OpProfile *profile)
{
	g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	List list = { g_ptr_array_new_with_free_func(free_binary), taken };

	for (guint i = 0; i < profile->image_count; i++)
		add_image(&list, profile, profile->images[i]);
	return list.binaries;
}

gboolean op_binary_copy(const OpBinary *binary, const char *archive, GError **error)
{
	g_autofree char *path = g_build_filename(archive, binary->place, NULL);
	g_autofree char *folder = g_path_get_dirname(path);
	g_autofree char *name = g_path_get_basename(path);
	OpOwner owner = op_owner_invoker();
	g_auto(OpFd) parent = op_paths_open_directory(folder, TRUE, &owner);
	g_auto(OpFd) fd =
		parent < 0 ? -1 : op_paths_open_private(parent, name, O_WRONLY | O_CREAT, &owner);
	struct stat status;

	/* A session from OProfile knows its files by their times. */
	if (fd < 0 || fstat(binary->fd, &status) < 0 ||
	    !op_files_copy(binary->fd, fd, status.st_size) ||
	    futimens(fd, (struct timespec[]){ status.st_atim, status.st_mtim }) < 0)
		return op_fail_errno(error, "cannot copy %s to %s", binary->source, path);
	return TRUE;
}
