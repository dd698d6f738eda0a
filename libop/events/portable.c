/* The kernel's generic events, under OProfile's names and perf's. They need no data file. */
#include <linux/perf_event.h>

#include "libop/events/cpu.h"

#define HARDWARE(name, aliases, id, minimum, text)                                                 \
	{                                                                                          \
		name, aliases, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id, minimum, text,              \
			OP_ANY_COUNTER                                                             \
	}
#define SOFTWARE(name, aliases, id, minimum, text)                                                 \
	{                                                                                          \
		name, aliases, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id, minimum, text               \
	}
#define CACHE(name, cache, operation, result, text)                                                \
	{                                                                                          \
		name, NULL, PERF_TYPE_HW_CACHE,                                                    \
			PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 |    \
				PERF_COUNT_HW_CACHE_RESULT_##result << 16,                         \
			500, text, OP_ANY_COUNTER                                                  \
	}

/* The kernel lengthens shorter timer periods without a word. */
#define SHORTEST_TIMER_NS 10000

const OpEventType op_portable_events[] = {
	HARDWARE("CYCLES", NULL, CPU_CYCLES, 3000, "CPU cycles"),
	HARDWARE("CPU_CLK_UNHALTED", NULL, CPU_CYCLES, 3000, "CPU cycles, as CYCLES"),
	HARDWARE("CPU_CYCLES", NULL, CPU_CYCLES, 3000, "CPU cycles, as CYCLES"),
	HARDWARE("INSTRUCTIONS", NULL, INSTRUCTIONS, 3000, "Instructions completed"),
	HARDWARE("INST_RETIRED", NULL, INSTRUCTIONS, 3000,
	         "Instructions completed, as INSTRUCTIONS"),
	HARDWARE("CACHE_REFERENCES", NULL, CACHE_REFERENCES, 500, "Cache accesses"),
	HARDWARE("CACHE_MISSES", NULL, CACHE_MISSES, 500, "Cache misses"),
	HARDWARE("BRANCHES", "branch-instructions", BRANCH_INSTRUCTIONS, 500, "Branches completed"),
	HARDWARE("BRANCH_MISSES", NULL, BRANCH_MISSES, 500, "Mispredicted branches"),
	HARDWARE("BUS_CYCLES", NULL, BUS_CYCLES, 3000, "Bus cycles"),
	HARDWARE("REF_CYCLES", NULL, REF_CPU_CYCLES, 3000, "CPU cycles at the nominal frequency"),
	HARDWARE("STALLED_CYCLES_FRONTEND", "idle-cycles-frontend", STALLED_CYCLES_FRONTEND, 3000,
	         "Cycles stalled on fetching and decoding"),
	HARDWARE("STALLED_CYCLES_BACKEND", "idle-cycles-backend", STALLED_CYCLES_BACKEND, 3000,
	         "Cycles stalled on executing"),
	CACHE("L1_DCACHE_LOADS", L1D, READ, ACCESS, "Level 1 data cache reads"),
	CACHE("L1_DCACHE_LOAD_MISSES", L1D, READ, MISS, "Level 1 data cache read misses"),
	CACHE("L1_DCACHE_STORES", L1D, WRITE, ACCESS, "Level 1 data cache writes"),
	CACHE("L1_DCACHE_STORE_MISSES", L1D, WRITE, MISS, "Level 1 data cache write misses"),
	CACHE("L1_DCACHE_PREFETCHES", L1D, PREFETCH, ACCESS, "Level 1 data cache prefetches"),
	CACHE("L1_ICACHE_LOADS", L1I, READ, ACCESS, "Level 1 instruction cache reads"),
	CACHE("L1_ICACHE_LOAD_MISSES", L1I, READ, MISS, "Level 1 instruction cache misses"),
	CACHE("LLC_LOADS", LL, READ, ACCESS, "Last-level cache reads"),
	CACHE("LLC_LOAD_MISSES", LL, READ, MISS, "Last-level cache read misses"),
	CACHE("LLC_STORES", LL, WRITE, ACCESS, "Last-level cache writes"),
	CACHE("LLC_STORE_MISSES", LL, WRITE, MISS, "Last-level cache write misses"),
	CACHE("DTLB_LOADS", DTLB, READ, ACCESS, "Data TLB look-ups for reads"),
	CACHE("DTLB_LOAD_MISSES", DTLB, READ, MISS, "Data TLB misses for reads"),
	CACHE("DTLB_STORES", DTLB, WRITE, ACCESS, "Data TLB look-ups for writes"),
	CACHE("DTLB_STORE_MISSES", DTLB, WRITE, MISS, "Data TLB misses for writes"),
	CACHE("ITLB_LOADS", ITLB, READ, ACCESS, "Instruction TLB look-ups"),
	CACHE("ITLB_LOAD_MISSES", ITLB, READ, MISS, "Instruction TLB misses"),
	CACHE("BRANCH_LOADS", BPU, READ, ACCESS, "Branch predictor look-ups"),
	CACHE("BRANCH_LOAD_MISSES", BPU, READ, MISS, "Branch predictor misses"),
	SOFTWARE("TIMER", "cpu-clock", CPU_CLOCK, SHORTEST_TIMER_NS, "Nanoseconds of CPU time"),
	SOFTWARE("TASK_CLOCK", NULL, TASK_CLOCK, SHORTEST_TIMER_NS,
	         "Nanoseconds of CPU time, on each task's own clock"),
	SOFTWARE("PAGE_FAULTS", "faults", PAGE_FAULTS, 1, "Page faults"),
	SOFTWARE("MINOR_FAULTS", NULL, PAGE_FAULTS_MIN, 1, "Page faults that needed no disk"),
	SOFTWARE("MAJOR_FAULTS", NULL, PAGE_FAULTS_MAJ, 1, "Page faults that waited for a disk"),
	SOFTWARE("CONTEXT_SWITCHES", "cs", CONTEXT_SWITCHES, 1, "Context switches"),
	SOFTWARE("CPU_MIGRATIONS", "migrations", CPU_MIGRATIONS, 1,
	         "Moves of a thread to another CPU"),
	SOFTWARE("ALIGNMENT_FAULTS", NULL, ALIGNMENT_FAULTS, 1,
	         "Unaligned accesses that the kernel fixed"),
	SOFTWARE("EMULATION_FAULTS", NULL, EMULATION_FAULTS, 1,
	         "Instructions that the kernel emulated"),
	SOFTWARE("OFF_CPU", NULL, CONTEXT_SWITCHES, 1, "Microseconds spent switched out"),
	{ NULL }
};

const OpEventType *op_portable_event(const char *name)
{
	for (const OpEventType *event = op_portable_events; event->name; event++) {
		if (op_event_type_is_called(event, name))
			return event;
	}
	return NULL;
}
