/* What event specifications become, on CPUs that this machine is not. */
#include "libop/events/files.h"
#include "libop/events/spec.h"
#include "tests/support/unit.h"

static const OpEventOptions sampling = { .frequency = 200 };

/* A host whose events are the portable ones and those of the PMU that main() forces on libpfm4. */
static OpEvent *parse_on_host(const char *spec)
{
	g_autoptr(OpCpu) cpu = op_cpu_new("test/host");

	cpu->is_host = TRUE;
	return op_event_parse(cpu, spec, &sampling, NULL);
}

static void assert_becomes(const char *spec, const char *saved, guint32 type, guint64 config)
{
	g_autoptr(OpEvent) event = parse_on_host(spec);

	assert_non_null(event);
	assert_string_equal(event->spec, saved);
	assert_int_equal(event->attr.type, type);
	assert_int_equal(event->attr.config, config);

	g_autoptr(OpEvent) again = parse_on_host(saved);
	assert_memory_equal(&again->attr, &event->attr, sizeof(event->attr));
}

static void portable_names(void **state G_GNUC_UNUSED)
{
	assert_becomes("cpu_clk_unhalted:100000", "CPU_CLK_UNHALTED:100000:0:1:1",
	               PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
	assert_becomes(" branch-misses:u ", "BRANCH_MISSES:0:0:0:1", PERF_TYPE_HARDWARE,
	               PERF_COUNT_HW_BRANCH_MISSES);
	assert_becomes("LLC-store-misses", "LLC_STORE_MISSES:0:0:1:1", PERF_TYPE_HW_CACHE, 0x10102);
	assert_becomes("cs", "CONTEXT_SWITCHES:1:0:1:1", PERF_TYPE_SOFTWARE,
	               PERF_COUNT_SW_CONTEXT_SWITCHES);
	assert_becomes("r01c2:0x1000", "r01c2:4096:0:1:1", PERF_TYPE_RAW, 0x1c2);
}

static void fields_reach_the_kernel(void **state G_GNUC_UNUSED)
{
	g_autoptr(OpEvent) counted = parse_on_host("TIMER:50000::1:0");
	g_autoptr(OpEvent) paced = parse_on_host("TIMER:0");

	assert_true(!counted->attr.freq && counted->attr.exclude_user &&
	            !counted->attr.exclude_kernel);
	assert_int_equal(counted->attr.sample_period, 50000);
	assert_true(paced->attr.freq && paced->info.is_timer);
	assert_int_equal(paced->attr.sample_freq, sampling.frequency);
	assert_null(parse_on_host("CONTEXT_SWITCHES:1:0:0:1"));
	assert_null(parse_on_host("OFF_CPU:2"));
}

/* The codes are those of Intel's tables for Skylake. */
static void model_events(void **state G_GNUC_UNUSED)
{
#ifndef __x86_64__
	print_message("libpfm4 has Intel's events only on x86\n");
	skip();
#endif
	assert_becomes("mem_load_retired:1000:l1_miss", "MEM_LOAD_RETIRED:1000:L1_MISS:1:1",
	               PERF_TYPE_RAW, 0x8d1);
	assert_becomes("mem_load_retired.l1_miss", "MEM_LOAD_RETIRED:0:L1_MISS:1:1", PERF_TYPE_RAW,
	               0x8d1);
	assert_becomes("MEM_LOAD_RETIRED:1000:0x08", "MEM_LOAD_RETIRED:1000:8:1:1", PERF_TYPE_RAW,
	               0x8d1);
	assert_becomes("CYCLE_ACTIVITY::STALLS_TOTAL", "CYCLE_ACTIVITY:0:STALLS_TOTAL:1:1",
	               PERF_TYPE_RAW, 0x40004a3);
	assert_null(parse_on_host("MEM_LOAD_RETIRED:1000:nonsense"));
	assert_null(parse_on_host("MEM_LOAD_RETIRED:1000"));
}

static void assert_recognized(const char *pmu, const char *model, const char *expected)
{
	g_autofree char *directory = op_events_directory();
	g_autofree char *type =
		op_cpu_type_recognize(directory, (const char *[]){ pmu, NULL }, model);

	assert_string_equal(type ? type : "none", expected);
}

static void cpu_types(void **state G_GNUC_UNUSED)
{
	assert_recognized("meta2", "", "metag/meta2");
	assert_recognized("armv7_cortex_a15", "ARMv7 Processor rev 0 (v7l)", "arm/armv7");
	assert_recognized("armv8_pmuv3_0", "", "arm/armv8");
	assert_recognized("cpu", "MIPS 24Kc V7.4", "mips/24K");
	assert_recognized("cpu", "MIPS 74Kc V5.0", "none");
}

/* Hall's theorem: all can be seated unless some set of events has fewer counters than members. */
static gboolean can_be_seated(const OpEvent *events, guint count)
{
	for (guint set = 0; set < 1U << count; set++) {
		guint32 counters = 0;

		for (guint i = 0; i < count; i++)
			counters |= set & 1U << i ? events[i].counters : 0;
		if (__builtin_popcount(counters) < __builtin_popcount(set))
			return FALSE;
	}
	return TRUE;
}

static void counters_are_assigned_whenever_possible(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	OpCpu cpu = { .counter_count = 4 };

	for (int round = 0; round < 2000; round++) {
		g_autoptr(GPtrArray) list = g_ptr_array_new();
		OpEvent events[5] = { 0 };
		guint count = g_rand_int_range(random, 1, G_N_ELEMENTS(events) + 1);
		guint32 used = 0;

		for (guint i = 0; i < count; i++) {
			events[i].counters = g_rand_int_range(random, 1, 1 << cpu.counter_count);
			g_ptr_array_add(list, &events[i]);
		}
		gboolean seated = op_events_assign_counters(&cpu, list);
		assert_int_equal(seated, can_be_seated(events, count));
		for (guint i = 0; seated && i < count; i++) {
			assert_true(events[i].counters & ~used & 1U << events[i].info.counter);
			used |= 1U << events[i].info.counter;
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(portable_names),
		cmocka_unit_test(fields_reach_the_kernel),
		cmocka_unit_test(model_events),
		cmocka_unit_test(cpu_types),
		cmocka_unit_test(counters_are_assigned_whenever_possible),
	};

	g_setenv("LIBPFM_FORCE_PMU", "skl", TRUE);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
