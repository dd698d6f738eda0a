#include "libop/track/jitfile.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "libop/base/error.h"
#include "libop/base/machine.h"
#include "libop/track/procfs.h"

#define CHUNK_SIZE 65536
/* So that a process cannot keep the daemon reading. */
#define TURN (OP_SECOND / 50)
#define AWAITED_TURN OP_SECOND
#define REST (OP_SECOND / 5)
#define MAX_TAIL 256

struct OpJitFile {
	OpFd directory; /* the process's /tmp, held so that a map written at exit can be found */
	OpFd fd;
	gboolean is_dump;
	guint32 inner_pid; /* in the process's own namespace */
	guint32 owner;
	gint64 start_second; /* older maps are of another process that had this pid */
	guint64 position;
	guint8 tail[MAX_TAIL]; /* what a map held before that position */
	gsize tail_size;
	guint64 polled;      /* the last time that it was read to its end */
	guint64 rests_until; /* 0 unless there is more to read */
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
	file->position = file->tail_size = 0;
}

/* Each `jcmd PID Compiler.perfmap` writes the whole map again, and some agents replace it. */
static void follow_map(OpJitFile *file)
{
	guint8 tail[MAX_TAIL];
	struct stat status;

	if (fstat(file->fd, &status) < 0 || status.st_nlink == 0)
		adopt(file, open_map(file), FALSE);
	if (file->tail_size &&
	    (pread(file->fd, tail, file->tail_size, file->position - file->tail_size) !=
	             (ssize_t)file->tail_size ||
	     memcmp(tail, file->tail, file->tail_size) != 0))
		file->position = file->tail_size = 0;
}

/* Returns whether there may be more. */
static gboolean read_chunk(OpJitFile *file, OpJitLog *log)
{
	guint8 chunk[CHUNK_SIZE];
	ssize_t size = pread(file->fd, chunk, sizeof(chunk), file->position);
	OpBytes bytes = op_bytes(chunk, MAX(size, 0), G_BYTE_ORDER == G_BIG_ENDIAN);
	guint64 done = (file->is_dump ? op_jit_log_read_dump : op_jit_log_read_map)(
		log, bytes, file->polled, op_clock(CLOCK_MONOTONIC));

	file->position += done;
	if (done && !file->is_dump) {
		file->tail_size = MIN(done, MAX_TAIL);
		memcpy(file->tail, chunk + done - file->tail_size, file->tail_size);
	}
	return done && size == CHUNK_SIZE;
}

gboolean op_jit_file_poll(OpJitFile *file, const OpProcess *process, guint64 time,
                          gboolean is_awaited, OpJitLog *log)
{
	if (time < (is_awaited ? file->polled : MAX(file->polled, file->rests_until)))
		return !file->rests_until;
	guint64 now = op_clock(CLOCK_MONOTONIC), deadline = 0;

	if (process->jitdump && !file->is_dump)
		adopt(file, open_dump(process), TRUE);
	if (!file->is_dump)
		follow_map(file);
	while (file->fd >= 0 && read_chunk(file, log)) {
		guint64 used = op_clock(CLOCK_THREAD_CPUTIME_ID);

		deadline = deadline ? deadline : used + (is_awaited ? AWAITED_TURN : TURN);
		if (used > deadline) {
			file->rests_until = op_clock(CLOCK_MONOTONIC) + REST;
			return FALSE;
		}
	}
	file->polled = now;
	file->rests_until = 0;
	return TRUE;
}

gboolean op_jit_file_lags(const OpJitFile *file)
{
	return file->is_dump;
}
