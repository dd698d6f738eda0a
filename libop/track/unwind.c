/* Makes stacks from what perf's own samples hold. */
#include "libop/base/arch.h"
#include "libop/track/jit.h"
#include "libop/track/tracker-private.h"

#define PERF_REGS 64

const struct opw_arch *op_tracker_arch(const OpTracker *tracker, const OpProcess *process)
{
	const OpImage *program = process->application ? process->application->image : NULL;

	return program && op_image_arch(program) ? op_image_arch(program) : tracker->setup.arch;
}

typedef struct {
	OpTracker *tracker;
	OpProcess *process;
	guint64 time;
} Walk;

static void find_generated_rule(void *data, const OpMapping *mapping,
                                const struct opw_cursor *cursor, struct opw_rule *rule)
{
	const Walk *walk = data;

	if (mapping->code->info.kind == OP_IMAGE_ANON)
		*rule = op_jit_rule(op_jit_of(walk->process, walk->tracker->setup.writer, TRUE),
		                    op_tracker_arch(walk->tracker, walk->process), mapping, cursor,
		                    walk->time);
}

void op_tracker_walk(OpTracker *tracker, OpProcess *process, struct opw_cursor *cursor,
                     const OpMemory *memory, guint64 time, OpStack *stack)
{
	Walk walk = { tracker, process, time };

	op_space_set_generated(process->space, tracker->setup.is_live ? find_generated_rule : NULL,
	                       &walk);
	stack->end =
		op_space_walk(process->space, op_tracker_arch(tracker, process), cursor, memory,
	                      stack->user, &stack->user_count, tracker->setup.callers + 1);
	op_space_set_generated(process->space, NULL, NULL);
}

/* Fills in the kernel part, and returns the user part. */
static OpBytes split_callchain(const OpRecord *record, OpStack *stack)
{
	OpBytes chain = record->sample.callchain;

	stack->kernel_count = 0;
	while (op_bytes_left(&chain)) {
		guint64 address = op_bytes_uint(&chain, 8);

		if (address == PERF_CONTEXT_USER)
			break;
		if (address < PERF_CONTEXT_MAX && stack->kernel_count < OPW_MAX_KERNEL_FRAMES)
			stack->kernel[stack->kernel_count++] = address;
	}
	if (record->in_kernel && !stack->kernel_count)
		stack->kernel[stack->kernel_count++] = record->sample.ip;
	return chain;
}

/* The sample has only the registers that the event asked for; the layout counts all of them. */
static gboolean load_cursor(const struct opw_arch *arch, const OpRecord *record, guint64 mask,
                            struct opw_cursor *cursor)
{
	OpBytes packed = record->sample.regs;
	guint64 regs[PERF_REGS] = { 0 };
	struct opw_layout layout = arch->perf;

	for (guint64 rest = mask; rest; rest &= rest - 1)
		regs[__builtin_ctzll(rest)] = op_bytes_uint(&packed, 8);
	for (guint reg = 0; reg < arch->reg_count; reg++) {
		if (layout.regs[reg] != OPW_NO_REG && !(mask >> layout.regs[reg] & 1))
			layout.regs[reg] = OPW_NO_REG;
	}
	if (!layout.slot_size || !(mask >> layout.pc & 1))
		return FALSE;
	op_arch_load_cursor(arch, &layout,
	                    op_bytes(regs, sizeof(regs), G_BYTE_ORDER == G_BIG_ENDIAN), cursor);
	/* The kernel's I/O workers belong to a process but never run its code. */
	return cursor->pc != 0 || !record->in_kernel;
}

/* The kernel followed frame pointers blindly, so its chain holds only while it passes calls. */
static void take_user_chain(OpTracker *tracker, const OpProcess *process, OpBytes chain,
                            OpStack *stack)
{
	const struct opw_abi *abi = &op_tracker_arch(tracker, process)->abi;
	const OpMapping *mapping = NULL;

	stack->end = OPW_END_IMPORTED;
	stack->user[stack->user_count++] = op_bytes_uint(&chain, 8) & abi->code_mask;
	while (op_bytes_left(&chain) && stack->user_count <= tracker->setup.callers) {
		guint64 pc = (op_bytes_uint(&chain, 8) & abi->code_mask) - abi->call_back;

		mapping = op_space_find_near(process->space, mapping, pc);
		if (!mapping || !op_space_is_call(process->space, abi, mapping, pc, 0))
			break;
		stack->user[stack->user_count++] = pc;
	}
}

/* The pc is after the instruction, or still on it. Any other way into the kernel saves all. */
static gboolean may_be_in_system_call(const OpProcess *process, const struct opw_trap *trap,
                                      guint64 pc)
{
	const OpMapping *mapping = op_space_find(process->space, pc);
	guint32 words[2];

	return !mapping || !mapping->code->image ||
	       op_image_read(mapping->code->image, op_mapping_offset(mapping, pc) - sizeof(*words),
	                     words, sizeof(words)) < sizeof(words) ||
	       (words[0] & trap->call_mask) == trap->call_value ||
	       (words[1] & trap->call_mask) == trap->call_value;
}

static OpHole walk_snapshot(OpTracker *tracker, OpProcess *process, const OpRecord *record,
                            struct opw_cursor *cursor, gsize room, OpStack *stack)
{
	const OpBytes *copy = &record->sample.stack;
	const struct opw_arch *arch = op_tracker_arch(tracker, process);
	guint64 sp = cursor->regs[arch->abi.sp], missed = 0;
	OpPiece piece = { sp, copy->at, op_bytes_left(copy) };
	OpMemory memory = { &piece, 1, copy->big_endian, .is_cut = TRUE, .missed = &missed };

	if (record->in_kernel && arch->trap.unsaved &&
	    may_be_in_system_call(process, &arch->trap, cursor->pc))
		cursor->known &= ~arch->trap.unsaved;
	op_tracker_walk(tracker, process, cursor, &memory, record->time, stack);
	if (!opw_end_is_truncated(stack->end) || missed < sp + piece.size || missed >= sp + room)
		return (OpHole){ 0 };
	return (OpHole){ sp + piece.size, missed + 1 - sp - piece.size };
}

OpHole op_tracker_unwind(OpTracker *tracker, OpProcess *process, const OpRecord *record,
                         const struct perf_event_attr *attr, OpStack *stack)
{
	const struct opw_arch *arch = op_tracker_arch(tracker, process);
	const OpSampleRecord *sample = &record->sample;
	OpBytes user_chain = split_callchain(record, stack);
	struct opw_cursor cursor;

	stack->user_count = 0;
	if (sample->regs_abi && attr->sample_type & PERF_SAMPLE_STACK_USER &&
	    load_cursor(arch, record, attr->sample_regs_user, &cursor))
		return walk_snapshot(tracker, process, record, &cursor, attr->sample_stack_user,
		                     stack);
	if (op_bytes_left(&user_chain)) {
		take_user_chain(tracker, process, user_chain, stack);
	} else if (!record->in_kernel) {
		stack->user[stack->user_count++] = sample->ip;
		stack->end = OPW_END_NO_USER_STACK;
	} else {
		stack->end = process->application ? OPW_END_NO_USER_STACK : OPW_END_KERNEL_THREAD;
	}
	return (OpHole){ 0 };
}
