#include "daemon/files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <xxhash.h>

#include "libop/base/error.h"
#include "libop/base/machine.h"
#include "libop/image/bare.h"
#include "libop/track/procfs.h"

#define DELETED " (deleted)"
#define MAX_VDSO_SIZE (1 << 20)
#define IDLE_SWEEPS_BEFORE_CLOSING 8
#define MAX_IDLE_FILES 256
/* A process decides how long its list of mappings is, and how often it would be read. */
#define MAX_LISTING_TIME (OP_SECOND / 20)
#define SETTLING_TIME (OP_SECOND / 2)

typedef struct {
	guint64 device;
	guint64 inode;
	const char *path; /* the code's: a hard link is another program to its user */
	OpCode *code;
	struct stat status; /* when it was opened */
	guint idle_sweeps;
} File;

struct OpFiles {
	GHashTable *open;     /* of File */
	guint64 listing_time; /* since the last sweep */
	guint64 latest_new;   /* when a file was last mapped that was not open */
};

static guint hash_file(const void *file)
{
	return ((const File *)file)->inode;
}

static gboolean is_same_file(const void *first, const void *second)
{
	const File *a = first, *b = second;

	return a->inode == b->inode && a->device == b->device && strcmp(a->path, b->path) == 0;
}

static void free_file(void *file)
{
	op_code_unref(((File *)file)->code);
	g_free(file);
}

OpFiles *op_files_new(void)
{
	OpFiles *files = g_new0(OpFiles, 1);

	files->open = g_hash_table_new_full(hash_file, is_same_file, free_file, NULL);
	return files;
}

void op_files_free(OpFiles *files)
{
	g_hash_table_unref(files->open);
	g_free(files);
}

/* A mapping, and when it was made. */
typedef struct {
	const OpMapRecord *map;
	guint64 time;
	struct stat status; /* of the file that was found for it */
} Search;

typedef enum {
	BY_PROCESS, /* which holds the inode, so only writing to it can have changed it */
	BY_NAME,    /* the inode may have gone to another file, with any modification time */
} Way;

/*
 * Devices are not compared, because overlayfs and btrfs tell stat() another one. Times in the
 * future prove nothing.
 */
static gboolean is_as_mapped(const struct stat *status, const Search *search, Way way)
{
	guint64 now = op_clock(CLOCK_REALTIME),
		mapped = now - (op_clock(CLOCK_MONOTONIC) - search->time);
	guint64 changed = op_nanoseconds(way == BY_NAME ? status->st_ctim : status->st_mtim);

	return status->st_ino == search->map->inode && (changed <= mapped || changed > now);
}

static int accept_file(int opened, Search *search, Way way)
{
	g_auto(OpFd) fd = opened;

	return fd >= 0 && fstat(fd, &search->status) == 0 &&
	                       is_as_mapped(&search->status, search, way)
	               ? g_steal_fd(&fd)
	               : -1;
}

/* For a mere guess, since two file systems may well give one path the same inode. */
static int accept_guess(int opened, Search *search, Way way)
{
	g_auto(OpFd) fd = accept_file(opened, search, way);
	struct statfs filesystem;

	if (fd < 0 || search->status.st_dev == search->map->device)
		return g_steal_fd(&fd);
	return fstatfs(fd, &filesystem) == 0 && (filesystem.f_type == OVERLAYFS_SUPER_MAGIC ||
	                                         (guint32)filesystem.f_type == BTRFS_SUPER_MAGIC)
	               ? g_steal_fd(&fd)
	               : -1;
}

static int open_range(guint32 tid, const OpMapRecord *range, Search *search)
{
	g_autofree char *link = g_strdup_printf("/proc/%u/map_files/%" G_GINT64_MODIFIER
	                                        "x-%" G_GINT64_MODIFIER "x",
	                                        tid, range->start, range->end);

	return accept_file(op_open_regular(link, NULL), search, BY_PROCESS);
}

static void take_present_end(void *data, const OpRecord *record)
{
	OpMapRecord *range = data;

	if (record->kind == OP_RECORD_MAP && record->map.start == range->start)
		range->end = record->map.end;
}

