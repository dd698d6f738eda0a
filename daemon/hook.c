#include "daemon/hook.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/version.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "daemon/hook-support.h"
#include "daemon/roots.h"
#include "libop/base/arch.h"
#include "libop/base/error.h"
#include "libop/base/machine.h"
#include "libop/unwind/table.h"

/* The skeleton uses the types of hook.h. */
#include "kernel/hook.skel.h"

#define INITIAL_PID_NAMESPACE 0xeffffffc

struct OpHook {
	struct opw_hook *object;
	OpHookTables tables;
	struct opw_counters *counters;
	struct opw_lane *lanes; /* or NULL */
	struct opw_counters harvested[OPW_MAX_EVENTS];
	guint cpu_count;
	guint event_count;
	OpRoots *roots;
};

static gboolean has_source(const GPtrArray *events, OpEventSource source)
{
	for (guint i = 0; i < events->len; i++) {
		if (((const OpEvent *)events->pdata[i])->source == source)
			return TRUE;
	}
	return FALSE;
}

gboolean op_hook_traces(const OpEvent *event)
{
	return event->source == OP_SOURCE_TRACEPOINT || event->source == OP_SOURCE_CALL;
}

gboolean op_hook_counts(const OpEvent *event)
{
	return op_hook_traces(event) ||
	       (event->source == OP_SOURCE_COUNTER && event->attr.type == PERF_TYPE_SOFTWARE &&
	        !event->attr.freq && event->attr.sample_period == 1);
}

static void set_architectures(struct opw_arch arches[2], const struct opw_arch *native)
{
	const struct opw_arch *compat = op_arch_compat(native);

	arches[0] = *native;
	/* The first stack lies at the top of the kernel's address size. */
	if (sizeof(void *) == native->abi.word_size)
		arches[0].abi.code_mask = op_arch_code_mask(native, getauxval(AT_RANDOM));
	arches[1] = compat ? *compat : *native;
	/* ARM and MIPS describe a 32-bit kernel's trap, and here the kernel is a 64-bit one. */
	if (arches[1].trap.layout.slot_size != native->trap.layout.slot_size) {
		arches[1].trap.layout = native->trap.layout;
		arches[1].trap.status = native->trap.status;
	}
}

static void configure(OpHook *hook, const OpRecordOptions *options, const GPtrArray *events,
                      const struct opw_arch *arch)
{
	static const enum opw_scope scopes[] = { [OP_SCOPE_SYSTEM] = OPW_SCOPE_ALL,
		                                 [OP_SCOPE_COMMAND] = OPW_SCOPE_COMMAND,
		                                 [OP_SCOPE_PID] = OPW_SCOPE_TREE,
		                                 [OP_SCOPE_CGROUP] = OPW_SCOPE_CGROUP };
	struct opw_settings *settings = &hook->object->rodata->settings;
	struct stat namespace;

	*settings = (struct opw_settings){
		.scope = scopes[options->scope.kind],
		.daemon = options->scope.kind == OP_SCOPE_COMMAND ? 0 : getpid(),
		.event_count = events->len,
		.frame_limit = options->callers + 1,
		.word_mask = hook->tables.words - 1,
		.trap_word_size = arch->abi.word_size,
		.trap_words = arch->trap.words,
		.has_btf = access("/sys/kernel/btf/vmlinux", F_OK) == 0,
	};
	if (stat("/proc/self/ns/pid", &namespace) == 0 &&
	    namespace.st_ino != INITIAL_PID_NAMESPACE) {
		settings->pid_namespace_device =
			major(namespace.st_dev) << 20 | minor(namespace.st_dev);
		settings->pid_namespace_inode = namespace.st_ino;
	}
	/* The hook knows pids only as the initial namespace has them. */
	settings->has_lanes = strcmp(arch->name, "x86-64") == 0 && !settings->pid_namespace_inode &&
	                      !op_machine_is_small();
	set_architectures(hook->object->bss->arches, arch);
	for (guint i = 0; i < events->len; i++) {
		const OpEvent *event = events->pdata[i];

		hook->object->bss->periods[i] = event->attr.sample_period;
		settings->counted_events |= op_hook_counts(event) << i;
	}
	bpf_program__set_autoload(hook->object->progs.on_tracepoint,
	                          has_source(events, OP_SOURCE_TRACEPOINT));
	bpf_program__set_autoload(hook->object->progs.on_call, has_source(events, OP_SOURCE_CALL));
}

