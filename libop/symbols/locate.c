#include "libop/symbols/locate.h"

#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <unistd.h>

#include "libop/base/bytes.h"
#include "libop/samples/store.h"

#define MAX_HOLLOW_BYTES (64 << 20)

struct OpLocator {
	GStrv session_dirs;
	GStrv image_path;
	char *root;
	char *vmlinux;
	GHashTable *listing; /* file name -> GPtrArray of the paths under image_path that have it */
	OpDebuginfod *debuginfod;
	gboolean tried_debuginfod;
};

typedef struct {
	const OpIdentity *identity;
	const char *section; /* that a debug file must have; NULL when looking for code */
	OpImage *found;
	gboolean saw_other_build;
	gboolean saw_hollow_file;
} Search;

static GStrv copy_list(const char *const *list)
{
	return list ? g_strdupv((GStrv)list) : g_new0(char *, 1);
}

OpLocator *op_locator_new(const OpSymbolOptions *options)
{
	OpLocator *locator = g_new0(OpLocator, 1);

	locator->session_dirs = copy_list(options->session_dirs);
	locator->image_path = copy_list(options->image_path);
	locator->root = options->root && *options->root ? g_strdup(options->root) : NULL;
	locator->vmlinux =
		options->vmlinux && *options->vmlinux ? g_strdup(options->vmlinux) : NULL;
	return locator;
}

void op_locator_free(OpLocator *locator)
{
	g_strfreev(locator->session_dirs);
	g_strfreev(locator->image_path);
	g_free(locator->root);
	g_free(locator->vmlinux);
	g_clear_pointer(&locator->listing, g_hash_table_unref);
	op_debuginfod_free(locator->debuginfod);
	g_free(locator);
}

const char *op_locator_root(const OpLocator *locator)
{
	return locator->root;
}

gboolean op_image_has_contents(const OpImage *image, const char *section)
{
	g_autofree char *compressed = g_strconcat(".z", section + 1, NULL);
	GElf_Shdr header;

	return (op_image_section(image, section, &header) ||
	        op_image_section(image, compressed, &header)) &&
	       header.sh_type != SHT_NOBITS && header.sh_size;
}

/* A debug file has the build id of its program, but neither its code nor its file offsets. */
static gboolean is_debug_file(const OpImage *image)
{
	GElf_Shdr text;

	return op_image_section(image, ".text", &text) && text.sh_type == SHT_NOBITS;
}

/* Tables are read whole, and holes let a file claim terabytes of them at no cost to its owner. */
static gboolean is_hollow(const OpImage *image)
{
	guint64 size = op_image_size(image), stored = 0;
	off_t start, end = 0;

	if (size <= MAX_HOLLOW_BYTES)
		return FALSE;
	while (stored < size / 16 && (start = lseek(op_image_fd(image), end, SEEK_DATA)) >= 0 &&
	       (end = lseek(op_image_fd(image), start, SEEK_HOLE)) > start)
		stored += end - start;
	return stored > 0 && stored < size / 16;
}

/* Takes `image`, which may be NULL. */
static void consider(Search *search, OpImage *image)
{
	if (!image)
		return;
	if (is_hollow(image))
		search->saw_hollow_file = TRUE;
	else if (!op_image_matches(image, search->identity))
		search->saw_other_build = TRUE;
	else if (search->section ? op_image_has_contents(image, search->section)
	                         : !is_debug_file(image))
		search->found = g_steal_pointer(&image);
	op_image_free(image);
}

static void try_path(Search *search, const char *root, const char *path)
{
	int fd = search->found || !path ? -1 : op_open_regular_in(root, path, NULL);

	if (fd >= 0) {
		g_autofree char *name = g_build_filename(root ? root : "", path, NULL);

		consider(search, op_image_new(fd, name, NULL));
	}
}

/* The kernel spells every module with underscores, whatever its file is called. */
static char *listing_key(const char *name)
{
	char *key = g_strdup(name);

	return g_str_has_suffix(key, ".ko") ? g_strdelimit(key, "-", '_') : key;
}

static GHashTable *list_files(GStrv folders)
{
	GHashTable *listing = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
	                                            (GDestroyNotify)g_ptr_array_unref);
	FTS *walk =
		fts_open(folders, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);

	for (FTSENT *entry; walk && (entry = fts_read(walk));) {
		if (entry->fts_info == FTS_D || entry->fts_info == FTS_DP)
			continue;

		g_autofree char *key = listing_key(entry->fts_name);
		GPtrArray *paths = g_hash_table_lookup(listing, key);

		if (!paths) {
			paths = g_ptr_array_new_with_free_func(g_free);
			g_hash_table_insert(listing, g_steal_pointer(&key), paths);
		}
		g_ptr_array_add(paths, g_strdup(entry->fts_path));
	}
	if (walk)
		fts_close(walk);
	return listing;
}

static void try_image_path(OpLocator *locator, Search *search, const OpImageInfo *info,
                           const char *suffix)
{
	if (search->found || !locator->image_path[0])
		return;
	if (!locator->listing)
		locator->listing = list_files(locator->image_path);

	g_autofree char *base = g_path_get_basename(info->path);
	gboolean is_bare_module = info->kind == OP_IMAGE_MODULE && !g_str_has_suffix(base, ".ko");
	g_autofree char *name = g_strconcat(info->kind == OP_IMAGE_KERNEL ? "vmlinux" : base,
	                                    is_bare_module ? ".ko" : "", suffix, NULL);
	g_autofree char *key = listing_key(name);
	GPtrArray *paths = g_hash_table_lookup(locator->listing, key);

	for (guint i = 0; paths && i < paths->len; i++)
		try_path(search, NULL, paths->pdata[i]);
}

