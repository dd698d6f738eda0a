/* Imports a perf.data file. Its stack snapshots go through our own walker. */
#include <sys/stat.h>
#include <unistd.h>

#include "libop/base/arch.h"
#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "libop/base/machine.h"
#include "libop/events/cpu.h"
#include "libop/samples/paths.h"
#include "libop/track/jit.h"
#include "libop/track/tracker.h"
#include "pp/import/perf-code.h"
#include "pp/import/perf-stream.h"

#define NO_EVENT G_MAXUINT8
#define FORKS_BETWEEN_SWEEPS 8192
#define RECORDS_BETWEEN_CHECKS 256
#define MAX_KERNEL_MAPS 4096
#define MAX_PERF_MAP_BYTES (256 << 20)

typedef struct {
	OpImport *import;
	OpPerfHeader *header;
	OpPerfCodes *codes;
	OpRuleTable *rules;
	OpProcesses *processes;
	GHashTable *seen_processes; /* whose perf map has been looked for */
	GArray *kernel_maps;        /* OpMapRecord, like the next; both until the first sample */
	GArray *kernel_symbols;
	GStringChunk *strings;
	guint64 throttles;
	guint64 forks;
	guint64 records;
	guint8 event_numbers[OP_PERF_MAX_ATTRS];
	guint64 time_offset; /* from the first sample on, like the next three */
	OpKernel *kernel;
	OpWriter *writer;
	OpTracker *tracker;
	OpStack stack;
} Importer;

static OpCode *open_code(void *data, const OpProcess *process G_GNUC_UNUSED,
                         guint32 tid G_GNUC_UNUSED, const OpMapRecord *map, guint64 time)
{
	Importer *importer = data;

	return op_perf_codes_open(importer->codes, map,
	                          time && importer->tracker ? time + importer->time_offset
	                                                    : G_MAXUINT64);
}

static void use_code(void *data, OpCode *code)
{
	op_perf_codes_use(((Importer *)data)->codes, code);
}

static void end_process(void *data, OpProcess *process)
{
	g_hash_table_remove(((Importer *)data)->seen_processes, process);
}

static const OpEventType *portable_type(const struct perf_event_attr *attr)
{
	const OpEventType *type = op_portable_events;

	while (type->name && (type->perf_type != attr->type || type->code != attr->config))
		type++;
	return type->name ? type : NULL;
}

/* Gives an event the name that opwalk has for it, unless an earlier one has taken that. */
static const char *name_event(Importer *importer, const OpRunInfo *run, const OpPerfEvent *event)
{
	const OpEventType *type = portable_type(&event->attr);
	g_autofree char *name = NULL;

	for (guint i = 0; type && i < run->event_count; i++) {
		if (run->events[i].name == type->name)
			type = NULL;
	}
	if (type)
		return type->name;
	if (!event->name)
		name = g_strdup_printf("PERF_%u_0x%" G_GINT64_MODIFIER "x", event->attr.type,
		                       (guint64)event->attr.config);
	else if (event->attr.type == PERF_TYPE_TRACEPOINT)
		name = g_strdelimit(g_strconcat("tracepoint=", event->name, NULL), ":", '/');
	return g_string_chunk_insert(importer->strings, name ?: event->name);
}

static OpEventInfo describe_event(Importer *importer, const OpRunInfo *run,
                                  const OpPerfEvent *event)
{
	const struct perf_event_attr *attr = &event->attr;
	const OpEventType *type = portable_type(attr);
	gboolean is_timer =
		attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_CPU_CLOCK ||
	                                             attr->config == PERF_COUNT_SW_TASK_CLOCK);

	return (OpEventInfo){ .name = name_event(importer, run, event),
		              .description = type ? type->description : event->name,
		              .unit_mask_description = "No unit mask",
		              .count = attr->freq ? 0 : attr->sample_period,
		              .frequency = attr->freq ? attr->sample_freq : 0,
		              .kernel = !attr->exclude_kernel,
		              .user = !attr->exclude_user,
		              .is_timer = is_timer,
		              .unit = is_timer ? OP_UNIT_NANOSECONDS : OP_UNIT_EVENTS,
		              .counter = run->event_count,
		              .perf_type = attr->type,
		              .perf_config = attr->config };
}

static gboolean describe_events(Importer *importer, OpRunInfo *run, OpTrackerSetup *setup,
                                GError **error)
{
	for (guint i = 0; i < importer->header->event_count; i++) {
		const OpPerfEvent *event = &importer->header->events[i];

		/* perf adds this one only to be told of mappings. */
		if (event->attr.type == PERF_TYPE_SOFTWARE &&
		    event->attr.config == PERF_COUNT_SW_DUMMY)
			continue;
		if (run->event_count == OPW_MAX_EVENTS)
			return op_fail(error, "it has more than %u events", OPW_MAX_EVENTS);
		if (event->attr.type == PERF_TYPE_TRACEPOINT)
			setup->tracepoints |= 1U << run->event_count;
		run->events[run->event_count] = describe_event(importer, run, event);
		importer->event_numbers[i] = run->event_count++;
	}
	return TRUE;
}

