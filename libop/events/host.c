#include "libop/events/host.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <string.h>
#include <unistd.h>

#include "kernel/arch.h"
#include "libop/base/arch.h"
#include "libop/base/error.h"
#include "libop/events/files.h"

gint64 op_read_number_at(int directory, const char *path, gint64 absent)
{
	g_auto(OpFd) fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
	char text[32] = "";

	return read(fd, text, sizeof(text) - 1) > 0 ? g_ascii_strtoll(text, NULL, 10) : absent;
}

/* Reads only the start of the file, which the kernel is slow to write out for many CPUs. */
static void read_cpuinfo(OpHost *host)
{
	g_auto(OpFd) fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
	char text[1024] = "";

	if (read(fd, text, sizeof(text) - 1) <= 0)
		return;
	for (char *rest = text; rest && strchr(rest, '\n');) {
		char *value = strsep(&rest, "\n");
		const char *key = g_strstrip(strsep(&value, ":"));

		if (value && (g_str_equal(key, "model name") || g_str_equal(key, "cpu model")))
			host->model = g_intern_string(g_strstrip(value));
		else if (value && g_str_equal(key, "cpu MHz"))
			host->khz = g_ascii_strtod(value, NULL) * 1000;
	}
}

/* A CPU's own PMU has the raw type or, where CPUs can differ, a list of the CPUs that have it. */
static GStrv list_cpu_pmus(void)
{
	g_autoptr(GStrvBuilder) pmus = g_strv_builder_new();
	g_autoptr(GDir) directory = g_dir_open(OP_PMU_DIRECTORY, 0, NULL);
	const char *name;

	while (directory && (name = g_dir_read_name(directory))) {
		g_autofree char *type = g_build_filename(OP_PMU_DIRECTORY, name, "type", NULL);
		g_autofree char *cpus = g_build_filename(OP_PMU_DIRECTORY, name, "cpus", NULL);

		if (!access(cpus, F_OK) || op_read_number_at(AT_FDCWD, type, -1) == PERF_TYPE_RAW)
			g_strv_builder_add(pmus, name);
	}
	return g_strv_builder_end(pmus);
}

static void find_cpu_type(OpHost *host)
{
	g_auto(GStrv) pmus = list_cpu_pmus();

	host->has_counters = pmus[0] != NULL;
	host->cpu_type = "timer";
	if (!host->has_counters)
		return;

	g_autofree char *directory = op_events_directory();
	g_autofree char *listed =
		op_cpu_type_recognize(directory, (const char *const *)pmus, host->model);
	g_autofree char *generic = g_strconcat(host->arch, "/generic", NULL);
	host->has_list = listed != NULL;
	host->cpu_type = g_intern_string(listed ? listed : generic);
}

const OpHost *op_host(void)
{
	static OpHost host;
	static gsize known;

	if (g_once_init_enter(&known)) {
		const struct opw_arch *arch = op_arch_of_kernel();

		host.model = host.arch = arch ? arch->name : "unknown";
		read_cpuinfo(&host);
		host.khz = op_read_number_at(
			AT_FDCWD, "/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq",
			host.khz);
		find_cpu_type(&host);
		g_once_init_leave(&known, 1);
	}
	return &host;
}

/* The kernel accepts any raw code, and a core counts nothing for one that it lacks. */
static void mark_absent_events(OpCpu *cpu)
{
	g_auto(GStrv) pmus = list_cpu_pmus();

	for (guint i = 0; i < cpu->events->len; i++) {
		OpEventType *event = cpu->events->pdata[i];
		g_autofree char *name = g_ascii_strdown(event->name, -1);

		event->is_absent = TRUE;
		for (GStrv pmu = pmus; *pmu && event->is_absent; pmu++) {
			g_autofree char *folder =
				g_build_filename(OP_PMU_DIRECTORY, *pmu, "events", NULL);
			g_autofree char *file = g_build_filename(folder, name, NULL);

			event->is_absent = access(file, F_OK) && !access(folder, F_OK);
		}
	}
}

OpCpu *op_cpu_of_host(GError **error)
{
	const OpHost *host = op_host();
	OpCpu *cpu;

	if (host->has_list) {
		g_autofree char *directory = op_events_directory();

		cpu = op_cpu_load(directory, host->cpu_type, error);
		if (!cpu)
			return NULL;
		if (cpu->kernel_names_events)
			mark_absent_events(cpu);
	} else {
		cpu = op_cpu_new(host->cpu_type);
		cpu->name = host->has_counters ? host->model : "CPU with timer interrupt";
		cpu->manual = host->has_counters ? "See the processor's manual for its own events."
		                                 : "The kernel offers no hardware counters here.";
		cpu->counter_count = OP_MAX_COUNTERS;
	}
	cpu->is_host = TRUE;
	return cpu;
}