static void size_maps(OpHook *hook, const OpScope *scope)
{
	typeof(hook->object->maps) *maps = &hook->object->maps;

	bpf_map__set_max_entries(maps->scratches, hook->cpu_count * hook->event_count);
	bpf_map__set_max_entries(maps->counters, hook->cpu_count * hook->event_count);
	if (hook->object->rodata->settings.has_lanes)
		bpf_map__set_max_entries(maps->lanes, hook->cpu_count * hook->event_count);
	else
		bpf_map__set_value_size(maps->lanes, sizeof(u64));
	bpf_map__set_max_entries(maps->outputs, hook->cpu_count * 2);
	bpf_map__set_value_size(maps->rules,
	                        sizeof(struct opw_table) + hook->tables.words * sizeof(u32));
	bpf_map__set_max_entries(maps->spaces, hook->tables.space_count);
	bpf_map__set_max_entries(maps->tasks,
	                         op_machine_is_small() ? 2048 : MAX(32768, 2048 * hook->cpu_count));
	bpf_map__set_max_entries(maps->roots, scope->kind == OP_SCOPE_PID ? OP_MAX_ROOTS : 1);
}

static gsize map_bytes(const struct bpf_map *map)
{
	return (gsize)bpf_map__value_size(map) * bpf_map__max_entries(map);
}