/* Where code begins a library, the loader maps the whole span and then puts data over its end. */
static int open_shortened(OpFiles *files, guint32 tid, Search *search)
{
	OpMapRecord range = *search->map;
	guint64 before = op_clock(CLOCK_THREAD_CPUTIME_ID);

	op_procfs_describe(tid, take_present_end, &range);
	files->listing_time += op_clock(CLOCK_THREAD_CPUTIME_ID) - before;
	return open_range(tid, &range, search);
}

/* Only root may use map_files. The others need the path, or the process, to be there still. */
static int open_mapped(guint32 tid, const char *path, Search *search)
{
	g_autofree char *root = g_strdup_printf("/proc/%u/root", tid);
	g_autofree char *program = g_strdup_printf("/proc/%u/exe", tid);
	int fd = open_range(tid, search->map, search);

	if (fd < 0)
		fd = accept_file(op_open_regular_in(root, path, NULL), search, BY_NAME);
	if (fd < 0)
		fd = accept_guess(op_open_regular(program, NULL), search, BY_PROCESS);
	if (fd < 0)
		fd = accept_guess(op_open_regular_in("/", path, NULL), search, BY_NAME);
	return fd;
}

/* A core file is no code, and may have far more segments to hold. */
static gboolean is_elf(int fd)
{
	Elf32_Ehdr header;

	return pread(fd, &header, sizeof(header), 0) == sizeof(header) &&
	       memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type != ET_CORE &&
	       GUINT16_SWAP_LE_BE(header.e_type) != ET_CORE;
}

static OpCode *remember(OpFiles *files, File *file, OpImage *image)
{
	file->code = op_code_new(OP_IMAGE_FILE, file->path, image, NULL);
	file->path = file->code->info.path;
	g_hash_table_add(files->open, g_memdup2(file, sizeof(*file)));
	return op_code_ref(file->code);
}

/* No file will ever match it, so it gets no names. */
static OpCode *unreadable(const OpMapRecord *map, const char *path)
{
	OpCode *code = op_code_new(OP_IMAGE_FILE, path, NULL, NULL);
	guint64 origin[] = { map->device, map->inode };

	code->info.identity = op_identity_of_bytes(origin, sizeof(origin));
	return code;
}

static gboolean is_64_bit(const OpMapRecord *map)
{
	return map->start > G_MAXUINT32;
}

static void find_own_mapping(void *data, const OpRecord *record)
{
	OpMapRecord *own = data;

	if (record->kind == OP_RECORD_MAP && strcmp(record->map.path, own->path) == 0)
		*own = (OpMapRecord){ record->map.start, record->map.end, .path = own->path };
}

static OpCode *read_kernels_code(OpFiles *files, guint32 tid, const OpMapRecord *map,
                                 gboolean is_own)
{
	gsize size = MIN(map->end - map->start, MAX_VDSO_SIZE);
	g_autofree char *path = g_strdup_printf("/proc/%u/mem", tid);
	g_autofree void *bytes = g_malloc(size);
	g_auto(OpFd) memory = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t got = pread(memory, bytes, size, map->start);

	/* ARM's helpers lie beyond what that file reaches. */
	if (got <= 0 && is_own)
		memcpy(bytes, (void *)(uintptr_t)map->start, got = size);
	if (got <= 0)
		return NULL;
	/* A process can write to its copy, so that serves only those with the same bytes. */
	File wanted = { .device = !is_own,
		        .inode = is_own ? (guint64)is_64_bit(map) : XXH3_64bits(bytes, got),
		        .path = map->path };
	const File *known = g_hash_table_lookup(files->open, &wanted);

	if (known)
		return op_code_ref(known->code);
	gboolean is_vdso = strcmp(map->path, "[vdso]") == 0;
	OpBareCode page = { .machine = EM_ARM,
		            .big_endian = G_BYTE_ORDER == G_BIG_ENDIAN,
		            .bytes = bytes,
		            .size = got };
	OpImage *image = is_vdso ? op_image_from_bytes(bytes, got, map->path, NULL)
	                         : op_image_from_code(&page, map->path, NULL);
	OpCode *code = image ? remember(files, &wanted, image) : NULL;

	if (code && !is_vdso)
		code->header_size = OP_BARE_CODE_OFFSET;
	return code;
}

/* The kernel has one vDSO for each word size, and for ARM a page each of signal trampolines and of
 * helpers. */