static void set_kernel_symbol(Importer *importer, const OpMapRecord *map)
{
	op_kernel_set_program(importer->kernel, map->start, map->end, map->path);
}

/* By the first sample, a pipe has told all that a file's header does. */
static gboolean begin(Importer *importer, guint64 first_time, GError **error)
{
	const OpPerfHeader *header = importer->header;
	OpTrackerSetup setup = {
		.arch = header->machine ? op_arch_from_uname(header->machine) : op_arch_of_kernel(),
		.callers = OPW_MAX_CALLERS,
		.time_offset = header->clock_offset
		                       ?: header->written - MAX(header->last_sample, first_time),
		.used = use_code,
		.data = importer,
	};
	g_autofree char *scope = g_strconcat("command ", header->command ?: "perf record", NULL);
	OpRunInfo run = { .host = header->host,
		          .arch = setup.arch ? setup.arch->name : NULL,
		          .kernel_release = header->release,
		          .cpu_type = "unknown",
		          .cpu_name = header->cpu_name ?: "unknown",
		          .capture = "perf.data",
		          .scope = scope,
		          .vmlinux = importer->import->vmlinux,
		          .separate = OP_SEPARATE_LIBRARY | OP_SEPARATE_KERNEL,
		          .start_time = (first_time + setup.time_offset) / 1000 * 1000 };

	if (!setup.arch)
		return op_fail(error, "it is from the architecture %s, which opwalk cannot walk",
		               header->machine ?: "of this machine");
	if (!describe_events(importer, &run, &setup, error))
		return FALSE;
	setup.kernel = importer->kernel =
		op_perf_kernel_new(importer->import, header, importer->kernel_maps, error);
	setup.writer = importer->writer =
		setup.kernel ? op_import_begin(importer->import, &run, error) : NULL;
	if (!setup.writer)
		return FALSE;
	for (guint i = 0; i < importer->kernel_symbols->len; i++)
		set_kernel_symbol(importer,
		                  &g_array_index(importer->kernel_symbols, OpMapRecord, i));
	importer->time_offset = setup.time_offset;
	importer->tracker = op_tracker_new(&setup);
	return TRUE;
}

/* A perf map has no times, so an address that it gives several names gets none. */
static void read_perf_map(Importer *importer, OpProcess *process)
{
	const char *root = importer->import->root;
	g_autofree char *path = g_strdup_printf("/tmp/perf-%u.map", process->pid);
	g_auto(OpFd) fd = root || op_perf_header_is_local(importer->header, FALSE)
	                          ? op_open_regular_in(root, path, NULL)
	                          : -1;
	struct stat status;
	gsize size;

	if (fd < 0 || fstat(fd, &status) < 0 ||
	    (!root && status.st_uid != 0 && status.st_uid != geteuid() &&
	     status.st_uid != op_owner_invoker().uid))
		return;
	g_autofree char *text = op_import_read_file(fd, path, MAX_PERF_MAP_BYTES, &size, NULL);
	if (text && size && text[size - 1] != '\n' && text[size - 1] != '\r')
		op_cli_warn("%s does not end in a line feed, so its last line may be cut short and "
		            "is ignored.",
		            path);
	if (text)
		op_jit_log_read_map(op_jit_log(op_jit_of(process, importer->writer, FALSE)),
		                    op_bytes(text, size, FALSE), 0, G_MAXUINT64);
}

/* A chain of frame pointers is whole only if it ends where the thread began. */
static enum opw_end end_of_chain(Importer *importer, const OpProcess *process)
{
	guint64 pc = importer->stack.user[importer->stack.user_count - 1];
	const OpMapping *mapping = op_space_find(process->space, pc);
	const struct opw_rule *rule = mapping ? op_rule_table_find(importer->rules, mapping->code,
	                                                           op_mapping_offset(mapping, pc))
	                                      : NULL;

	return rule && rule->kind == OPW_RULE_ENTRY ? OPW_END_ENTRY : OPW_END_CHAIN_BROKEN;
}

