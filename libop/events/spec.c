#include "libop/events/spec.h"

#include <fcntl.h>
#include <string.h>

#include "libop/base/error.h"
#include "libop/events/host.h"
#include "libop/events/nearest.h"
#include "libop/events/pfm.h"
#include "libop/events/probes.h"

/* Not 1000, so that sampling does not keep step with a program's own timers. */
#define DEFAULT_FREQUENCY 997
#define CALLGRAPH_FACTOR 15
#define CALL "call="
#define TRACEPOINT "tracepoint="

/* A specification, split. An absent field is "". */
typedef struct {
	char *name;
	const char *count;
	const char *mask;
	const char *kernel;
	const char *user;
} Fields;

static const char *after_prefix(const char *text, const char *prefix)
{
	return g_ascii_strncasecmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

static const char *next_field(char **rest)
{
	return *rest ? g_strstrip(strsep(rest, ":")) : "";
}

/* perf's ending, as in cycles:u. */
static gboolean take_modes(Fields *fields, const char *text)
{
	if (!text || !*text || text[strspn(text, "uk")])
		return FALSE;
	fields->kernel = strchr(text, 'k') ? "1" : "0";
	fields->user = strchr(text, 'u') ? "1" : "0";
	return TRUE;
}

static gboolean split_fields(char *text, gboolean counting, Fields *fields)
{
	/* The name of a function may hold colons. */
	char *at = after_prefix(text, CALL) ? strchr(text, '@') : NULL;
	char *rest = at ? at : text;

	strsep(&rest, ":");
	*fields = (Fields){ g_strchomp(text), "", "", "", "" };
	if (take_modes(fields, rest))
		return TRUE;
	fields->count = counting ? "" : next_field(&rest);
	fields->mask = next_field(&rest);
	fields->kernel = next_field(&rest);
	fields->user = next_field(&rest);
	return !rest;
}

static const OpEventType *find_listed(const OpCpu *cpu, const char *name)
{
	for (guint i = 0; i < cpu->events->len; i++) {
		if (op_event_type_is_called(cpu->events->pdata[i], name))
			return cpu->events->pdata[i];
	}
	return NULL;
}

static void fail_unknown(const OpCpu *cpu, const char *name, GError **error)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	for (guint i = 0; i < cpu->events->len; i++) {
		const OpEventType *event = cpu->events->pdata[i];

		if (!op_portable_event(event->name) || !cpu->is_host)
			g_ptr_array_add(names, (char *)event->name);
	}
	for (const OpEventType *event = op_portable_events; event->name; event++) {
		if (cpu->is_host || !event->counters)
			g_ptr_array_add(names, (char *)event->name);
	}
	g_autofree char *hint = op_suggest_names(name, names);
	op_fail(error, "No event named %s is available.%s", name,
	        *hint ? hint : " ophelp lists the events.");
}

const OpEventType *op_cpu_find_event(OpCpu *cpu, const char *name, GError **error)
{
	const OpEventType *portable = op_portable_event(name);
	const OpEventType *listed = find_listed(cpu, name);

	if (portable && (!portable->counters || (cpu->is_host && (!listed || listed->pfm_pmu))))
		return portable;
	if (!listed) {
		op_pfm_add_events(cpu);
		listed = find_listed(cpu, name);
	}
	if (!listed)
		fail_unknown(cpu, name, error);
	else if (listed->is_absent)
		op_fail(error, "This CPU does not have the event %s. ophelp lists what it has.",
		        listed->name);
	return listed && !listed->is_absent ? listed : NULL;
}

static gboolean is_zero(const char *field)
{
	guint64 number;

	return !*field || op_event_number(field, 0, &number);
}

static const OpEventType *find_type(OpCpu *cpu, Fields *fields, GError **error)
{
	char *dot = strchr(fields->name, '.');

	/* perf's EVENT.MASK */
	if (dot && !*fields->mask) {
		*dot = '\0';
		fields->mask = dot + 1;
	}

	const OpEventType *type = op_cpu_find_event(cpu, fields->name, error);
	if (!type || type->perf_type != PERF_TYPE_HARDWARE || is_zero(fields->mask))
		return type;

	/* A generic event has no unit masks, but the model's own event of that name may. */
	op_pfm_add_events(cpu);
	const OpEventType *listed = find_listed(cpu, fields->name);
	return listed ? listed : type;
}

