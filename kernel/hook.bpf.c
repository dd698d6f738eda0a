/* The backtrace hook: runs at each sample, and writes its kernel and user pcs to the CPU's ring. */
#include "kernel/hook-snapshot.bpf.h"
#include "kernel/hook-tasks.bpf.h"
#include "kernel/hook-walk.bpf.h"

#define PERF_RECORD_SAMPLE 9
/* The samples that one wake-up of the daemon costs a task and a CPU, and the most that each may
 * owe. */
#define TASK_WAKE_PRICE 8
#define TASK_CREDIT 64
#define CPU_WAKE_PRICE 4
#define PATIENT_WAKE_PRICE 16
#define CPU_CREDIT 128

char hook_license[] SEC("license") = "GPL";

struct sampling {
	struct scratch *scratch;
	struct task *task;
	struct task spare;
	u32 index; /* of the scratch and the counters */
	u32 event;
};

/* Returns false if the current task is not to be recorded. */
OPW_INLINE bool begin(void *context, struct sampling *sampling)
{
	if (settings.scope == OPW_SCOPE_CGROUP && bpf_current_task_under_cgroup(&cgroup, 0) != 1)
		return false;
	if (settings.daemon && current_pid() == settings.daemon)
		return false;
	sampling->task = current_task(&sampling->spare);
	if (!sampling->task)
		return false;
	sampling->event =
		settings.event_count > 1 ? bpf_get_attach_cookie(context) % OPW_MAX_EVENTS : 0;

	u32 index = sampling->index =
		bpf_get_smp_processor_id() * settings.event_count + sampling->event;

	sampling->scratch = bpf_map_lookup_elem(&scratches, &index);
	return sampling->scratch;
}

OPW_INLINE bool trap_is_in(const struct scratch *scratch, const struct opw_arch *arch)
{
	return (scratch->trap[arch->trap.status % 64] & arch->trap.user_mask) ==
	       arch->trap.user_value;
}

/* The verifier wants each of the context's words read at its own fixed offset and natural size. */
OPW_INLINE void copy_interrupted_registers(const void *context, struct scratch *scratch)
{
	if (settings.trap_word_size == 8) {
#pragma unroll
		for (int i = 0; i < MAX_TRAP_WORDS; i++) {
			if (i < settings.trap_words)
				scratch->trap[i] = ((const volatile u64 *)context)[i];
		}
	} else {
#pragma unroll
		for (int i = 0; i < MAX_TRAP_WORDS; i++) {
			if (i < settings.trap_words)
				scratch->trap[i] = ((const volatile u32 *)context)[i];
		}
	}
}

/* The period follows the registers, whose size differs between architectures. */
OPW_INLINE u64 read_period(const void *context)
{
	u32 word = settings.trap_words * settings.trap_word_size / 8;
	u64 period = 0;

#pragma unroll
	for (int i = 0; i < MAX_TRAP_WORDS; i++) {
		OPW_OPAQUE(word);
		if (i == word)
			period = ((const volatile u64 *)context)[i];
	}
	return period;
}

OPW_INLINE void copy_user_registers(struct scratch *scratch)
{
	const void *registers = (const void *)bpf_task_pt_regs(bpf_get_current_task_btf());

	if (settings.trap_word_size == 8) {
		bpf_probe_read_kernel(scratch->trap, settings.trap_words * 8, registers);
		return;
	}
	bpf_probe_read_kernel(scratch->narrow_trap, settings.trap_words * 4, registers);
	for (int i = 0; i < MAX_TRAP_WORDS; i++)
		scratch->trap[i] = scratch->narrow_trap[i];
}

