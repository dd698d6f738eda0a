/* The lines that say what was counted, and on which CPU. */
#include "libop/base/text.h"
#include "pp/profile.h"

void op_profile_describe_event(const OpProfile *profile, guint index, const char *description,
                               GString *out)
{
	const OpEventInfo *event = &profile->events[index];

	if (event->is_timer) {
		g_string_append(out, "Profiling through timer interrupt\n");
		return;
	}
	g_string_append(out, "Counted ");
	op_text_append(out, event->name, NULL);
	g_string_append(out, " events (");
	op_text_append(out, description ? description : event->description, NULL);
	g_string_append_printf(out, ") with a unit mask of 0x%02x (", event->unit_mask);
	op_text_append(
		out, *event->unit_mask_description ? event->unit_mask_description : "No unit mask",
		NULL);
	g_string_append_printf(out, ") count %" G_GUINT64_FORMAT "\n",
	                       op_profile_event_count(profile, index));
}

void op_profile_describe_cpu(const OpProfile *profile, GString *out)
{
	const OpRunInfo *run = profile->sides[OP_SIDE_NEW].runs->pdata[0];

	g_string_append(out, "CPU: ");
	op_text_append(out, run->cpu_name, NULL);
	if (run->cpu_khz)
		g_string_append_printf(out, ", speed %g MHz (estimated)", run->cpu_khz / 1000.0);
	g_string_append_c(out, '\n');
}

void op_profile_describe(const OpProfile *profile, const char *prefix, GString *out)
{
	op_profile_describe_cpu(profile, g_string_append(out, prefix));
	for (guint event = 0; event < profile->event_count; event++)
		op_profile_describe_event(profile, event, NULL, g_string_append(out, prefix));
}
