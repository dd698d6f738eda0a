#include "libop/events/resolve.h"

#include <string.h>
#include <sys/utsname.h>

#include "libop/base/error.h"
#include "libop/events/host.h"
#include "libop/events/spec.h"

#define NOBODY (-1)

static OpEvent *default_event(OpCpu *cpu, const OpEventOptions *options, GError **error)
{
	const OpEventType *first = cpu->events->len ? cpu->events->pdata[0] : NULL;
	const char *name = cpu->default_event       ? cpu->default_event
	                   : cpu->is_host || !first ? "CYCLES"
	                                            : first->name;

	if (!cpu->is_host)
		return op_event_parse(cpu, name, options, error);

	g_autoptr(OpEvent) cycles = op_event_parse(cpu, name, options, NULL);
	if (cycles && op_perf_try(&cycles->attr) == OP_PERF_WORKS)
		return g_steal_pointer(&cycles);
	return op_event_parse(cpu, "TIMER", options, error);
}

static gboolean is_same(gconstpointer first, gconstpointer second)
{
	const OpEvent *a = first, *b = second;

	return a->source == b->source && !memcmp(&a->attr, &b->attr, sizeof(a->attr));
}

static gboolean add_event(GPtrArray *events, OpCpu *cpu, const char *spec,
                          const OpEventOptions *options, GError **error)
{
	gboolean is_default = !g_ascii_strcasecmp(spec, "default");
	g_autoptr(OpEvent) event = is_default ? default_event(cpu, options, error)
	                                      : op_event_parse(cpu, spec, options, error);

	if (!event)
		return FALSE;
	if (events->len == OPW_MAX_EVENTS)
		return op_fail(error, "At most %d events can be used at once.", OPW_MAX_EVENTS);
	if (g_ptr_array_find_with_equal_func(events, event, is_same, NULL))
		return op_fail(error, "All events must be distinct. %s repeats an earlier one.",
		               event->info.name);
	if (options->counting && event->source == OP_SOURCE_OFF_CPU)
		return op_fail(error,
		               "OFF_CPU can be recorded but not counted. Use operf --off-cpu.");
	if (cpu->is_host && event->counters && !is_default &&
	    op_perf_try(&event->attr) == OP_PERF_LACKING)
		return op_perf_explain(&event->attr, 0, event->info.name, error);
	g_ptr_array_add(events, g_steal_pointer(&event));
	return TRUE;
}

static gboolean has_off_cpu(const GPtrArray *events)
{
	for (guint i = 0; i < events->len; i++) {
		if (((const OpEvent *)events->pdata[i])->source == OP_SOURCE_OFF_CPU)
			return TRUE;
	}
	return FALSE;
}

/* Finds a counter for an event, moving others on where that frees one: a bipartite matching. */
static gboolean seat(GPtrArray *events, int index, int *holders, guint32 *untried)
{
	OpEvent *event = events->pdata[index];

	for (int moving = 0; moving <= 1; moving++) {
		for (guint counter = 0; counter < OP_MAX_COUNTERS; counter++) {
			if (!(event->counters & *untried & 1U << counter) ||
			    (holders[counter] != NOBODY && !moving))
				continue;
			*untried &= ~(1U << counter);
			if (holders[counter] == NOBODY ||
			    seat(events, holders[counter], holders, untried)) {
				holders[counter] = index;
				event->info.counter = counter;
				return TRUE;
			}
		}
	}
	return FALSE;
}

gboolean op_events_assign_counters(const OpCpu *cpu, GPtrArray *events)
{
	int holders[OP_MAX_COUNTERS];
	gboolean all_seated = TRUE;

	for (guint counter = 0; counter < OP_MAX_COUNTERS; counter++)
		holders[counter] = NOBODY;
	for (guint i = 0; i < events->len; i++) {
		OpEvent *event = events->pdata[i];
		guint32 untried = op_cpu_all_counters(cpu);

		event->info.counter = i;
		if (event->counters && !seat(events, i, holders, &untried))
			all_seated = FALSE;
	}
	return all_seated;
}

GPtrArray *op_events_resolve_on(OpCpu *cpu, const char *const *specs, const OpEventOptions *options,
                                GError **error)
{
	g_autoptr(GPtrArray) events = g_ptr_array_new_with_free_func((GDestroyNotify)op_event_free);

	for (; specs && *specs; specs++) {
		g_auto(GStrv) items = g_strsplit(*specs, ",", -1);

		for (GStrv item = items; *item; item++) {
			if (*g_strstrip(*item) && !add_event(events, cpu, *item, options, error))
				return NULL;
		}
	}
	if (!events->len && !add_event(events, cpu, "default", options, error))
		return NULL;
	if (options->off_cpu && !has_off_cpu(events) &&
	    !add_event(events, cpu, "OFF_CPU", options, error))
		return NULL;

	/* With too few counters, the kernel multiplexes. */
	op_events_assign_counters(cpu, events);
	return g_steal_pointer(&events);
}

GPtrArray *op_events_resolve(const char *const *specs, const OpEventOptions *options,
                             GError **error)
{
	g_autoptr(OpCpu) cpu = op_cpu_of_host(error);

	return cpu ? op_events_resolve_on(cpu, specs, options, error) : NULL;
}

void op_events_describe_run(const GPtrArray *events, OpRunInfo *run)
{
	const OpHost *host = op_host();
	struct utsname system;

	uname(&system);
	run->host = g_intern_string(system.nodename);
	run->kernel_release = g_intern_string(system.release);
	run->arch = host->arch;
	run->cpu_type = host->cpu_type;
	run->cpu_name = host->model;
	run->cpu_khz = host->khz;
	run->event_count = events->len;
	for (guint i = 0; i < events->len; i++)
		run->events[i] = ((const OpEvent *)events->pdata[i])->info;
}
