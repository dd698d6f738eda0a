#include "pp/import/perf-code.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "libop/base/machine.h"

#define VDSO "[vdso]"
#define MAX_VDSO_BYTES (256 << 10)
#define MAX_WARNINGS 10

struct OpPerfCodes {
	const OpImport *import;
	const OpPerfHeader *header;
	GHashTable *by_key; /* OpCode */
	GHashTable *used;   /* a set of OpCode */
	guint warnings;
};

OpPerfCodes *op_perf_codes_new(const OpImport *import, const OpPerfHeader *header)
{
	OpPerfCodes *codes = g_new(OpPerfCodes, 1);

	*codes = (OpPerfCodes){ import, header,
		                g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
		                                      (GDestroyNotify)op_code_unref),
		                g_hash_table_new(NULL, NULL) };
	return codes;
}

void op_perf_codes_free(OpPerfCodes *codes)
{
	g_hash_table_unref(codes->by_key);
	g_hash_table_unref(codes->used);
	g_free(codes);
}

OpIdentity op_perf_build_id(const OpPerfHeader *header, const OpMapRecord *map, const char *name)
{
	const OpIdentity *listed = g_hash_table_lookup(header->build_ids, name);

	return map->build_id.size || !listed ? map->build_id : *listed;
}

OpIdentity op_perf_unknown_identity(const OpPerfHeader *header, const char *path)
{
	g_autofree char *text = g_strdup_printf("%" G_GUINT64_FORMAT " %s", header->written, path);

	return op_identity_of_bytes(text, strlen(text));
}

static OpImage *open_own_vdso(const OpMapRecord *map)
{
	g_auto(OpFd) memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
	gsize size = MIN(map->end - map->start, MAX_VDSO_BYTES);
	g_autofree void *bytes = g_malloc(size);
	ssize_t copied = pread(memory, bytes, size, getauxval(AT_SYSINFO_EHDR));

	return copied > 0 ? op_image_from_bytes(bytes, copied, VDSO, NULL) : NULL;
}

/* perf record keeps copies by build id too. */
static OpImage *open_in_perf_cache(const char *path, const OpIdentity *identity)
{
	g_autofree char *id = op_identity_to_string(identity);
	g_autofree char *kept =
		g_strdup_printf("%s/.debug/.build-id/%.2s/%s/%s", g_get_home_dir(), id, id + 2,
	                        g_str_equal(path, VDSO) ? "vdso" : "elf");

	return op_import_open_matching(op_open_regular(kept, NULL), path, identity);
}

/* perf's id for "[vdso]" is that of its own, not that of a 32-bit process on a 64-bit kernel. */
static gboolean is_compat(const OpPerfCodes *codes, const OpMapRecord *map)
{
	return g_str_equal(map->path, VDSO) && map->end <= G_MAXUINT32 &&
	       strstr(codes->header->machine ?: "", "64");
}

static OpImage *find_vdso(const OpPerfCodes *codes, const OpMapRecord *map, const OpIdentity *id)
{
	g_autoptr(OpImage) own = open_own_vdso(map);

	if (is_compat(codes, map))
		return NULL;
	if (own &&
	    (id->size ? op_image_matches(own, id) : op_perf_header_is_local(codes->header, TRUE)))
		return g_steal_pointer(&own);
	return id->size ? open_in_perf_cache(VDSO, id) : NULL;
}

/* A new link or mode moves the ctime too. But packages never rewrite a file: they replace it. */
static guint64 last_change(OpImage *image, const struct stat *status)
{
	struct statx birth;

	if (!op_store_is_system_file(op_image_path(image), status) ||
	    statx(op_image_fd(image), "", AT_EMPTY_PATH, STATX_BTIME, &birth) < 0 ||
	    !(birth.stx_mask & STATX_BTIME))
		return op_nanoseconds(status->st_ctim);
	return MAX(op_nanoseconds(status->st_mtim),
	           birth.stx_btime.tv_sec * OP_SECOND + birth.stx_btime.tv_nsec);
}

