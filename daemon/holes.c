#include "daemon/holes.h"

#include <sys/uio.h>

#define MAX_WAITING 16

/* On a thread of its own, since a program decides how long a fault in its memory takes. */
struct OpHoles {
	GThreadPool *reader;
};

typedef struct {
	guint32 tid;
	OpHole hole;
} Job;

static void read_hole(void *data, void *unused G_GNUC_UNUSED)
{
	g_autofree Job *job = data;
	g_autofree void *discarded = g_malloc(job->hole.size);

	process_vm_readv(job->tid, &(struct iovec){ discarded, job->hole.size }, 1,
	                 &(struct iovec){ GSIZE_TO_POINTER(job->hole.start), job->hole.size }, 1,
	                 0);
}

OpHoles *op_holes_new(void)
{
	return g_new0(OpHoles, 1);
}

void op_holes_free(OpHoles *holes)
{
	if (holes->reader)
		g_thread_pool_free(holes->reader, TRUE, FALSE);
	g_free(holes);
}

void op_holes_fill(OpHoles *holes, guint32 tid, OpHole hole)
{
	if (!hole.size)
		return;
	if (!holes->reader)
		holes->reader = g_thread_pool_new_full(read_hole, NULL, g_free, 1, FALSE, NULL);
	if (g_thread_pool_unprocessed(holes->reader) < MAX_WAITING)
		g_thread_pool_push(holes->reader, g_memdup2(&(Job){ tid, hole }, sizeof(Job)),
		                   NULL);
}
