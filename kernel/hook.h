/* What the hook and the daemon share: the hook's settings, its tables, and its ring's records. */
#pragma once

#include "kernel/cursor.h"
#include "kernel/table.h"

enum opw_scope {
	OPW_SCOPE_ALL,
	OPW_SCOPE_TREE,    /* the processes in the map `roots`, and all that they start */
	OPW_SCOPE_COMMAND, /* the same, from the root's exec on */
	OPW_SCOPE_CGROUP,
};

/* Fixed before the hook is loaded, so that the verifier drops the code that does not apply. */
struct opw_settings {
	u64 pid_namespace_device; /* both 0 in the initial namespace */
	u64 pid_namespace_inode;
	u32 scope;
	u32 daemon; /* its pid: sampling it would make work that gives more samples */
	u32 event_count;
	u32 counted_events; /* a bit for each whose total the hook keeps */
	u32 frame_limit;    /* of user frames */
	u32 word_mask;      /* of the rule table */
	u32 trap_word_size;
	u32 trap_words;
	u32 has_lanes;
	u32 has_btf; /* without it, perf itself takes the samples that fall in the kernel */
};

/* One executable mapping. The hook ignores it unless `check` fits, so it never sees half of one. */
struct opw_mapping {
	u64 start;
	u32 pages;     /* 0 ends the list */
	u32 directory; /* the rule table's word for the first page */
	u32 check;
	u32 unused;
};

#define OPW_SPACE_MAPPINGS 64

/*
 * The mappings that the daemon has published for one address space. The hook numbers address
 * spaces itself, anew at each fork and exec, so no process ever meets another's table.
 */
struct opw_space {
	u64 owner;
	u32 stamp; /* new for each filling, and tags the hook's cached rules; 0 withdraws it */
	u16 is_compat;
	u16 extra_records; /* that a miss may take, as the stacks have proved too deep for one */
	struct opw_mapping mappings[OPW_SPACE_MAPPINGS];
};

/*
 * Where an owner's table was last put. Each task remembers what it found, so owners may share a
 * hint. A hash map would take system calls, during which the kernel does not run the hook.
 */
#define OPW_HINT_BITS 14

OPW_INLINE u32 opw_hint_index(u64 owner)
{
	return owner * 0x9e3779b97f4a7c15 >> (64 - OPW_HINT_BITS);
}

OPW_INLINE u32 opw_mapping_check(u64 start, u32 pages, u32 directory, u32 stamp)
{
	return ((u32)start ^ (u32)(start >> 32)) + pages * 0x9e3779b1 + directory * 0x85ebca6b +
	       stamp * 0xc2b2ae35;
}

/* For each CPU and event. */
struct opw_counters {
	u64 events;    /* in scope, of the counted events */
	u64 busy;      /* samples lost because the hook was preempted by itself */
	u64 untracked; /* tasks that found the table full; kept under event 0 */
	u64 unused[5];
};

/*
 * A sample in the ring:
 *
 *   struct opw_sample | kernel pcs | user pcs | struct opw_snapshot | stack bytes
 *                                               `---- only if end is OPW_WALKING ----'
 */
struct opw_sample {
	u32 size; /* perf's, of all that follows it */
	u32 stamp;
	u64 owner;
	u64 period;
	u64 task; /* pid << 32 | tid in the initial namespace, which a reaped task keeps */
	u16 kernel_count;
	u16 user_count;
	u8 event;
	u8 end;
	u8 in_kernel;
	u8 part : 7;
	u8 goes_on : 1; /* the next record repeats this one, with more of the stack */
};

#define OPW_LANE_SIZE (256 << 10)
#define OPW_MAX_LANE_RECORD 12288

/* What perf puts in front of a sample of the hook's outputs. */
struct opw_lane_header {
	u32 type;
	u16 misc;
	u16 size;
	u64 id;
	u32 pid;
	u32 tid;
	u64 time;
};

/*
 * A small ring of the hook's own for each CPU and event, since perf's takes as long to write as a
 * stack takes to walk. It holds finished samples in perf's form; when it is full they go to perf's
 * ring. BPF has no barriers, so it serves only where stores stay in order. A record does not wrap
 * around, but runs on past the end.
 */
struct opw_lane {
	u64 head;
	u64 has_woken; /* the daemon, since it was last less than half full */
	u64 gap[6];
	u64 tail; /* the daemon's */
	u64 second_gap[7];
	u64 words[(OPW_LANE_SIZE + OPW_MAX_LANE_RECORD + sizeof(struct opw_lane_header)) / 8 + 4];
};

/* Marks a user pc that no call leads to. */
#define OPW_PC_NOT_A_CALL (1ULL << 63)

#define OPW_SNAPSHOT_PAGES 16
#define OPW_MAX_EXTRA_RECORDS 7
#define OPW_MAX_RECORD 65472 /* perf's limit, less its own header */

/* The stack from `start` to the end of its page, then those of the next pages that are present. */
struct opw_snapshot {
	struct opw_cursor cursor;
	u64 start;
	u64 present; /* a bit for each page, from that of `start` */
};