/* Without a build id, a file counts if the user chose its root, or it has not been replaced. */
static gboolean is_vouched_for(const OpPerfCodes *codes, const OpMapRecord *map, OpImage *image)
{
	struct stat status;

	if (codes->import->root)
		return TRUE;
	return fstat(op_image_fd(image), &status) == 0 &&
	       (map->inode ? status.st_ino == map->inode
	                   : op_perf_header_is_local(codes->header, FALSE)) &&
	       last_change(image, &status) <= codes->header->written;
}

static OpImage *find_file(const OpPerfCodes *codes, const OpMapRecord *map, const OpIdentity *id)
{
	g_autoptr(OpImage) image = op_import_find_image(codes->import, map->path, id);

	if (!image)
		return id->size ? open_in_perf_cache(map->path, id) : NULL;
	return id->size || is_vouched_for(codes, map, image) ? g_steal_pointer(&image) : NULL;
}

static gboolean is_generated(const OpMapRecord *map)
{
	return (op_map_is_memory(map) && !g_str_equal(map->path, VDSO)) ||
	       g_str_has_prefix(map->path, "/memfd:");
}

static OpCode *new_code(OpPerfCodes *codes, const OpMapRecord *map, const OpIdentity *id)
{
	OpImage *image = (g_str_equal(map->path, VDSO) ? find_vdso : find_file)(codes, map, id);
	OpCode *code = op_code_new(OP_IMAGE_FILE, map->path, image, codes->import->root);

	if (!image)
		code->info.identity = id->size && *map->path == '/'
		                              ? *id
		                              : op_perf_unknown_identity(codes->header, map->path);
	return code;
}

/*
 * perf lists one build id for each path, taken when the recording ended. A file that was replaced
 * between the mapping and that moment had another.
 */
static gboolean was_replaced(const OpPerfCodes *codes, const OpMapRecord *map, guint64 time)
{
	struct stat status;

	if (map->build_id.size || codes->import->root ||
	    !op_perf_header_is_local(codes->header, FALSE) || stat(map->path, &status) < 0)
		return FALSE;
	guint64 changed =
		op_nanoseconds(status.st_ino == map->inode ? status.st_mtim : status.st_ctim);
	return changed > time && changed <= codes->header->written;
}

OpCode *op_perf_codes_open(OpPerfCodes *codes, const OpMapRecord *map, guint64 time)
{
	if (is_generated(map))
		return NULL;
	gboolean is_gone = was_replaced(codes, map, time);
	OpIdentity id = is_gone ? op_perf_unknown_identity(codes->header, map->path)
	                        : op_perf_build_id(codes->header, map, map->path);
	g_autofree char *id_text = op_identity_to_string(&id);
	g_autofree char *key = g_strdup_printf("%s %" G_GUINT64_FORMAT " %d %s", id_text,
	                                       map->inode, is_compat(codes, map), map->path);
	OpCode *code = g_hash_table_lookup(codes->by_key, key);

	if (!code) {
		code = new_code(codes, map, &id);
		g_hash_table_insert(codes->by_key, g_steal_pointer(&key), code);
	}
	return op_code_ref(code);
}

void op_perf_codes_use(OpPerfCodes *codes, OpCode *code)
{
	if (code->info.kind != OP_IMAGE_FILE || !g_hash_table_add(codes->used, code))
		return;
	if (code->image)
		op_store_keep(codes->import->store, code->image);
	else if (*code->info.path == '/' && codes->warnings++ < MAX_WARNINGS)
		op_cli_warn("the %s that was recorded could not be found, so stacks end there. %s",
		            code->info.path,
		            code->info.identity.kind == OP_IDENTITY_BUILD_ID
		                    ? "Name a tree that has it with --root."
		                    : "perf kept no build id for it; --root=DIR vouches for the "
		                      "file in that tree.");
}
