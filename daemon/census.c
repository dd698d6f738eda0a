/*
 * Reads from /proc the processes that ran before the recording. That takes longer than all the rest
 * of attaching, so sampling does not wait for it: a process is read when the recorder has nothing
 * else to do, or when a record needs it.
 */
#include "daemon/recorder-private.h"

#define PROCESSES_IN_A_TURN 32

static void read_process(OpRecorder *recorder, guint32 pid)
{
	if (op_processes_find(recorder->processes, pid))
		return;
	op_processes_scan(recorder->processes, pid);
	OpProcess *process = op_processes_find(recorder->processes, pid);

	/* Unless it has changed meanwhile, what was read holds for the samples that wait, too. */
	if (process && !op_capture_foresees_change(recorder->capture, pid))
		process->known_since = 0;
}

static gboolean take_turn(void *data)
{
	OpRecorder *recorder = data;
	GHashTableIter iter;
	void *pid;

	g_hash_table_iter_init(&iter, recorder->unread);
	for (guint i = 0; i < PROCESSES_IN_A_TURN; i++) {
		if (!g_hash_table_iter_next(&iter, &pid, NULL)) {
			op_census_end(recorder);
			return G_SOURCE_REMOVE;
		}
		g_hash_table_iter_remove(&iter);
		read_process(recorder, GPOINTER_TO_UINT(pid));
	}
	return G_SOURCE_CONTINUE;
}

void op_census_begin(OpRecorder *recorder, const GArray *pids)
{
	recorder->unread = g_hash_table_new(NULL, NULL);
	for (guint i = 0; i < pids->len; i++)
		g_hash_table_add(recorder->unread,
		                 GUINT_TO_POINTER(g_array_index(pids, guint32, i)));
	recorder->census_source = g_idle_add(take_turn, recorder);
	take_turn(recorder);
}

void op_census_need(OpRecorder *recorder, guint32 pid)
{
	if (recorder->unread && g_hash_table_remove(recorder->unread, GUINT_TO_POINTER(pid)))
		read_process(recorder, pid);
}

void op_census_end(OpRecorder *recorder)
{
	g_clear_handle_id(&recorder->census_source, g_source_remove);
	g_clear_pointer(&recorder->unread, g_hash_table_unref);
}
