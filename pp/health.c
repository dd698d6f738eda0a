/* opreport --health: how far a profile can be trusted, as `key: value` lines. */
#include <math.h>

#include "libop/base/text.h"
#include "pp/format.h"
#include "pp/output.h"
#include "pp/when.h"

/* `detail` may be NULL. */
static void append_count(GString *text, const char *key, const char *detail, guint64 count)
{
	g_string_append(text, key);
	if (detail) {
		op_text_append(g_string_append(text, " ("), detail, ":");
		g_string_append_c(text, ')');
	}
	g_string_append_printf(text, ": %" G_GUINT64_FORMAT "\n", count);
}

/* Lists the distinct values, if any, of the string at `offset` in the runs. */
static void append_from_runs(GString *text, const char *key, const GPtrArray *runs, gsize offset)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

	for (guint i = 0; i < runs->len; i++) {
		char *value = G_STRUCT_MEMBER(char *, runs->pdata[i], offset);

		if (!*value || !g_hash_table_add(seen, value))
			continue;
		if (g_hash_table_size(seen) == 1)
			g_string_append_printf(text, "%s: ", key);
		else
			g_string_append(text, ", ");
		op_text_append(text, value, NULL);
	}
	g_string_append(text, g_hash_table_size(seen) ? "\n" : "");
}

/* Keys are unique, also where one event was counted in two ways. */
static char *label_event(const OpProfile *profile, guint index)
{
	const OpEventInfo *event = &profile->events[index];

	for (guint i = 0; i < profile->event_count; i++) {
		if (i != index && g_str_equal(profile->events[i].name, event->name))
			return g_strdup_printf("%s mask 0x%02x%s%s", event->name, event->unit_mask,
			                       event->kernel ? " kernel" : "",
			                       event->user ? " user" : "");
	}
	return g_strdup(event->name);
}

static void append_event(GString *text, const OpProfile *profile, guint event)
{
	const OpSide *side = &profile->sides[OP_SIDE_NEW];
	const OpEventTotal *total = &side->events[event];
	g_autofree char *label = label_event(profile, event);

	append_count(text, "samples", label, total->samples);
	if (profile->events[event].unit == OP_UNIT_WAIT_MICROSECONDS) {
		append_count(text, "microseconds", label, total->amount.count);
		append_count(text, "microseconds sleeping", label,
		             total->amount.count - total->runnable);
		append_count(text, "microseconds runnable", label, total->runnable);
		return;
	}
	append_count(text, "sampled total", label, round(total->amount.weight));
	if (!total->running || side->health.is_partial)
		return;
	append_count(text, "total", label, total->exact);
	if (total->running < total->enabled)
		append_count(text, "scaled total", label,
		             round((double)total->exact * total->enabled / total->running));
}

static gboolean write_health(const OpProfile *profile, const OpView *view G_GNUC_UNUSED, FILE *out,
                             GError **error G_GNUC_UNUSED)
{
	const OpSide *side = &profile->sides[OP_SIDE_NEW];
	const OpHealth *health = &side->health;
	g_autoptr(GString) text = g_string_new(NULL);
	g_autofree char *start = op_time_to_string(side->start);

	append_count(text, "samples", NULL, health->samples);
	append_count(text, "lost", NULL, health->lost);
	for (OpLoss loss = 0; loss < OP_LOSSES; loss++) {
		if (health->losses[loss])
			append_count(text, "lost", op_loss_name(loss), health->losses[loss]);
	}
	append_count(text, "complete", NULL, health->samples - health->truncated);
	append_count(text, "truncated", NULL, health->truncated);
	for (enum opw_end end = 0; end < OPW_ENDS; end++) {
		if (opw_end_is_truncated(end) && health->ends[end])
			append_count(text, "truncated", op_end_name(end), health->ends[end]);
	}
	append_from_runs(text, "capture", side->runs, offsetof(OpRunInfo, capture));
	append_from_runs(text, "capture reason", side->runs, offsetof(OpRunInfo, capture_reason));
	append_count(text, "finished by hook", NULL, health->by_hook);
	append_count(text, "damaged parts", NULL, health->damaged_parts);
	append_count(text, "throttles", NULL, health->throttles);
	append_count(text, "untracked tasks", NULL, health->untracked_tasks);
	for (guint event = 0; event < profile->event_count; event++)
		append_event(text, profile, event);
	append_from_runs(text, "scope", side->runs, offsetof(OpRunInfo, scope));
	append_from_runs(text, "host", side->runs, offsetof(OpRunInfo, host));
	g_string_append_printf(text, "start: %s\nseconds: %.3f\n", start,
	                       (side->end - side->start) / 1e9);
	op_flush_text(text, out);
	return TRUE;
}

const OpFormat op_format_health = {
	.name = "--health",
	.flags = OP_FORMAT_ACCEPTS_EMPTY,
	.needs = { .grain = OP_GRAIN_IMAGE },
	.write = write_health,
};