/* Returns false for a thread that never runs in user mode. */
OPW_INLINE bool load_cursor(struct scratch *scratch)
{
	if (!trap_is_in(scratch, &arches[0]))
		return false;
	const struct opw_arch *arch = &arches[0];
	struct opw_cursor *cursor = &scratch->cursor;

	if (trap_is_in(scratch, &arches[1]))
		arch = &arches[1];
	scratch->abi = arch->abi;
	u32 count = arch->reg_count;

	for (u32 reg = 0; reg < OPW_REGS; reg++) {
		if (reg % 8 == 0 && reg >= count)
			break;
		cursor->regs[reg] = scratch->trap[arch->trap.layout.regs[reg] % 64];
	}
	cursor->pc = scratch->trap[arch->trap.layout.pc % 64];
	cursor->is_caller = false;
	cursor->known =
		((1ULL << count) - 1) & ~(arch->trap.unsaved * scratch->record.sample.in_kernel);
	return cursor->pc != 0 || !scratch->record.sample.in_kernel;
}

OPW_INLINE void walk_user_stack(struct scratch *scratch, struct task *task)
{
	const volatile struct opw_space *space = find_space(task);
	u32 stamp = space ? space->stamp : 0;

	scratch->extra_records = space ? space->extra_records : 0;
	/* The daemon may be giving the table to another owner. */
	if (!stamp || space->owner != task->owner)
		return;
	scratch->record.sample.stamp = scratch->stamp = stamp;
	scratch->slot = task->slot;
	scratch->is_compat = space->is_compat;
	scratch->abi = arches[space->is_compat % 2].abi;
	scratch->top = task->top;
	walk(scratch);
	task->top = scratch->top;
}

OPW_INLINE bool write_record(void *context, struct scratch *scratch, u32 output)
{
	struct opw_sample *sample = &scratch->record.sample;
	u64 size = scratch->record_size - sizeof(sample->size);

	OPW_OPAQUE(size);
	return size <= OPW_MAX_RECORD &&
	       !bpf_perf_event_output(context, &outputs, output, &sample->stamp, size);
}

/* Returns false if the sample must go to `*output`, which it may change to the urgent one. */
OPW_INLINE bool write_to_lane(struct sampling *sampling, u32 *output)
{
	struct opw_sample *sample = &sampling->scratch->record.sample;
	u32 index = sampling->index;
	struct opw_lane *lane = settings.has_lanes ? bpf_map_lookup_elem(&lanes, &index) : NULL;
	u64 size = sampling->scratch->record_size;

	OPW_OPAQUE(size);
	if (!lane || size > OPW_MAX_LANE_RECORD)
		return false;
	u64 head = lane->head, used = head - *(volatile u64 *)&lane->tail;
	struct opw_lane_header *header = (void *)&lane->words[head % OPW_LANE_SIZE / 8];

	if (used < OPW_LANE_SIZE / 2) {
		lane->has_woken = false;
	} else if (!lane->has_woken || used + sizeof(*header) + size > OPW_LANE_SIZE) {
		*output += !lane->has_woken;
		lane->has_woken = true;
		return false;
	}
	u64 task = bpf_get_current_pid_tgid();

	*header = (struct opw_lane_header){ PERF_RECORD_SAMPLE, 0,          sizeof(*header) + size,
		                            UINT64_MAX,         task >> 32, task,
		                            bpf_ktime_get_ns() };
	sample->size = size - sizeof(sample->size);
	bpf_probe_read_kernel(header + 1, size, sample);
	*(volatile u64 *)&lane->head = head + sizeof(*header) + size;
	return true;
}

/*
 * The woken daemon takes the CPU. If it did so at every sample, as generated code and short
 * processes would have it, their turns on a busy CPU would all end in a sample, and they would get
 * more than their share.
 */
OPW_INLINE bool may_wake_daemon(struct scratch *scratch, struct task *task)
{
	if (task->debt >= TASK_CREDIT || scratch->debt >= CPU_CREDIT)
		return false;
	task->debt += TASK_WAKE_PRICE;
	scratch->debt += is_patient ? PATIENT_WAKE_PRICE : CPU_WAKE_PRICE;
	return true;
}

