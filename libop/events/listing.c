#include "libop/events/listing.h"

#include <stdio.h>

#include "libop/base/text.h"
#include "libop/events/host.h"
#include "libop/events/pfm.h"
#include "libop/events/resolve.h"

static const OpEventType probes[] = {
	{ .name = "tracepoint=SUBSYSTEM/NAME",
	  .minimum = 1,
	  .description = "Hits of a kernel tracepoint, such as sched/sched_wakeup" },
	{ .name = "call=FUNCTION@IMAGE",
	  .minimum = 1,
	  .description = "Calls of a function in a program or library, such as malloc@libc" },
};

static gboolean host_has(const OpEventType *event)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
		                        .type = event->perf_type,
		                        .config = event->code };

	return !event->counters ||
	       (op_host()->has_counters && op_perf_try(&attr) != OP_PERF_LACKING);
}

static void add_once(GPtrArray *events, GHashTable *names, const OpEventType *event)
{
	if (g_hash_table_add(names, op_event_name_key(event->name)) && !event->is_absent)
		g_ptr_array_add(events, (gpointer)event);
}

static GPtrArray *list_events(OpCpu *cpu)
{
	g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	GPtrArray *events = g_ptr_array_new();

	if (op_host()->has_counters)
		op_pfm_add_events(cpu);
	for (guint i = 0; i < cpu->events->len; i++)
		add_once(events, names, cpu->events->pdata[i]);
	for (const OpEventType *event = op_portable_events; cpu->is_host && event->name; event++) {
		if (host_has(event))
			add_once(events, names, event);
	}
	return events;
}

static guint32 counters_of(const OpCpu *cpu, const OpEventType *event)
{
	return (event->counters ? event->counters : OP_ANY_COUNTER) & op_cpu_all_counters(cpu);
}

static guint32 default_mask(const OpMaskSet *masks)
{
	OpUnitMask mask = { 0 };

	op_mask_set_choose(masks, masks->default_mask, &mask);
	return mask.value;
}

static void G_GNUC_PRINTF(2, 3) print_line(const char *indent, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *raw = g_strdup_vprintf(format, args);
	va_end(args);
	g_autofree char *line = op_text(raw);
	printf("%s%s\n", indent, line);
}

static char *describe_counters(const OpCpu *cpu, const OpEventType *event)
{
	guint32 counters = counters_of(cpu, event);
	GString *text = g_string_new(NULL);

	for (guint counter = 0; counter < OP_MAX_COUNTERS; counter++) {
		if (counters & 1U << counter)
			g_string_append_printf(text, "%s%u", text->len ? ", " : "", counter);
	}
	if (counters == op_cpu_all_counters(cpu))
		g_string_assign(text, "all");
	return g_string_free(text, FALSE);
}

static void print_event(const OpCpu *cpu, const OpEventType *event)
{
	g_autofree char *counters = describe_counters(cpu, event);
	g_autofree char *code = g_strdup_printf(" (code 0x%02" G_GINT64_MODIFIER "x)", event->code);

	print_line("", "%s: (counter: %s)", event->name, counters);
	print_line("\t", "%s%s (min count: %" G_GUINT64_FORMAT ")", event->description,
	           event->perf_type == PERF_TYPE_RAW ? code : "", event->minimum);
	if (!event->masks)
		return;
	printf("\tUnit masks (default 0x%x)\n\t----------\n", default_mask(event->masks));
	for (guint i = 0; i < event->masks->entries->len; i++) {
		const OpUnitMask *mask = &g_array_index(event->masks->entries, OpUnitMask, i);

		if (mask->name)
			print_line("\t", "0x%02x: (name=%s) %s", mask->value, mask->name,
			           mask->description);
		else
			print_line("\t", "0x%02x: %s", mask->value, mask->description);
	}
}

void op_cpu_print_events(OpCpu *cpu)
{
	g_autoptr(GPtrArray) events = list_events(cpu);

	print_line("", "oprofile: available events for CPU type \"%s\"", cpu->name);
	print_line("\n", "%s", cpu->manual);
	putchar('\n');
	for (guint i = 0; i < events->len; i++)
		print_event(cpu, events->pdata[i]);
	for (gsize i = 0; cpu->is_host && i < G_N_ELEMENTS(probes); i++)
		print_event(cpu, &probes[i]);
}

static void print_attribute(const char *name, const char *value)
{
	if (!value)
		return;

	g_autofree char *text = op_text(value);
	g_autofree char *escaped = g_markup_escape_text(text, -1);
	printf(" %s=\"%s\"", name, escaped);
}

static void print_masks_xml(const OpMaskSet *masks)
{
	printf("<unit_masks default=\"%u\" category=\"%s\">\n", default_mask(masks),
	       op_mask_kind_names[masks->kind]);
	for (guint i = 0; i < masks->entries->len; i++) {
		const OpUnitMask *mask = &g_array_index(masks->entries, OpUnitMask, i);

		printf("<unit_mask");
		print_attribute("name", mask->name);
		printf(" mask=\"%u\"", mask->value);
		print_attribute("desc", mask->description);
		puts("/>");
	}
	puts("</unit_masks>");
}

void op_cpu_print_events_xml(OpCpu *cpu)
{
	g_autoptr(GPtrArray) events = list_events(cpu);
	g_autofree char *title =
		g_strdup_printf("oprofile: available events for CPU type \"%s\"", cpu->name);

	printf("<help_events schemaversion=\"2.0\">\n<header");
	print_attribute("title", title);
	print_attribute("doc", cpu->manual);
	puts("/>");
	for (guint i = 0; i < events->len; i++) {
		const OpEventType *event = events->pdata[i];

		printf("<event");
		print_attribute("event_name", event->name);
		print_attribute("desc", event->description);
		/* Readers take this for a signed 32-bit number. */
		printf(" counter_mask=\"%u\"", counters_of(cpu, event) & G_MAXINT32);
		print_attribute("ext", event->extension);
		printf(" min_count=\"%" G_GUINT64_FORMAT "\"%s>\n", event->minimum,
		       event->masks ? "" : "/");
		if (event->masks) {
			print_masks_xml(event->masks);
			puts("</event>");
		}
	}
	puts("</help_events>");
}

gboolean op_events_print_list(GError **error)
{
	g_autoptr(OpCpu) cpu = op_cpu_of_host(error);

	if (cpu)
		op_cpu_print_events(cpu);
	return cpu != NULL;
}
