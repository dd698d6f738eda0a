/* Follows which tasks are in scope, and when their address spaces change. */
#pragma once

#include "kernel/hook-maps.bpf.h"

#define CLONE_THREAD 0x10000
/* Address spaces older than the hook are numbered by their process's id, with this bit. */
#define ADOPTED (1ULL << 63)

/* A 32-bit kernel extends pointers by their sign in one place and by zeros in another. */
OPW_INLINE u64 task_key(u64 pointer)
{
	return settings.trap_word_size == 4 ? (u32)pointer : pointer;
}

/* The clock may be coarse, hence the random bits. */
OPW_INLINE u64 new_owner(void)
{
	return (bpf_ktime_get_ns() ^ (u64)bpf_get_prandom_u32() << 31) & ~ADOPTED;
}

/* As the daemon sees it; 0 for a process in another namespace than a daemon that is in one. */
OPW_INLINE u32 current_pid(void)
{
	struct bpf_pidns_info ids = { .tgid = bpf_get_current_pid_tgid() >> 32 };

	if (settings.pid_namespace_inode)
		bpf_get_ns_current_pid_tgid(settings.pid_namespace_device,
		                            settings.pid_namespace_inode, &ids, sizeof(ids));
	return ids.tgid;
}

OPW_INLINE bool is_root(void)
{
	u32 pid = current_pid();

	return bpf_map_lookup_elem(&roots, &pid);
}

OPW_INLINE void remember_task(u64 key, const struct task *task)
{
	u32 index = bpf_get_smp_processor_id() * settings.event_count;

	if (!bpf_map_update_elem(&tasks, &key, task, BPF_ANY))
		return;
	struct opw_counters *counted = bpf_map_lookup_elem(&counters, &index);

	if (counted)
		counted->untracked++;
}

/* Returns NULL for a task outside the tree. `spare` serves one that has no entry yet. */
OPW_INLINE struct task *current_task(struct task *spare)
{
	u64 key = task_key(bpf_get_current_task());
	struct task *task = bpf_map_lookup_elem(&tasks, &key);

	if (task)
		return task;
	if (settings.scope == OPW_SCOPE_COMMAND || (settings.scope == OPW_SCOPE_TREE && !is_root()))
		return NULL;
	*spare = (struct task){ .owner = ADOPTED | bpf_get_current_pid_tgid() >> 32 };
	remember_task(key, spare);
	return spare;
}

OPW_INLINE struct opw_space *find_space(struct task *task)
{
	u32 slot = task->slot;
	u64 owner = task->owner;
	struct opw_space *space = bpf_map_lookup_elem(&spaces, &slot);

	if (space && space->owner == owner)
		return space;
	task->slot = slot = hints[opw_hint_index(owner)];
	space = bpf_map_lookup_elem(&spaces, &slot);
	return space && space->owner == owner ? space : NULL;
}

SEC("raw_tp/task_newtask")
int on_new_task(struct bpf_raw_tracepoint_args *context)
{
	struct task spare, *parent = current_task(&spare);
	u64 key = task_key(context->args[0]);

	/* Not every task's end is seen, and its address must not bring a stranger into scope. */
	if (!parent) {
		bpf_map_delete_elem(&tasks, &key);
		return 0;
	}
	struct task child = *parent;

	child.debt = 0;
	if (!(context->args[1] & CLONE_THREAD))
		child.owner = new_owner();
	remember_task(key, &child);
	return 0;
}

SEC("raw_tp/sched_process_exec")
int on_exec(void *context __attribute__((unused)))
{
	struct task spare, renewed = { .owner = new_owner() };

	if (current_task(&spare) || (settings.scope == OPW_SCOPE_COMMAND && is_root()))
		remember_task(task_key(bpf_get_current_task()), &renewed);
	return 0;
}

/* Not at exit, because a task uses CPU time after that. */
SEC("raw_tp/sched_process_free")
int on_task_freed(struct bpf_raw_tracepoint_args *context)
{
	u64 key = task_key(context->args[0]);

	bpf_map_delete_elem(&tasks, &key);
	return 0;
}

/*
 * The kernel has chosen a place for a new mapping. If published code lay there, it is gone. This
 * spares a hook on every system call; what it misses (MAP_FIXED), the daemon finds out from the
 * mapping records, and it cuts the stacks that were walked meanwhile.
 */
SEC("raw_tp/vm_unmapped_area")
int on_area_chosen(struct bpf_raw_tracepoint_args *context)
{
	u64 key = task_key(bpf_get_current_task()), start = context->args[0];
	struct task *task = bpf_map_lookup_elem(&tasks, &key);
	struct task spare = { .owner = ADOPTED | bpf_get_current_pid_tgid() >> 32 };
	struct opw_space *space = task ? find_space(task) : find_space(&spare);
	/* struct vm_unmapped_area_info begins with the flags and the length. */
	union {
		u32 narrow[2];
		u64 wide[2];
	} info = { 0 };

	if (!space)
		return 0;
	bpf_probe_read_kernel(&info, sizeof(info), (void *)context->args[1]);
	u64 end = start + (settings.trap_word_size == 4 ? info.narrow[1] : info.wide[1]);

#pragma nounroll
	for (int i = 0; i < OPW_SPACE_MAPPINGS && space->mappings[i].pages; i++) {
		const struct opw_mapping *mapping = &space->mappings[i];

		if (mapping->start < end &&
		    start < mapping->start + (u64)mapping->pages * OPW_PAGE_SIZE) {
			space->stamp = 0;
			break;
		}
	}
	return 0;
}
