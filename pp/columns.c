#include "pp/columns.h"

#include <stdlib.h>

#include "libop/base/error.h"
#include "libop/base/text.h"
#include "pp/spec.h"

#define MAX_COLUMNS 512

typedef struct {
	gboolean event, cpu, tid, pid;
} Axes;

static OpColumn column_of(const OpProfile *profile, const OpContext *context, Axes axes)
{
	const OpProfileThread *thread =
		context->thread == OP_ANY ? NULL : &profile->threads[context->thread];
	gboolean shows_state = profile->events[context->event].unit == OP_UNIT_WAIT_MICROSECONDS &&
	                       !axes.cpu && !axes.tid && !axes.pid;

	return (OpColumn){ context->event,
		           shows_state ? OP_STATE_SLEEPING + context->is_runnable : OP_STATE_ANY,
		           axes.cpu ? context->cpu : OP_ANY,
		           axes.tid && thread ? thread->tid : OP_ANY,
		           axes.pid && thread ? thread->pid : OP_ANY };
}

static Axes find_axes(const OpProfile *profile, gboolean for_xml)
{
	OpMerge merge = profile->query->merge;
	Axes all = { TRUE, !(merge & OP_MERGE_CPU), !for_xml && !(merge & OP_MERGE_TID),
		     !for_xml && !(merge & OP_MERGE_TGID) };
	Axes axes = { 0 };

	for (guint i = 1; i < profile->context_count; i++) {
		OpColumn first = column_of(profile, &profile->contexts[0], all);
		OpColumn other = column_of(profile, &profile->contexts[i], all);

		axes.event |= other.event != first.event;
		axes.cpu |= other.cpu != first.cpu;
		axes.tid |= other.tid != first.tid;
		axes.pid |= other.pid != first.pid;
	}
	axes.pid &= !axes.tid;
	return axes;
}

static gboolean check_axes(Axes axes, GError **error)
{
	gboolean threads = axes.tid || axes.pid;

	if (axes.event + axes.cpu + threads <= 1)
		return TRUE;
	return op_fail(error,
	               "Already displaying results for parameter %s, so %s cannot be columns too. "
	               "Choose one with %s: or %s:, or add --merge=%s.",
	               axes.event ? "event" : "cpu", threads ? "threads" : "CPUs",
	               axes.event ? "event" : "cpu", threads ? "tid" : "cpu",
	               threads && axes.cpu && axes.event ? "tgid,cpu"
	               : threads                         ? "tgid"
	                                                 : "cpu");
}

static int compare_columns(const void *a, const void *b)
{
	const guint32 *first = a, *second = b;

	for (gsize i = 0; i < sizeof(OpColumn) / sizeof(guint32); i++) {
		if (first[i] != second[i])
			return first[i] < second[i] ? -1 : 1;
	}
	return 0;
}

/* Scripts count fields, so an event keeps its columns even in a run that gave it no samples. */
static void add_every_event(const OpProfile *profile, OpSet *found)
{
	const OpSpec *spec = profile->query->sides[OP_SIDE_NEW].spec;

	for (guint event = 0; event < profile->event_count; event++) {
		for (guint runnable = 0; runnable < 2; runnable++) {
			OpContext context = { .thread = OP_ANY,
				              .event = event,
				              .is_runnable = runnable };
			OpColumn column = column_of(profile, &context, (Axes){ 0 });

			if (op_spec_passes_name(spec, OP_TAG_STATE,
			                        runnable ? "runnable" : "sleeping"))
				op_set_intern(found, &column);
		}
	}
}

static guint slot_of(const OpColumns *columns, const OpRow *row)
{
	return columns->profile->contexts[row->context].side * columns->count +
	       columns->of_context[row->context];
}

