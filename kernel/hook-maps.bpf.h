/* The hook's memory. The daemon sets every size before loading. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "kernel/hook.h"

#define CACHE_BITS 12
#define CACHED_TOP_FRAMES 128
#define MAX_TRAP_WORDS 48

#define WINDOW_SIZE (2 * OPW_PAGE_SIZE)

/* A copy of the part of the user's stack that the walk has reached. */
struct window {
	u64 start; /* a multiple of 8, like the size */
	u64 size;
	u64 wanted; /* an address for which a run of plain frames needs it moved, or 0 */
	union {
		u64 wide[WINDOW_SIZE / 8];
		u32 narrow[WINDOW_SIZE / 4];
	};
};

struct cached_rule {
	u64 pc;
	u32 stamp;
	struct opw_rule rule;
};

struct scratch {
	struct opw_abi abi;
	u32 stamp;
	u32 slot;
	u32 is_compat;
	u32 record_size;
	u32 absent;
	u32 extra_records;
	u64 uncopied; /* where the next snapshot begins */
	u32 users;
	u32 debt;         /* as in struct task */
	u32 top;          /* as in struct task */
	u64 since_sample; /* events, of a tracepoint or a call */
	struct opw_cursor cursor;
	u64 trap[64];
	u32 narrow_trap[MAX_TRAP_WORDS];
	struct window window;
	union {
		struct opw_sample sample;
		struct {
			struct opw_sample header;
			u64 words[(OPW_MAX_RECORD + OPW_PAGE_SIZE) / 8];
		};
		u8 bytes[OPW_MAX_RECORD + OPW_PAGE_SIZE];
	} record;
	struct cached_rule cache[1 << CACHE_BITS] __attribute__((aligned(64)));
};

struct task {
	u64 owner; /* the number of its address space */
	u16 slot;  /* where `spaces` last had that */
	u16 debt;  /* samples that it owes for waking the daemon */
	u32 top;   /* the low half of where its last complete walk ended */
};

const volatile struct opw_settings settings;
struct opw_arch arches[2]; /* the kernel's, and that of its 32-bit programs */
u64 periods[OPW_MAX_EVENTS];
bool is_tracing;
bool is_patient;
u16 hints[1 << OPW_HINT_BITS]; /* indexes in `spaces` */

#define MAP(name, kind, key_bytes, value_bytes, flags)                                             \
	struct {                                                                                   \
		__uint(type, kind);                                                                \
		__uint(key_size, key_bytes);                                                       \
		__uint(value_size, value_bytes);                                                   \
		__uint(map_flags, flags);                                                          \
		__uint(max_entries, 1);                                                            \
	} name SEC(".maps")

/* By CPU and event. A per-CPU map would hold only 32 KiB. */
MAP(scratches, BPF_MAP_TYPE_ARRAY, 4, sizeof(struct scratch), 0);
MAP(counters, BPF_MAP_TYPE_ARRAY, 4, sizeof(struct opw_counters), BPF_F_MMAPABLE);
/* Two for each CPU, which write to one ring; the second also wakes the daemon. */
MAP(outputs, BPF_MAP_TYPE_PERF_EVENT_ARRAY, 4, 4, 0);
MAP(lanes, BPF_MAP_TYPE_ARRAY, 4, sizeof(struct opw_lane), BPF_F_MMAPABLE);
MAP(rules, BPF_MAP_TYPE_ARRAY, 4, sizeof(struct opw_table), BPF_F_MMAPABLE);
MAP(spaces, BPF_MAP_TYPE_ARRAY, 4, sizeof(struct opw_space), BPF_F_MMAPABLE);
/* By the address of the task_struct, which is all that is known of a task without BTF. */
MAP(tasks, BPF_MAP_TYPE_HASH, 8, sizeof(struct task), 0);
MAP(roots, BPF_MAP_TYPE_HASH, 4, 1, 0);
MAP(cgroup, BPF_MAP_TYPE_CGROUP_ARRAY, 4, 4, 0);

OPW_INLINE u64 *record_word(struct scratch *scratch, u64 index)
{
	OPW_OPAQUE(index);
	if (index >= OPW_MAX_KERNEL_FRAMES + OPW_MAX_CALLERS + 2)
		return NULL;
	/* Else the address is worked out before the check, which 6.1's verifier cannot follow. */
	OPW_OPAQUE(index);
	return &scratch->record.words[index];
}
