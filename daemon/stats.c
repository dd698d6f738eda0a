#include "daemon/stats.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "libop/base/error.h"
#include "libop/samples/paths.h"

static const struct {
	OpLoss cause;
	const char *file;
	const char *text;
} losses[] = {
	{ OP_LOSS_RING_FULL, "event_lost_overflow", "a full ring" },
	{ OP_LOSS_MAPPINGS, "sample_lost_no_mapping", "missing records of mappings" },
	{ OP_LOSS_DISK_FULL, "lost_disk_full", "a full disk" },
	{ OP_LOSS_HOOK_BUSY, "lost_hook_busy", "a busy hook" },
};

guint64 op_stats_lost(const OpRecorderCounts *counts)
{
	guint64 lost = 0;

	for (guint cause = 0; cause < OP_LOSSES; cause++)
		lost += counts->lost[cause];
	return lost;
}

void op_stats_log(int log, const OpRecorderCounts *counts)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_local();
	g_autofree char *date = g_date_time_format(now, "%c");

	dprintf(log, "\nProfiling stopped at %s\nNr. samples: %" G_GUINT64_FORMAT "\n", date,
	        counts->samples);
	for (gsize i = 0; i < G_N_ELEMENTS(losses); i++)
		dprintf(log, "Nr. samples lost due to %s: %" G_GUINT64_FORMAT "\n", losses[i].text,
		        counts->lost[losses[i].cause]);
}

static gboolean write_number(int directory, const char *name, guint64 number, const OpOwner *owner)
{
	g_auto(OpFd) file = op_paths_open_private(directory, name, O_WRONLY | O_CREAT, owner);

	return file >= 0 && ftruncate(file, 0) == 0 &&
	       dprintf(file, "%" G_GUINT64_FORMAT "\n", number) > 0;
}

gboolean op_stats_write(OpSession *session, const OpRecorderCounts *counts, GError **error)
{
	g_auto(OpFd) current = op_session_open_samples(session, "current", error);
	struct stat status;

	if (current < 0 || fstat(current, &status) < 0)
		return FALSE;
	OpOwner owner = { status.st_uid, status.st_gid };
	g_auto(OpFd) directory =
		op_paths_open_private(current, "stats", O_RDONLY | O_DIRECTORY | O_CREAT, &owner);
	gboolean is_written = write_number(directory, "total_samples",
	                                   counts->samples + op_stats_lost(counts), &owner);

	for (gsize i = 0; is_written && i < G_N_ELEMENTS(losses); i++)
		is_written = write_number(directory, losses[i].file, counts->lost[losses[i].cause],
		                          &owner);
	return is_written || op_fail_errno(error, "cannot write %s/samples/current/stats",
	                                   op_session_path(session));
}