OpColumns *op_columns_new(const OpProfile *profile, gboolean for_xml, GError **error)
{
	g_auto(OpSet) found = OP_SET(OpColumn, sizeof(OpColumn));
	Axes axes = find_axes(profile, for_xml);

	if (!for_xml && !check_axes(axes, error))
		return NULL;
	if (!axes.cpu && !axes.tid && !axes.pid)
		add_every_event(profile, &found);
	for (guint i = 0; i < profile->context_count; i++) {
		OpColumn column = column_of(profile, &profile->contexts[i], axes);

		op_set_intern(&found, &column);
	}
	g_assert(found.items);
	if (found.count > MAX_COLUMNS) {
		op_fail(error,
		        "The table would have %u columns, and %d is the most. Choose some with "
		        "tid:, "
		        "tgid: or cpu:, or add --merge=tgid,cpu.",
		        found.count, MAX_COLUMNS);
		return NULL;
	}

	OpColumns *columns = g_new(OpColumns, 1);
	*columns = (OpColumns){ profile, g_steal_pointer(&found.items), found.count,
		                g_new(guint32, profile->context_count),
		                g_new0(OpAmount, found.count * profile->side_count) };
	qsort(columns->items, columns->count, sizeof(OpColumn), compare_columns);
	for (guint i = 0; i < profile->context_count; i++) {
		OpColumn key = column_of(profile, &profile->contexts[i], axes);
		const OpColumn *column =
			bsearch(&key, columns->items, columns->count, sizeof(key), compare_columns);

		columns->of_context[i] = column - columns->items;
	}
	for (const OpRow *row = profile->rows; row < profile->rows + profile->row_count; row++) {
		if (!profile->contexts[row->context].is_arc)
			op_amount_add(&columns->totals[slot_of(columns, row)], row->amount);
	}
	return columns;
}

void op_columns_free(OpColumns *columns)
{
	if (!columns)
		return;
	g_free(columns->items);
	g_free(columns->of_context);
	g_free(columns->totals);
	g_free(columns);
}

void op_columns_describe(const OpColumns *columns, GString *out)
{
	static const char *const waits[] = { NULL, "microseconds spent sleeping",
		                             "microseconds spent runnable, waiting for a CPU" };

	op_profile_describe_cpu(columns->profile, out);
	for (guint i = 0; i < columns->count; i++) {
		const OpColumn *column = &columns->items[i];

		if (i == 0 || column->event != column[-1].event ||
		    column->state != column[-1].state)
			op_profile_describe_event(columns->profile, column->event,
			                          waits[column->state], out);
		if (column->cpu != OP_ANY)
			g_string_append_printf(out, "Samples on CPU %u\n", column->cpu);
		else if (column->tid != OP_ANY)
			g_string_append_printf(out, "Processes with a thread ID of %u\n",
			                       column->tid);
		else if (column->pid != OP_ANY)
			g_string_append_printf(out, "Processes with a thread group ID of %u\n",
			                       column->pid);
	}
}

char *op_columns_title(const OpColumns *columns, guint column)
{
	const OpColumn *item = &columns->items[column];
	g_autofree char *event = op_text(columns->profile->events[item->event].name);

	if (item->cpu != OP_ANY)
		return g_strdup_printf("cpu:%u", item->cpu);
	if (item->tid != OP_ANY)
		return g_strdup_printf("tid:%u", item->tid);
	if (item->pid != OP_ANY)
		return g_strdup_printf("tgid:%u", item->pid);
	if (item->state != OP_STATE_ANY)
		return g_strconcat(
			event, item->state == OP_STATE_SLEEPING ? ":sleeping" : ":runnable", NULL);
	return g_strdup_printf("%s:%" G_GUINT64_FORMAT, event,
	                       op_profile_event_count(columns->profile, item->event));
}

int op_columns_compare(const OpColumns *columns, const OpAmount *a, const OpAmount *b)
{
	for (guint i = 0; i < columns->count; i++) {
		if (a[i].weight != b[i].weight)
			return a[i].weight > b[i].weight ? -1 : 1;
	}
	return 0;
}

gboolean op_columns_pass(const OpColumns *columns, const OpAmount *amounts, const OpAmount *totals)
{
	for (guint i = 0; i < columns->count * columns->profile->side_count; i++) {
		if (op_percent(amounts[i], totals[i]) >= columns->profile->query->threshold)
			return TRUE;
	}
	return FALSE;
}

OpSet op_cells_new(const OpColumns *columns)
{
	OpSet cells = OP_SET(OpCell, offsetof(OpCell, amounts));

	cells.item_size += columns->count * columns->profile->side_count * sizeof(OpAmount);
	return cells;
}

guint32 op_cells_find(OpSet *cells, guint32 owner, guint32 item)
{
	return op_set_intern(cells, &(OpCell){ owner, item });
}

guint32 op_cells_add(OpSet *cells, guint32 owner, guint32 item, const OpColumns *columns,
                     const OpRow *row)
{
	guint32 index = op_cells_find(cells, owner, item);
	OpCell *cell = op_set_at(cells, index);

	op_amount_add(&cell->amounts[slot_of(columns, row)], row->amount);
	return index;
}

const OpProfileImage *op_owning_image(const OpProfile *profile, const OpContext *context,
                                      const OpFunction *function)
{
	if (profile->query->merge & OP_MERGE_LIB && !function->is_marker)
		return function->image;
	return profile->applications[context->application]->image;
}