static void *share(const struct bpf_map *map)
{
	void *memory =
		mmap(NULL, map_bytes(map), PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static void unshare_map(const struct bpf_map *map, void *memory)
{
	if (memory)
		munmap(memory, map_bytes(map));
}

static gboolean set_cgroup(OpHook *hook, const char *path, GError **error)
{
	g_auto(OpFd) directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	u32 zero = 0;

	if (bpf_map_update_elem(bpf_map__fd(hook->object->maps.cgroup), &zero, &directory,
	                        BPF_ANY) < 0)
		return op_fail_errno(
			error, "the hook cannot follow %s, as it follows version 2 cgroups", path);
	return TRUE;
}

static gboolean load(OpHook *hook, const OpRecordOptions *options, const GPtrArray *events,
                     GError **error)
{
	const struct opw_arch *arch = op_arch_of_kernel();
	guint version = op_upstream_kernel_version();

	if (!op_hook_check_kernel(version, arch, error))
		return FALSE;
	hook->cpu_count = MAX(libbpf_num_possible_cpus(), 1);
	hook->tables.words = op_rule_table_default_words();
	/* Before 6.1 a map's value holds less than 4 MiB. A whole server runs more code. */
	if (version < KERNEL_VERSION(6, 1, 0))
		hook->tables.words = MIN(hook->tables.words, OPW_MAX_WORDS / 4);
	else if (!op_scope_is_tree(&options->scope) && !op_machine_is_small())
		hook->tables.words = OPW_MAX_WORDS;
	hook->tables.space_count =
		op_machine_is_small() ? 64 : CLAMP(64 * hook->cpu_count, 256, 4096);
	hook->event_count = events->len;
	hook->object = opw_hook__open();
	if (!hook->object)
		return op_fail_errno(error, "cannot prepare the hook");
	configure(hook, options, events, arch);
	size_maps(hook, &options->scope);
	if (op_hook_needs_snapshots(hook) &&
	    (has_source(events, OP_SOURCE_TRACEPOINT) || has_source(events, OP_SOURCE_CALL)))
		return op_fail(error, "for tracepoints and calls the hook needs a kernel with BTF");
	if (opw_hook__load(hook->object) < 0)
		return errno == EPERM
		               ? op_fail(error, "the hook needs root, or CAP_BPF with CAP_PERFMON")
		               : op_fail_errno(error, "the kernel refused the hook");
	hook->roots = op_roots_new(bpf_map__fd(hook->object->maps.roots));
	hook->tables.rules = share(hook->object->maps.rules);
	hook->tables.spaces = share(hook->object->maps.spaces);
	hook->tables.hints = hook->object->bss->hints;
	hook->counters = share(hook->object->maps.counters);
	gboolean has_lanes = hook->object->rodata->settings.has_lanes;

	hook->lanes = has_lanes ? share(hook->object->maps.lanes) : NULL;
	if (!hook->tables.rules || !hook->tables.spaces || !hook->counters ||
	    (has_lanes && !hook->lanes))
		return op_fail_errno(error, "cannot map the hook's tables");
	if (opw_hook__attach(hook->object) < 0)
		return op_fail_errno(error,
		                     "cannot attach the hook to the scheduler's tracepoints");
	return options->scope.kind != OP_SCOPE_CGROUP ||
	       set_cgroup(hook, options->scope.name, error);
}

static G_GNUC_PRINTF(2, 0) int print_warnings(enum libbpf_print_level level, const char *format,
                                              va_list args)
{
	return level == LIBBPF_WARN ? vfprintf(stderr, format, args) : 0;
}

OpHook *op_hook_new(const OpRecordOptions *options, const GPtrArray *events, GError **error)
{
	OpHook *hook = g_new0(OpHook, 1);

	libbpf_set_print(options->verbose ? print_warnings : NULL);
	if (!load(hook, options, events, error))
		g_clear_pointer(&hook, op_hook_free);
	return hook;
}

void op_hook_free(OpHook *hook)
{
	if (hook->object) {
		unshare_map(hook->object->maps.rules, hook->tables.rules);
		unshare_map(hook->object->maps.spaces, hook->tables.spaces);
		unshare_map(hook->object->maps.lanes, hook->lanes);
		unshare_map(hook->object->maps.counters, hook->counters);
	}
	g_clear_pointer(&hook->roots, op_roots_free);
	opw_hook__destroy(hook->object);
	g_free(hook);
}

const OpHookTables *op_hook_tables(const OpHook *hook)
{
	return &hook->tables;
}

struct opw_lane *op_hook_lane(const OpHook *hook, guint32 cpu, guint event)
{
	return hook->lanes ? &hook->lanes[cpu * hook->event_count + event] : NULL;
}

gboolean op_hook_needs_snapshots(const OpHook *hook)
{
	return !hook->object->rodata->settings.has_btf;
}

gboolean op_hook_add_root(OpHook *hook, guint32 pid, GError **error)
{
	guint64 our_namespace = hook->object->rodata->settings.pid_namespace_inode;
	g_autofree char *path = g_strdup_printf("/proc/%u/ns/pid", pid);
	struct stat namespace;

	if (our_namespace && stat(path, &namespace) == 0 && namespace.st_ino != our_namespace)
		return op_fail(error,
		               "from inside a pid namespace the hook cannot find process %u, which "
		               "is in another",
		               pid);
	return op_roots_add(hook->roots, pid, error);
}

gboolean op_hook_set_output(OpHook *hook, guint32 cpu, gboolean is_urgent, int event,
                            GError **error)
{
	u32 index = 2 * cpu + is_urgent;

	if (bpf_map_update_elem(bpf_map__fd(hook->object->maps.outputs), &index, &event, BPF_ANY) <
	    0)
		return op_fail_errno(error, "cannot give the hook its ring");
	return TRUE;
}

int op_hook_attach(OpHook *hook, int fd, guint index, OpEventSource source, GError **error)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = index);
	const struct bpf_program *program =
		source == OP_SOURCE_TRACEPOINT ? hook->object->progs.on_tracepoint
		: source == OP_SOURCE_CALL     ? hook->object->progs.on_call
					       : hook->object->progs.on_overflow;
	int link = bpf_link_create(bpf_program__fd(program), fd, BPF_PERF_EVENT, &options);

	if (link < 0)
		op_fail_errno(error, "cannot attach the hook to an event");
	return MAX(link, -1);
}

void op_hook_enable(OpHook *hook, gboolean enable)
{
	hook->object->bss->is_tracing = enable;
}

void op_hook_set_patient(OpHook *hook, gboolean is_patient)
{
	hook->object->bss->is_patient = is_patient;
}

void op_hook_harvest(OpHook *hook, OpTally *tally)
{
	for (guint event = 0; event < hook->event_count; event++) {
		struct opw_counters sum = { 0 }, *earlier = &hook->harvested[event];

		for (guint cpu = 0; cpu < hook->cpu_count; cpu++) {
			const struct opw_counters *counted =
				&hook->counters[cpu * hook->event_count + event];

			sum.events += counted->events;
			sum.busy += counted->busy;
			sum.untracked += counted->untracked;
		}
		tally->lost[OP_LOSS_HOOK_BUSY] += sum.busy - earlier->busy;
		tally->untracked_tasks += sum.untracked - earlier->untracked;
		/* It counted all the time, however long that was. */
		if (sum.events != earlier->events) {
			tally->totals[event].value += sum.events - earlier->events;
			tally->totals[event].enabled++;
			tally->totals[event].running++;
		}
		*earlier = sum;
	}
}
