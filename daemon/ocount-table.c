/* ocount's output, in OProfile's long and brief layouts. */
#include <string.h>

#include "daemon/ocount.h"
#include "libop/base/machine.h"
#include "libop/base/text.h"

#define NAME_SPACING 9
#define PLACE_WIDTH 10
#define COUNT_WIDTH 25

typedef struct {
	char *name;
	guint32 place;
	guint64 count; /* scaled up, if the event had to share its counter */
	guint64 enabled;
	guint64 running;
} Row;

static void clear_row(gpointer row)
{
	g_free(((Row *)row)->name);
}

static char *name_event(const OpEvent *event)
{
	GString *name = g_string_new(NULL);

	op_text_append(name, event->info.name, ",");
	if (event->unit_mask_text) {
		g_string_append_c(name, ':');
		op_text_append(name, event->unit_mask_text, ",");
	} else if (event->has_modes) {
		g_string_append_printf(name, ":%#x", event->info.unit_mask);
	}
	if (event->has_modes)
		g_string_append_printf(name, ":%d:%d", event->info.kernel, event->info.user);
	return g_string_free(name, FALSE);
}

static GArray *make_rows(const OpCounters *counters, gboolean separate)
{
	GArray *rows = g_array_new(FALSE, TRUE, sizeof(Row));
	const GPtrArray *events = counters->events;

	g_array_set_clear_func(rows, clear_row);
	g_array_set_size(rows, separate ? counters->counters->len : events->len);
	for (guint i = 0; i < rows->len; i++)
		g_array_index(rows, Row, i).name = name_event(events->pdata[i % events->len]);
	for (guint i = 0; i < counters->counters->len; i++) {
		const OpCounter *counter = &g_array_index(counters->counters, OpCounter, i);
		OpReading reading = counter->latest;
		Row *row = &g_array_index(rows, Row, separate ? i : counter->event);

		row->place = counter->place;
		row->enabled += reading.enabled;
		row->running += reading.running;
		row->count += reading.running && reading.running < reading.enabled
		                      ? (guint64)((double)reading.value * reading.enabled /
		                                  reading.running)
		                      : reading.value;
	}
	return rows;
}

/* A task that never ran was watched all the time, and its count of 0 is exact. */
static double percent_counted(const Row *row)
{
	return row->running < row->enabled ? 100.0 * row->running / row->enabled : 100;
}

static void print_brief(const GArray *rows, const OpCountLayout *layout)
{
	for (guint i = 0; i < rows->len; i++) {
		const Row *row = &g_array_index(rows, Row, i);

		if (layout->separate)
			fprintf(layout->out, "%u,", row->place);
		fprintf(layout->out, "%s,%" G_GUINT64_FORMAT ",%.2f\n", row->name, row->count,
		        percent_counted(row));
	}
}

static char *group_digits(guint64 number)
{
	GString *text = g_string_new(NULL);

	g_string_printf(text, "%" G_GUINT64_FORMAT, number);
	for (gssize at = (gssize)text->len - 3; at > 0; at -= 3)
		g_string_insert_c(text, at, ',');
	return g_string_free(text, FALSE);
}

static void print_duration(FILE *out, guint64 elapsed)
{
	guint seconds = elapsed / OP_SECOND;

	fputs("Events were actively counted for ", out);
	if (seconds >= 60)
		fprintf(out, "%u minute%s and %u seconds.\n", seconds / 60,
		        seconds >= 120 ? "s" : "", seconds % 60);
	else if (seconds)
		fprintf(out, "%.1f seconds.\n", (double)elapsed / OP_SECOND);
	else
		fprintf(out, "%" G_GUINT64_FORMAT " nanoseconds.\n", elapsed);
}

static void print_long(const GArray *rows, const OpCountLayout *layout, OpCountScope scope)
{
	static const char *const titles[] = {
		[OP_COUNT_PROCESSES] = "the specified process(es)",
		[OP_COUNT_THREADS] = "the specified thread(s)",
		[OP_COUNT_CPUS] = "the specified CPU(s)",
		[OP_COUNT_SYSTEM] = "the whole system",
	};
	g_autofree char *title =
		op_text(scope == OP_COUNT_COMMAND ? layout->command : titles[scope]);
	FILE *out = layout->out;
	gboolean scaled = FALSE;
	int width = 0;

	for (guint i = 0; i < rows->len; i++) {
		const Row *row = &g_array_index(rows, Row, i);

		width = MAX(width, (int)strlen(row->name) + NAME_SPACING);
		scaled |= row->running < row->enabled;
	}
	fprintf(out, "Event counts (%s) for %s:\n\t%-*s", scaled ? "scaled" : "actual", title,
	        width, "Event");
	if (layout->separate)
		fprintf(out, "%-*s", PLACE_WIDTH, op_scope_is_cpus(scope) ? "CPU" : "Task ID");
	fprintf(out, "%-*s%% time counted\n", COUNT_WIDTH, "Count");

	for (guint i = 0; i < rows->len; i++) {
		const Row *row = &g_array_index(rows, Row, i);
		g_autofree char *count = group_digits(row->count);

		fprintf(out, "\t%-*s", width, row->name);
		if (layout->separate)
			fprintf(out, "%-*u", PLACE_WIDTH, row->place);
		fprintf(out, "%-*s %.2f\n", COUNT_WIDTH - 1, count, percent_counted(row));
	}
}

static void print_timestamp(const OpCountLayout *layout)
{
	gint64 tenths = g_get_real_time() / (G_USEC_PER_SEC / 10);

	fprintf(layout->out, "%s%" G_GINT64_FORMAT,
	        layout->brief ? "timestamp," : "Current time (seconds since epoch): ", tenths / 10);
	if (layout->interval_ms % 1000)
		fprintf(layout->out, ".%d", (int)(tenths % 10));
	fputc('\n', layout->out);
}

void op_counters_print(const OpCounters *counters, const OpCountLayout *layout, guint64 elapsed)
{
	g_autoptr(GArray) rows = make_rows(counters, layout->separate);

	fputc('\n', layout->out);
	if (layout->interval_ms)
		print_timestamp(layout);
	else if (!layout->brief)
		print_duration(layout->out, elapsed);
	if (layout->brief)
		print_brief(rows, layout);
	else
		print_long(rows, layout, counters->scope);
}
