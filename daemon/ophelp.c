/* ophelp: lists events and checks specifications, for this machine or another type of CPU. */
#include <stdio.h>
#include <stdlib.h>

#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "libop/events/files.h"
#include "libop/events/host.h"
#include "libop/events/listing.h"
#include "libop/events/spec.h"

static struct {
	char *cpu_type;
	int check_events;
	int unit_mask;
	int extra_mask;
	int get_cpu_type;
	int get_default_event;
	int list_cpu_types;
	int ignore_count;
	int callgraph;
	int xml;
} flags;

static const struct poptOption options[] = {
	{ "cpu-type", 'c', POPT_ARG_STRING, &flags.cpu_type, 0,
	  "use this type of CPU, not the host's", "TYPE" },
	{ "list-cpu-types", 0, POPT_ARG_NONE, &flags.list_cpu_types, 0,
	  "list the types that --cpu-type takes" },
	{ "check-events", 'e', POPT_ARG_NONE, &flags.check_events, 0,
	  "check the events and print their counters" },
	{ "unit-mask", 'u', POPT_ARG_NONE, &flags.unit_mask, 0, "print the event's unit mask" },
	{ "extra-mask", 'E', POPT_ARG_NONE, &flags.extra_mask, 0,
	  "print the extra bits of the event's unit mask" },
	{ "get-cpu-type", 'r', POPT_ARG_NONE, &flags.get_cpu_type, 0,
	  "print the name of the CPU type" },
	{ "get-default-event", 'd', POPT_ARG_NONE, &flags.get_default_event, 0,
	  "print the default event" },
	{ "ignore-count", 'i', POPT_ARG_NONE, &flags.ignore_count, 0,
	  "events have no count field, as for ocount" },
	{ "callgraph", 0, POPT_ARG_INT, &flags.callgraph, 0,
	  "check against OProfile's minimum counts for call graphs", "DEPTH" },
	{ "xml", 'X', POPT_ARG_NONE, &flags.xml, 0, "list the events in XML" },
	POPT_TABLEEND
};

static const OpCommand command = {
	.name = "ophelp",
	.arguments = "[OPTION...] [EVENT...]",
	.example =
		"  ophelp\n  ophelp --cpu-type=metag/meta2 --check-events CYCLES:100000 DHITS:5000",
	.options = options,
};

static gboolean print_counters(const OpCpu *cpu, GPtrArray *events, GError **error)
{
	if (!op_events_assign_counters(cpu, events))
		return op_fail(error,
		               "Not enough hardware counters. %s cannot count these events at "
		               "once; ophelp lists the counters that each can use.",
		               cpu->name);
	for (guint i = 0; i < events->len; i++)
		printf("%u ", ((const OpEvent *)events->pdata[i])->info.counter);
	putchar('\n');
	return TRUE;
}

static gboolean answer_about_specs(OpCpu *cpu, GStrv specs, GError **error)
{
	OpEventOptions form = { .counting = flags.ignore_count,
		                .oprofile_callgraph = flags.callgraph > 0 };

	if (!flags.get_default_event && !*specs)
		return op_fail(error, "No events given. See ophelp --help.");

	g_autoptr(GPtrArray) events =
		op_events_resolve_on(cpu, (const char *const *)specs, &form, error);
	if (!events)
		return FALSE;
	if (flags.check_events)
		return print_counters(cpu, events, error);
	for (guint i = 0; i < events->len; i++) {
		const OpEvent *event = events->pdata[i];

		if (flags.get_default_event)
			op_cli_print(event->spec);
		else
			printf("%u\n", flags.unit_mask ? event->info.unit_mask : event->extra);
	}
	return TRUE;
}

static gboolean print_codes(OpCpu *cpu, GStrv names, GError **error)
{
	for (; *names; names++) {
		const OpEventType *event = op_cpu_find_event(cpu, *names, error);

		if (!event)
			return FALSE;
		printf("%" G_GUINT64_FORMAT "\n", event->code);
	}
	return TRUE;
}

static gboolean run(GStrv words, GError **error)
{
	g_autofree char *directory = op_events_directory();
	int about_specs = flags.check_events + flags.unit_mask + flags.extra_mask;
	int about_cpu =
		flags.get_cpu_type + flags.get_default_event + flags.list_cpu_types + flags.xml;

	if (about_specs + about_cpu > 1)
		return op_fail(error, "Ask one question at a time. See ophelp --help.");
	if (about_cpu && *words)
		return op_fail(error, "That option takes no event, but %s follows it.", *words);
	if (flags.list_cpu_types) {
		g_auto(GStrv) types = op_cpu_types(directory);

		for (GStrv type = types; *type; type++)
			op_cli_print(*type);
		return TRUE;
	}

	g_autoptr(OpCpu) cpu = flags.cpu_type ? op_cpu_load(directory, flags.cpu_type, error)
	                                      : op_cpu_of_host(error);
	if (!cpu)
		return FALSE;
	if (about_specs || flags.get_default_event)
		return answer_about_specs(cpu, words, error);
	if (*words)
		return print_codes(cpu, words, error);

	if (flags.get_cpu_type)
		op_cli_print(cpu->name);
	else if (flags.xml)
		op_cpu_print_events_xml(cpu);
	else
		op_cpu_print_events(cpu);
	return TRUE;
}

int main(int argc, char **argv)
{
	g_auto(GStrv) words = op_cli_parse(&command, argc, argv);
	g_autoptr(GError) error = NULL;

	return run(words, &error) ? EXIT_SUCCESS : op_cli_error(error);
}
