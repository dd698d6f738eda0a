#include "libop/track/jitfile.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "libop/base/error.h"
#include "libop/base/machine.h"
#include "libop/track/procfs.h"

#define CHUNK_SIZE 65536
/* So that a process cannot keep the daemon reading. */
#define MAX_CHUNKS_AT_ONCE 1024

struct OpJitFile {
	OpFd directory; /* the process's /tmp, held so that a map written at exit can be found */
	OpFd fd;
	gboolean is_dump;
	guint32 inner_pid; /* in the process's own namespace */
	guint32 owner;
	gint64 start_second; /* older maps are of another process that had this pid */
	guint64 position;
	guint64 polled;
};

static gint64 read_start_second(guint32 pid)
{
	guint64 ticks = op_procfs_start_ticks(pid);
	gint64 age =
		ticks ? op_clock(CLOCK_BOOTTIME) / OP_SECOND - ticks / sysconf(_SC_CLK_TCK) : 0;

	/* Each of the three terms is rounded. */
	return op_clock(CLOCK_REALTIME) / OP_SECOND - age - 2;
}

OpJitFile *op_jit_file_new(guint32 pid)
{
	OpJitFile *file = g_new(OpJitFile, 1);
	g_autofree char *directory = g_strdup_printf("/proc/%u/root/tmp", pid);

	*file = (OpJitFile){ .fd = -1,
		             .inner_pid = pid,
		             .owner = geteuid(),
		             .start_second = read_start_second(pid) };
	file->directory = open(directory, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (file->directory < 0) {
		file->directory = open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC);
		return file;
	}
	op_procfs_status(pid, "NSpid", &file->inner_pid);
	op_procfs_status(pid, "Uid", &file->owner);
	return file;
}

void op_jit_file_free(OpJitFile *file)
{
	op_fd_close(&file->directory);
	op_fd_close(&file->fd);
	g_free(file);
}

static int open_map(const OpJitFile *file)
{
	g_autofree char *name = g_strdup_printf("perf-%u.map", file->inner_pid);
	g_auto(OpFd) located = openat(file->directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", located);

	return located < 0 ? -1 : op_open_regular(link, NULL);
}

static int open_dump(const OpProcess *process)
{
	g_autofree char *root = g_strdup_printf("/proc/%u/root", process->pid);

	return op_open_regular_in(access(root, F_OK) == 0 ? root : "/", process->jitdump, NULL);
}

/* Only the process's own user may name its code. */
static void adopt(OpJitFile *file, int opened, gboolean is_dump)
{
	g_auto(OpFd) fd = opened;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || status.st_uid != file->owner ||
	    (!is_dump && status.st_mtime < file->start_second))
		return;
	op_fd_close(&file->fd);
	file->fd = g_steal_fd(&fd);
	file->is_dump = is_dump;
	file->position = 0;
}

void op_jit_file_poll(OpJitFile *file, const OpProcess *process, guint64 time, OpJitLog *log)
{
	if (time < file->polled)
		return;
	guint64 earliest = file->polled;
	guint8 chunk[CHUNK_SIZE];

	file->polled = op_clock(CLOCK_MONOTONIC);
	if (process->jitdump && !file->is_dump)
		adopt(file, open_dump(process), TRUE);
	if (file->fd < 0)
		adopt(file, open_map(file), FALSE);
	for (int i = 0; file->fd >= 0 && i < MAX_CHUNKS_AT_ONCE; i++) {
		ssize_t size = pread(file->fd, chunk, sizeof(chunk), file->position);
		OpBytes bytes = op_bytes(chunk, MAX(size, 0), G_BYTE_ORDER == G_BIG_ENDIAN);
		guint64 done = (file->is_dump ? op_jit_log_read_dump : op_jit_log_read_map)(
			log, bytes, earliest, op_clock(CLOCK_MONOTONIC));

		file->position += done;
		if (done == 0 || size < CHUNK_SIZE)
			break;
	}
}

gboolean op_jit_file_lags(const OpJitFile *file)
{
	return file->is_dump;
}
