#include "daemon/capture-private.h"
#include "daemon/cpus.h"
#include "libop/base/machine.h"

#define PULSE_TOLERANCE (OP_SECOND / 20)

/* Returns the change since the last reading. */
static Reading read_change(Opened *opened)
{
	Reading before = opened->harvested, now = before;

	if (read(opened->fd, &now, sizeof(now)) > 0)
		opened->harvested = now;
	return (Reading){ now.value - before.value, now.enabled - before.enabled,
		          now.running - before.running, now.lost - before.lost };
}

static void add_total(const OpCapture *capture, const Opened *opened, Reading change,
                      OpTally *tally)
{
	guint type = opened->sampler->attr.type;
	gboolean can_be_multiplexed =
		type != PERF_TYPE_SOFTWARE &&
		!op_hook_traces(op_capture_event(capture, opened->sampler->index));

	tally->totals[opened->sampler->index].value += change.value;
	tally->totals[opened->sampler->index].running += change.running;
	tally->totals[opened->sampler->index].enabled +=
		can_be_multiplexed
			? change.enabled / (opened->is_one_of_many ? capture->cpus->len : 1)
			: change.running;
}

void op_capture_harvest(OpCapture *capture, OpTally *tally)
{
	GHashTableIter iter;
	Opened *opened;

	for (g_hash_table_iter_init(&iter, capture->opened);
	     g_hash_table_iter_next(&iter, (void **)&opened, NULL);) {
		Reading change = opened->roles & (ROLE_SAMPLES | ROLE_TOTAL) ? read_change(opened)
		                                                             : (Reading){ 0 };

		/* A hooked event writes nothing, and what it counts as lost may be any task's, or
		 * idle. */
		if (capture->setup.content != OP_SAMPLE_HOOKED ||
		    opened->sampler == &capture->output)
			capture->lost_in_readings += change.lost;
		if (opened->roles & ROLE_TOTAL)
			add_total(capture, opened, change, tally);
	}
	/* Both count the same losses; the records come late. */
	guint64 lost = MAX(capture->lost_in_records, capture->lost_in_readings);

	tally->lost[OP_LOSS_RING_FULL] += lost - capture->lost_harvested;
	capture->lost_harvested = lost;
	if (capture->first_ids)
		g_hash_table_remove_all(capture->first_ids);
}

static gboolean has_stopped_pulse(OpCapture *capture)
{
	guint64 elapsed = op_clock(CLOCK_MONOTONIC) - capture->pulse_time;
	GHashTableIter iter;
	Opened *opened;

	for (g_hash_table_iter_init(&iter, capture->opened);
	     g_hash_table_iter_next(&iter, (void **)&opened, NULL);) {
		if (opened->roles & ROLE_PULSE &&
		    read_change(opened).enabled + PULSE_TOLERANCE < elapsed)
			return TRUE;
	}
	capture->pulse_time = op_clock(CLOCK_MONOTONIC);
	return FALSE;
}

OpCpuChange op_capture_check_cpus(OpCapture *capture, gboolean thorough)
{
	if (capture->follows_tasks ||
	    !(op_cpus_may_have_changed(capture->changes, &capture->changes_seen) || thorough))
		return OP_CPUS_SAME;
	g_autoptr(GArray) online = op_cpus_read("online");

	if (online->len < capture->cpus->len)
		return OP_CPUS_FEWER;
	return online->len > capture->cpus->len ||
	                       memcmp(online->data, capture->cpus->data,
	                              online->len * sizeof(guint32)) != 0 ||
	                       has_stopped_pulse(capture)
	               ? OP_CPUS_UNWATCHED
	               : OP_CPUS_SAME;
}