static OpCode *open_kernels_code(OpFiles *files, guint32 tid, const OpMapRecord *map)
{
	const File *known = g_hash_table_lookup(
		files->open, &(File){ .inode = is_64_bit(map), .path = map->path });
	OpMapRecord own = { .path = map->path };

	if (known)
		return op_code_ref(known->code);
	if (is_64_bit(map) == (sizeof(void *) == 8))
		op_procfs_describe(getpid(), find_own_mapping, &own);
	OpCode *code = own.end ? read_kernels_code(files, getpid(), &own, TRUE)
	                       : read_kernels_code(files, tid, map, FALSE);

	return code ? code : unreadable(map, map->path);
}

static gboolean is_unchanged(const File *file)
{
	struct stat status;

	return fstat(op_image_fd(file->code->image), &status) == 0 &&
	       status.st_size == file->status.st_size &&
	       op_nanoseconds(status.st_ctim) == op_nanoseconds(file->status.st_ctim);
}

/* The kernel hands out the lowest free descriptor, so a high one means that few are left. */
static gboolean can_spare(int fd, gboolean has_many)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
	       (rlim_t)fd < limit.rlim_cur - limit.rlim_cur / (has_many ? 2 : 16);
}

OpCode *op_files_open(OpFiles *files, guint32 tid, const OpMapRecord *map, guint64 time,
                      gboolean has_many)
{
	if (g_strv_contains((const char *[]){ "[vdso]", "[sigpage]", "[vectors]", NULL },
	                    map->path))
		return open_kernels_code(files, tid, map);
	if (op_map_is_memory(map))
		return NULL;
	g_autofree char *path = g_strndup(
		map->path,
		strlen(map->path) - (g_str_has_suffix(map->path, DELETED) ? strlen(DELETED) : 0));
	File wanted = { map->device, map->inode, path },
	     *known = g_hash_table_lookup(files->open, &wanted);

	Search search = { map, time };

	/* While we hold the file open, no other can get its inode. */
	if (known && is_unchanged(known) && is_as_mapped(&known->status, &search, BY_NAME)) {
		known->idle_sweeps = 0;
		return op_code_ref(known->code);
	}
	g_auto(OpFd) fd = open_mapped(tid, path, &search);

	if (fd < 0 && map->offset == 0 && files->listing_time < MAX_LISTING_TIME)
		fd = open_shortened(files, tid, &search);
	if (fd < 0 ? g_str_has_prefix(path, "/memfd:") : !is_elf(fd))
		return NULL;
	OpImage *image = fd < 0 || !can_spare(fd, has_many)
	                         ? NULL
	                         : op_image_new(g_steal_fd(&fd), path, NULL);

	wanted.status = search.status;
	files->latest_new = op_clock(CLOCK_MONOTONIC);
	return image ? remember(files, &wanted, image) : unreadable(map, path);
}

gboolean op_files_are_settled(const OpFiles *files, guint64 now)
{
	return now > files->latest_new + SETTLING_TIME;
}

/* Holding it would hold its room on the disk. The kernel's own code was never a file. */
static gboolean is_deleted(const File *file)
{
	struct stat status;

	return file->status.st_ino && fstat(op_image_fd(file->code->image), &status) == 0 &&
	       !status.st_nlink;
}

void op_files_sweep(OpFiles *files)
{
	gsize budget = op_machine_is_small() ? 2 << 20 : 24 << 20;
	guint idle_files = 0;
	GHashTableIter iter;
	File *file;

	files->listing_time = 0;
	for (g_hash_table_iter_init(&iter, files->open);
	     g_hash_table_iter_next(&iter, (void **)&file, NULL);) {
		gboolean is_idle = file->code->references == 1;
		gsize size = file->code->unwinder ? op_unwinder_size(file->code->unwinder) : 0;

		file->idle_sweeps = is_idle ? file->idle_sweeps + 1 : 0;
		if (is_idle && (file->idle_sweeps > IDLE_SWEEPS_BEFORE_CLOSING ||
		                is_deleted(file) || ++idle_files > MAX_IDLE_FILES))
			g_hash_table_iter_remove(&iter);
		else if (size > budget)
			op_code_trim(file->code);
		else
			budget -= size;
	}
}