/* The scratch has the user's registers, and its record the period and the kernel flag. */
OPW_INLINE void send(void *context, struct sampling *sampling)
{
	struct scratch *scratch = sampling->scratch;
	struct opw_sample *sample = &scratch->record.sample;
	u32 output = 2 * bpf_get_smp_processor_id();

	sample->stamp = sample->kernel_count = sample->user_count = 0;
	sample->part = sample->goes_on = 0;
	sample->owner = sampling->task->owner;
	sample->task = sample->in_kernel && !settings.pid_namespace_inode
	                       ? bpf_get_current_pid_tgid()
	                       : -1;
	sample->event = sampling->event;
	sample->end = OPW_WALKING;
	if (settings.has_btf && sample->in_kernel) {
		long size =
			bpf_get_stack(context, scratch->record.words, OPW_MAX_KERNEL_FRAMES * 8, 0);

		sample->kernel_count = size > 0 ? (u64)size / 8 : 0;
	}
	if (!load_cursor(scratch)) {
		sample->end = OPW_END_KERNEL_THREAD;
	} else if (settings.frame_limit == 1) {
		*(sample->kernel_count ? &scratch->trap[0] : scratch->record.words) =
			scratch->cursor.pc | OPW_PC_NOT_A_CALL;
		sample->user_count = !sample->kernel_count;
		sample->end = OPW_END_DEPTH_LIMIT;
	} else {
		walk_user_stack(scratch, sampling->task);
	}
	scratch->record_size = size_with_pcs(sample);
	sampling->task->debt -= sampling->task->debt > 0;
	scratch->debt -= scratch->debt > 0;
	if (sample->end != OPW_WALKING) {
		if (!write_to_lane(sampling, &output))
			write_record(context, scratch, output);
		return;
	}
	output += may_wake_daemon(scratch, sampling->task);
	scratch->uncopied = lowest_live_address(scratch);
	scratch->absent = 0;
#pragma nounroll
	for (int i = 0; i <= OPW_MAX_EXTRA_RECORDS; i++) {
		sample->part = i;
		append_snapshot(scratch);
		if (!write_record(context, scratch, output) || !sample->goes_on)
			break;
	}
}

/* Returning 1 has perf write its own sample. */
SEC("perf_event")
int on_overflow(void *context)
{
	struct sampling sampling;

	if (!begin(context, &sampling))
		return 0;
	struct scratch *scratch = sampling.scratch;

	if (settings.counted_events >> sampling.event & 1) {
		u32 index = sampling.index;
		struct opw_counters *counted = bpf_map_lookup_elem(&counters, &index);

		if (counted)
			counted->events++;
	}
	copy_interrupted_registers(context, scratch);
	scratch->record.sample.in_kernel = !trap_is_in(scratch, &arches[0]);
	if (scratch->record.sample.in_kernel) {
		if (!settings.has_btf)
			return 1;
		copy_user_registers(scratch);
	}
	scratch->record.sample.period = read_period(context);
	send(context, &sampling);
	return 0;
}

/* Programs on tracepoints and calls run at every event, so they count the period themselves. */
OPW_INLINE void count_event(void *context, struct sampling *sampling, bool in_kernel)
{
	u32 index = sampling->index;
	struct opw_counters *counted = bpf_map_lookup_elem(&counters, &index);
	struct scratch *scratch = sampling->scratch;

	if (!counted)
		return;
	__sync_fetch_and_add(&counted->events, 1);
	/* A call's program can be preempted, by a task that makes the same call. */
	__sync_fetch_and_add(&scratch->users, 1);
	if (++scratch->since_sample >= periods[sampling->event % OPW_MAX_EVENTS]) {
		scratch->since_sample = 0;
		if (*(volatile u32 *)&scratch->users == 1) {
			scratch->record.sample.in_kernel = in_kernel;
			copy_user_registers(scratch);
			send(context, sampling);
		} else {
			counted->busy++;
		}
	}
	__sync_fetch_and_add(&scratch->users, -1);
}

/* Returning 0 would hide the event from other tracers. */
SEC("tracepoint")
int on_tracepoint(void *context)
{
	struct sampling sampling;

	if (is_tracing && begin(context, &sampling))
		count_event(context, &sampling, true);
	return 1;
}

SEC("uprobe")
int on_call(void *context)
{
	struct sampling sampling;

	if (is_tracing && begin(context, &sampling))
		count_event(context, &sampling, false);
	return 1;
}