static gboolean add_sample(Importer *importer, const OpRecord *record, guint event, GError **error)
{
	const struct perf_event_attr *attr = &importer->header->events[event].attr;

	if (!importer->tracker && !begin(importer, record->time, error))
		return FALSE;
	if (importer->event_numbers[event] == NO_EVENT)
		return op_fail(error,
		               "it has samples of an event that it did not describe in time");
	OpTask *task = op_processes_task(importer->processes, record->pid, record->tid);
	OpSample sample = { .time = record->time,
		            .period = MAX(record->sample.period, 1),
		            .count = 1,
		            .cpu = attr->sample_type & PERF_SAMPLE_CPU ? MIN(record->cpu, OP_NO_CPU)
		                                                       : OP_NO_CPU,
		            .event = importer->event_numbers[event],
		            .flags = record->in_kernel ? OP_SAMPLE_KERNEL : 0 };

	if (g_hash_table_add(importer->seen_processes, task->process))
		read_perf_map(importer, task->process);
	op_tracker_unwind(importer->tracker, task->process, record, attr, &importer->stack);
	if (!(attr->sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER)))
		importer->stack.end = OPW_END_DEPTH_CHOSEN;
	else if (importer->stack.end == OPW_END_IMPORTED)
		importer->stack.end = end_of_chain(importer, task->process);
	op_tracker_store(importer->tracker, task, sample, &importer->stack);
	return op_import_make_room(importer->writer, error);
}

static void put_off(Importer *importer, GArray *maps, OpMapRecord map)
{
	map.path = g_string_chunk_insert(importer->strings, map.path);
	g_array_append_val(maps, map);
}

/* A fork copies its parent's mappings, however many, so each one is checked. */
static gboolean count_record(Importer *importer, const OpRecord *record, GError **error)
{
	gboolean is_fork = record->kind == OP_RECORD_FORK;

	if (is_fork && ++importer->forks % FORKS_BETWEEN_SWEEPS == 0)
		op_processes_sweep(importer->processes,
		                   record->time - MIN(record->time, OP_SECOND));
	return (!is_fork && ++importer->records % RECORDS_BETWEEN_CHECKS != 0) ||
	       op_import_check_memory(error);
}

static gboolean take_record(void *data, const OpRecord *record, guint event, GError **error)
{
	Importer *importer = data;

	if (record->kind == OP_RECORD_SAMPLE)
		return add_sample(importer, record, event, error) &&
		       count_record(importer, record, error);
	if (record->kind == OP_RECORD_THROTTLE)
		importer->throttles++;
	else if (record->kind == OP_RECORD_KERNEL_SYMBOL && importer->kernel)
		set_kernel_symbol(importer, &record->map);
	else if (record->kind == OP_RECORD_KERNEL_SYMBOL)
		put_off(importer, importer->kernel_symbols, record->map);
	else if (record->kind != OP_RECORD_MAP || !record->in_kernel)
		op_processes_apply(importer->processes, record);
	else if (importer->kernel_maps->len < MAX_KERNEL_MAPS)
		put_off(importer, importer->kernel_maps, record->map);
	return count_record(importer, record, error);
}

static gboolean convert(Importer *importer, const OpInput *input, GError **error)
{
	guint64 lost;

	if (!op_perf_stream_read(input, importer->header, take_record, importer, &lost, error))
		return FALSE;
	if (!importer->writer)
		return op_fail(error, "it has no samples");
	op_processes_forget_all(importer->processes);
	op_writer_tally(importer->writer)->lost[OP_LOSS_IMPORTED] = lost;
	op_writer_tally(importer->writer)->throttles = importer->throttles;
	return op_writer_flush(importer->writer, FALSE, error);
}

static gboolean import_file(OpImport *import, const OpInput *input, GError **error)
{
	g_autoptr(OpPerfHeader) header = op_perf_header_read(input, error);

	if (!header)
		return FALSE;
	g_autoptr(OpPerfCodes) codes = op_perf_codes_new(import, header);
	g_autoptr(OpRuleTable) rules = op_rule_table_new();
	g_autoptr(GHashTable) seen_processes = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) kernel_maps = g_array_new(FALSE, FALSE, sizeof(OpMapRecord));
	g_autoptr(GArray) kernel_symbols = g_array_new(FALSE, FALSE, sizeof(OpMapRecord));
	g_autoptr(GStringChunk) strings = g_string_chunk_new(1024);
	Importer importer = { .import = import,
		              .header = header,
		              .codes = codes,
		              .rules = rules,
		              .seen_processes = seen_processes,
		              .kernel_maps = kernel_maps,
		              .kernel_symbols = kernel_symbols,
		              .strings = strings };

	memset(importer.event_numbers, NO_EVENT, sizeof(importer.event_numbers));
	importer.processes = op_processes_new(&(OpProcessHooks){
		.rules = rules, .open = open_code, .ended = end_process, .data = &importer });
	gboolean done = convert(&importer, input, error);
	op_processes_free(importer.processes);
	g_clear_pointer(&importer.tracker, op_tracker_free);
	g_clear_pointer(&importer.kernel, op_kernel_free);
	op_writer_free(importer.writer);
	return done;
}

const OpInputKind op_input_perf = { "a perf.data file", op_perf_has_magic, import_file };