static gboolean choose_mask(const OpEventType *type, const char *text, OpUnitMask *mask,
                            GError **error)
{
	*mask = (OpUnitMask){ .description = "No unit mask" };
	if (type->masks ? op_mask_set_choose(type->masks, *text ? text : type->masks->default_mask,
	                                     mask)
	                : is_zero(text))
		return TRUE;
	if (!*text)
		return op_fail(error, "Event %s needs a unit mask. ophelp lists its masks.",
		               type->name);
	return op_fail(error, "Invalid unit mask %s for event %s. %s", text, type->name,
	               type->masks ? "ophelp lists its masks." : "It takes none.");
}

static gboolean set_type(OpEvent *event, const OpEventType *type, const OpUnitMask *mask,
                         GError **error)
{
	OpPfmEncoding encoding = { type->perf_type,
		                   { type->code | (guint64)mask->value << 8 | mask->extra } };

	if (type->pfm_pmu && !op_pfm_encode(type, mask, &encoding, error))
		return FALSE;
	event->attr.type = encoding.type;
	event->attr.config = encoding.config[0];
	event->attr.config1 = encoding.config[1];
	event->attr.config2 = encoding.config[2];
	event->info.name = g_intern_string(type->name);
	event->info.description = g_intern_string(type->description);
	event->info.is_timer =
		type->perf_type == PERF_TYPE_SOFTWARE &&
		(type->code == PERF_COUNT_SW_CPU_CLOCK || type->code == PERF_COUNT_SW_TASK_CLOCK);
	event->info.unit = event->info.is_timer ? OP_UNIT_NANOSECONDS : OP_UNIT_EVENTS;
	if (g_str_equal(type->name, "OFF_CPU")) {
		event->source = OP_SOURCE_OFF_CPU;
		event->info.unit = OP_UNIT_WAIT_MICROSECONDS;
	}
	return TRUE;
}

static gboolean set_modes(OpEvent *event, const Fields *fields, GError **error)
{
	const struct perf_event_attr *attr = &event->attr;
	guint64 kernel = 1, user = 1;

	if ((*fields->kernel && !op_event_number(fields->kernel, 1, &kernel)) ||
	    (*fields->user && !op_event_number(fields->user, 1, &user)))
		return op_fail(error, "The kernel and user fields of event %s must be 0 or 1.",
		               event->info.name);
	event->has_modes = *fields->kernel || *fields->user;
	event->info.kernel = kernel;
	event->info.user = user;
	event->attr.exclude_kernel = !kernel;
	event->attr.exclude_user = !user;
	if (!(kernel && event->source != OP_SOURCE_CALL) &&
	    !(user && !op_perf_is_kernel_only(attr)))
		return op_fail(error,
		               "Event %s never happens in the modes that its kernel and user "
		               "fields leave on.",
		               event->info.name);
	return TRUE;
}

static gboolean set_frequency(OpEvent *event, guint frequency, GError **error)
{
	gint64 limit = op_read_number_at(AT_FDCWD, "/proc/sys/kernel/perf_event_max_sample_rate",
	                                 G_MAXINT);

	if (frequency > limit)
		return op_fail(error,
		               "%u samples a second is above this kernel's limit of %d. Ask for "
		               "fewer, or raise kernel.perf_event_max_sample_rate.",
		               frequency, (int)limit);
	event->attr.freq = 1;
	event->attr.sample_freq = event->info.frequency =
		frequency ? frequency : MIN(DEFAULT_FREQUENCY, limit);
	return TRUE;
}

static gboolean set_count(OpEvent *event, const OpCpu *cpu, guint64 minimum, const char *text,
                          const OpEventOptions *options, GError **error)
{
	const char *name = event->info.name;
	guint64 maximum = event->source == OP_SOURCE_OFF_CPU ? 1
	                  : event->counters                  ? cpu->maximum
	                                                     : G_MAXINT64;
	guint64 count = 0;

	if (*text && !op_event_number(text, G_MAXUINT64, &count))
		return op_fail(error, "Invalid count for event %s: %s is not a number.", name,
		               text);
	if (event->counters && !(event->counters &= ~cpu->counting_only))
		return op_fail(error,
		               "Event %s cannot be sampled: its counter never interrupts. ocount "
		               "can count it.",
		               name);
	if (!count && (event->counters || event->info.is_timer))
		return set_frequency(event, options->frequency, error);

	count = MAX(count, 1);
	if (options->oprofile_callgraph && event->counters)
		minimum *= CALLGRAPH_FACTOR;
	if (count < minimum)
		return op_fail(error,
		               "Count %" G_GUINT64_FORMAT
		               " for event %s is below the minimum %" G_GUINT64_FORMAT,
		               count, name, minimum);
	if (count > maximum)
		return op_fail(error,
		               "Count %" G_GUINT64_FORMAT
		               " for event %s is above the maximum %" G_GUINT64_FORMAT,
		               count, name, maximum);
	event->attr.sample_period = event->info.count = count;
	return TRUE;
}

