/* What comes before the samples: the machine, the options, the events and the columns. */
#include "pp/xml/markup.h"

static void list_attribute(GString *text, const char *name, GStrv values)
{
	g_autofree char *list = values ? g_strjoinv(",", values) : NULL;

	if (list)
		op_xml_attribute(text, name, list);
}

static void write_options(GString *text, const OpQuery *query, const OpView *view)
{
	static const char *const merges[] = { "cpu", "lib", "tid", "tgid", "unitmask" };
	const char *merged[G_N_ELEMENTS(merges) + 1] = { NULL };

	for (gsize i = 0, count = 0; i < G_N_ELEMENTS(merges); i++) {
		if (query->merge & 1U << i)
			merged[count++] = merges[i];
	}
	op_append(text, "<options ");
	if (*query->text)
		op_xml_attribute(text, "session", query->text);
	op_append(text, view->debug_info ? " debuginfo=\"true\"" : "");
	op_append(text, view->details ? " details=\"true\"" : "");
	op_append(text, query->exclude_dependent ? " excludedependent=\"true\"" : "");
	list_attribute(text, "excludesymbols", query->exclude_symbols);
	list_attribute(text, "includesymbols", query->include_symbols);
	list_attribute(text, "imagepath", query->image_path);
	list_attribute(text, "merge", query->merge ? (GStrv)merged : NULL);
	op_append(text, "/>\n");
}

static void write_setup(GString *text, const OpProfile *profile)
{
	op_append(text, "<setup>\n");
	for (guint event = 0; event < profile->event_count; event++) {
		if (profile->event_count == 1 && profile->events[event].is_timer) {
			op_append(text, "<timersetup  rtcinterrupts=\"0\"/>\n");
			break;
		}
		op_append(text, "<eventsetup ");
		op_xml_number(text, "id", event);
		op_xml_attribute(text, "eventname", profile->events[event].name);
		op_xml_number(text, "unitmask", profile->events[event].unit_mask);
		op_xml_number(text, "setupcount", op_profile_event_count(profile, event));
		op_append(text, "/>\n");
	}
	op_append(text, "</setup>\n");
}

static void write_classes(GString *text, const OpColumns *columns)
{
	if (columns->count == 1)
		return;
	op_append(text, "<classes>\n");
	for (guint i = 0; i < columns->count; i++) {
		const OpColumn *column = &columns->items[i];

		g_string_append_printf(text, "<class  name=\"c%u\"", i);
		if (column->cpu != OP_ANY)
			op_xml_number(text, "cpu", column->cpu);
		if (columns->profile->event_count > 1)
			op_xml_number(text, "event", column->event);
		if (column->state != OP_STATE_ANY)
			op_xml_attribute(text, "state",
			                 column->state == OP_STATE_SLEEPING ? "sleeping"
			                                                    : "runnable");
		op_append(text, "/>\n");
	}
	op_append(text, "</classes>\n");
}

void op_xml_heading(GString *text, const OpColumns *columns, const OpView *view)
{
	const OpRunInfo *run = columns->profile->sides[OP_SIDE_NEW].runs->pdata[0];
	g_autofree char *type = g_strdup(run->cpu_type);
	char *slash = strchr(type, '/');
	guint cpus = 0;

	for (guint i = 0; i < columns->count; i++) {
		if (columns->items[i].cpu != OP_ANY)
			cpus = MAX(cpus, columns->items[i].cpu + 1);
	}
	if (slash)
		*slash = '\0';
	op_append(text, "<?xml version=\"1.0\" ?>\n<profile  schemaversion=\"3.1\"");
	op_xml_attribute(text, "cputype", type);
	op_append(text, "\n");
	op_xml_attribute(text, "processor", slash ? slash + 1 : type);
	if (cpus)
		g_string_append_printf(text, "\n separatedcpus=\"%u\"", cpus);
	g_string_append_printf(text, "\n mhz=\"%g\"\n", run->cpu_khz / 1000.0);

	g_autofree char *title = g_strconcat(view->title, " ", NULL);
	op_xml_attribute(text, "title", title);
	op_append(text, ">\n");
	write_options(text, columns->profile->query, view);
	write_setup(text, columns->profile);
	write_classes(text, columns);
	op_append(text, "\n");
}