static void try_stores(OpLocator *locator, Search *search)
{
	if (search->identity->kind == OP_IDENTITY_NONE)
		return;
	for (GStrv dir = locator->session_dirs; *dir && !search->found; dir++) {
		g_autofree char *path = op_store_find(*dir, search->identity);

		try_path(search, NULL, path);
	}
}

static void try_debuginfod(OpLocator *locator, Search *search)
{
	if (search->found || search->identity->kind != OP_IDENTITY_BUILD_ID)
		return;
	if (!locator->tried_debuginfod)
		locator->debuginfod = op_debuginfod_new();
	locator->tried_debuginfod = TRUE;
	if (locator->debuginfod)
		consider(search, op_debuginfod_fetch(locator->debuginfod, search->identity,
		                                     !search->section));
}

static void try_local_places(OpLocator *locator, Search *search, const OpImageInfo *info)
{
	/* First, because GNU ld leaves the build id as it was when a function is only renamed. */
	try_stores(locator, search);
	if (info->kind == OP_IMAGE_KERNEL) {
		if (locator->root)
			try_path(search, locator->root, locator->vmlinux);
		try_path(search, NULL, locator->vmlinux);
	}
	if (info->path[0] == '/' && !g_str_has_prefix(info->path, "/proc/")) {
		try_path(search, locator->root, info->path);
		/* Outside the root, only its content can tell that a file is the right one. */
		if (locator->root && (search->identity->kind == OP_IDENTITY_BUILD_ID ||
		                      search->identity->kind == OP_IDENTITY_HASH))
			try_path(search, NULL, info->path);
	}
	try_image_path(locator, search, info, "");
}

static char *explain_absence(const OpLocator *locator, const Search *search,
                             const OpImageInfo *info)
{
	const char *path =
		info->kind == OP_IMAGE_KERNEL && locator->vmlinux ? locator->vmlinux : info->path;

	if (search->saw_hollow_file)
		return g_strdup_printf("%s is not read, because it is large and nearly all holes. "
		                       "cp --sparse=never makes a copy for --image-path.",
		                       path);
	if (!search->saw_other_build)
		return g_strdup_printf("%s could not be found.", path);
	if (info->identity.kind == OP_IDENTITY_MTIME)
		return g_strdup_printf("the last modified time of the binary file does not match "
		                       "that of the sample file for %s",
		                       path);
	return g_strdup_printf("%s is not the build that was profiled. Name a folder that holds "
	                       "that build with --image-path.",
	                       path);
}

OpImage *op_locate_code(OpLocator *locator, const OpImageInfo *info, char **warning)
{
	Search search = { .identity = &info->identity };

	try_local_places(locator, &search, info);
	/* The session names the kernel's functions; its file is a gigabyte to download. */
	if (info->kind == OP_IMAGE_FILE)
		try_debuginfod(locator, &search);
	if (!search.found)
		*warning = explain_absence(locator, &search, info);
	return search.found;
}

/* A debug link leads from where the program lay, which a copy in a store does not tell. */
static OpImage *follow_debug_link(OpImage *code, const char *path, const char *root)
{
	int fd = fcntl(op_image_fd(code), F_DUPFD_CLOEXEC, 0);
	g_autoptr(OpImage) in_place = fd < 0 ? NULL : op_image_new(fd, path, NULL);

	return in_place ? op_image_open_debug_file(in_place, root) : NULL;
}

OpImage *op_locate_debug(OpLocator *locator, const OpImageInfo *info, OpImage *code,
                         const char *section)
{
	static const OpIdentity checked_already = { OP_IDENTITY_NONE };
	Search search = { .identity = &checked_already, .section = section };

	consider(&search, op_image_open_debug_file(code, locator->root));
	if (!search.found && locator->root)
		consider(&search, op_image_open_debug_file(code, NULL));
	if (!search.found && !g_str_equal(op_image_path(code), info->path))
		consider(&search, follow_debug_link(code, info->path, locator->root));

	/* A board runs the stripped program, and the host has the one that it was made from. */
	search.identity = op_image_build_id(code);
	if (search.identity) {
		try_local_places(locator, &search, info);
		try_image_path(locator, &search, info, ".debug");
		try_debuginfod(locator, &search);
	}
	return search.found;
}

/* `link` may be relative to the folder of `origin`. */
static void try_link(OpLocator *locator, Search *search, const char *origin, const char *link)
{
	g_autofree char *real = realpath(origin, NULL);
	g_autofree char *folder = g_path_get_dirname(real ? real : origin);
	g_autofree char *path = g_build_filename(*link == '/' ? "/" : folder, link, NULL);

	try_local_places(locator, search, &(OpImageInfo){ OP_IMAGE_FILE, .path = path });
}

OpImage *op_locate_shared_debug(OpLocator *locator, const OpImageInfo *info, const OpImage *debug)
{
	Elf_Data *data = elf_rawdata(op_image_section(debug, ".gnu_debugaltlink", NULL), NULL);
	OpBytes link = op_bytes(data ? data->d_buf : NULL, data ? data->d_size : 0, FALSE);
	const char *name = op_bytes_string(&link);
	OpIdentity id = { OP_IDENTITY_BUILD_ID, MIN(op_bytes_left(&link), OP_IDENTITY_MAX) };
	Search search = { .identity = &id, .section = ".debug_str" };

	if (!id.size)
		return NULL;
	memcpy(id.bytes, link.at, id.size);

	g_autofree char *by_id = op_debug_path_of(&id);

	try_path(&search, locator->root, by_id);
	try_path(&search, NULL, by_id);
	try_link(locator, &search, op_image_path(debug), name);
	try_link(locator, &search, info->path, name);
	try_debuginfod(locator, &search);
	return search.found;
}