static void write_spec(OpEvent *event, const OpUnitMask *mask)
{
	g_autofree char *name = event->spec ? event->spec : g_strdup(event->info.name);
	g_autofree char *number = g_strdup_printf("%u", mask->value);

	event->spec = g_strdup_printf("%s:%" G_GUINT64_FORMAT ":%s:%d:%d", name, event->info.count,
	                              mask->name ? mask->name : number, event->info.kernel,
	                              event->info.user);
}

/* perf's rNNN */
static gboolean is_raw(const char *name, guint64 *code)
{
	return g_ascii_tolower(*name) == 'r' &&
	       g_ascii_string_to_unsigned(name + 1, 16, 0, G_MAXUINT64, code, NULL);
}

/* Fills in what is counted, and describes it in `type`. */
static gboolean identify(OpEvent *event, OpCpu *cpu, Fields *fields, OpEventType *type,
                         OpUnitMask *mask, GError **error)
{
	const char *call = after_prefix(fields->name, CALL);
	const char *tracepoint = after_prefix(fields->name, TRACEPOINT);

	*type = (OpEventType){ .name = fields->name, .minimum = 1 };
	if (call || tracepoint)
		return choose_mask(type, fields->mask, mask, error) &&
		       (call ? op_event_set_call(event, call, error)
		             : op_event_set_tracepoint(event, tracepoint, error));

	if (is_raw(fields->name, &type->code)) {
		type->minimum = OP_MINIMUM_COUNT;
		type->perf_type = PERF_TYPE_RAW;
		type->description = "A raw event code";
		type->counters = OP_ANY_COUNTER;
	} else {
		const OpEventType *found = find_type(cpu, fields, error);

		if (!found)
			return FALSE;
		*type = *found;
	}
	return choose_mask(type, fields->mask, mask, error) && set_type(event, type, mask, error);
}

static OpEvent *parse(OpCpu *cpu, const char *spec, const OpEventOptions *options, GError **error)
{
	g_autofree char *text = g_strstrip(g_strdup(spec));
	g_autoptr(OpEvent) event = g_new0(OpEvent, 1);
	OpEventType type;
	OpUnitMask mask;
	Fields fields;

	if (!split_fields(text, options->counting, &fields) || !*fields.name) {
		op_fail(error, "The event \"%s\" is not of the form NAME%s:UNITMASK:KERNEL:USER.",
		        spec, options->counting ? "" : ":COUNT");
		return NULL;
	}
	if (!identify(event, cpu, &fields, &type, &mask, error) ||
	    !set_modes(event, &fields, error))
		return NULL;
	event->counters = type.counters;
	if (!options->counting &&
	    !set_count(event, cpu, type.minimum, fields.count, options, error))
		return NULL;

	event->attr.size = sizeof(event->attr);
	event->extra = mask.extra;
	event->unit_mask_text = *fields.mask ? g_intern_string(fields.mask) : NULL;
	event->info.unit_mask = mask.value;
	event->info.unit_mask_description = g_intern_string(mask.description);
	event->info.perf_type = event->attr.type;
	event->info.perf_config = event->attr.config;
	write_spec(event, &mask);
	return g_steal_pointer(&event);
}

OpEvent *op_event_parse(OpCpu *cpu, const char *spec, const OpEventOptions *options, GError **error)
{
	g_autoptr(GError) failure = NULL;
	OpEvent *event = parse(cpu, spec, options, &failure);
	const char *colon = strchr(spec, ':');

	/* perf's SUBSYSTEM:NAME */
	if (!event && colon && g_ascii_isalpha(colon[1])) {
		g_autofree char *tracepoint =
			g_strdup_printf(TRACEPOINT "%.*s/%s", (int)(colon - spec), spec, colon + 1);

		event = parse(cpu, tracepoint, options, NULL);
	}
	if (!event)
		g_propagate_error(error, g_steal_pointer(&failure));
	return event;
}

void op_event_free(OpEvent *event)
{
	if (event)
		g_free(event->spec);
	g_free(event);
}
