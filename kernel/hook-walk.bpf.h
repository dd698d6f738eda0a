/*
 * Drives the walker in the kernel. Each step is a global function, which the verifier checks once
 * however often it is called; that needs neither bpf_loop nor tail calls.
 */
#pragma once

#include "kernel/hook-cache.bpf.h"
#include "kernel/hook-window.bpf.h"

#define STEPS_IN_A_RUN 16
#define FIRST_RUNS 16
#define STEPS_IN_A_ROUND 33

__noinline int step_over_signal(struct scratch *scratch, const struct opw_rule *rule)
{
	if (!scratch || !rule)
		return OPW_END_BAD_FRAME;
	return opw_step_signal(&arches[scratch->is_compat % 2], &scratch->cursor, rule,
	                       &(struct reader){ scratch });
}

OPW_INLINE u64 marked_pc(const struct opw_cursor *cursor)
{
	return cursor->pc | (cursor->is_caller ^ 1) * OPW_PC_NOT_A_CALL;
}

/* Every fact that is constant here is a branch or a load less in the walker's inlined step. */
OPW_INLINE bool step_plainly(struct scratch *scratch, struct opw_cursor *run,
                             const struct opw_rule *rule, u32 base_reg)
{
	const struct opw_abi abi = { .address_mask = UINT64_MAX,
		                     .code_mask = scratch->abi.code_mask,
		                     .word_size = HOST_WORD_SIZE,
		                     .sp = RUN_SP,
		                     .link = OPW_NO_REG,
		                     .frame_regs = { RUN_FRAME0, RUN_FRAME1 },
		                     .call_back = scratch->abi.call_back };
	const struct opw_rule plain = { .base_offset = rule->base_offset,
		                        .clobbers = rule->other_reg & ~(1 << RUN_SP),
		                        .base_reg = base_reg,
		                        .slots = { rule->slots[0], rule->slots[1], rule->slots[2] },
		                        .flags = OPW_SAVES_RETURN |
		                                 (rule->flags & SAVES_FRAME_REGS) };
	struct opw_cursor next = { .pc = run->pc,
		                   .known = run->known,
		                   .is_caller = run->is_caller,
		                   .regs = { run->regs[RUN_SP], run->regs[RUN_FRAME0],
		                             run->regs[RUN_FRAME1] } };
	struct window *window = &scratch->window;
	u64 base = run->regs[base_reg] + rule->base_offset;

	if (base % HOST_WORD_SIZE)
		return false;
	if (base - window->start > window->size || base + rule->base_addend < window->start) {
		window->wanted = base - HOST_WORD_SIZE;
		return false;
	}
	if (opw_step_frame(&abi, &next, &plain, &(struct reader){ scratch, true }) != OPW_WALKING)
		return false;
	run->pc = next.pc;
	run->is_caller = true;
	run->known = next.known;
	run->regs[RUN_SP] = next.regs[RUN_SP];
	run->regs[RUN_FRAME0] = next.regs[RUN_FRAME0];
	run->regs[RUN_FRAME1] = next.regs[RUN_FRAME1];
	return true;
}

/*
 * Walks on for as long as nothing is out of the ordinary, with the cursor in registers and without
 * a call, whose return the kernel's mitigations make as dear as two steps. Returns whether another
 * run would get further.
 */
__noinline int run_over_plain_frames(struct scratch *scratch)
{
	if (!scratch || scratch->abi.word_size != HOST_WORD_SIZE)
		return false;
	if (scratch->window.wanted)
		copy_into_window(scratch, scratch->window.wanted);

	struct opw_sample *sample = &scratch->record.sample;
	struct opw_cursor *cursor = &scratch->cursor;
	const u32 numbers[RUN_REGS] = { scratch->abi.sp % OPW_REGS,
		                        scratch->abi.frame_regs[0] % OPW_REGS,
		                        scratch->abi.frame_regs[1] % OPW_REGS };
	u64 *pcs = record_word(scratch, sample->kernel_count + sample->user_count);
	struct opw_cursor run = { .pc = cursor->pc, .is_caller = cursor->is_caller };
	u32 clobbers = 0, count = 0;

	if (!pcs || sample->user_count + STEPS_IN_A_RUN > settings.frame_limit)
		return false;
#pragma unroll
	for (int i = 0; i < RUN_REGS; i++) {
		run.regs[i] = cursor->regs[numbers[i]];
		run.known |= (cursor->known >> numbers[i] & 1) << i;
	}
#pragma nounroll
	for (; count < STEPS_IN_A_RUN; count++) {
		const struct opw_rule *rule = find_rule(scratch, &run);

		pcs[count] = marked_pc(&run);
		if (!rule)
			break;
		if (rule->kind == OPW_RULE_ENTRY) {
			sample->user_count += count + 1;
			sample->end = OPW_END_ENTRY;
			scratch->top = (run.regs[RUN_SP] + 7) & -8;
			return false;
		}
		if (rule->kind != RULE_PLAIN ||
		    !(__builtin_expect(rule->base_reg == numbers[RUN_SP], true)
		              ? step_plainly(scratch, &run, rule, RUN_SP)
		              : step_plainly(scratch, &run, rule, RUN_FRAME0)))
			break;
		clobbers |= rule->clobbers;
	}
	if (count == 0)
		return false;
	sample->user_count += count;
	cursor->pc = run.pc;
	cursor->is_caller = true;
	cursor->known &= ~(clobbers | opw_link_bit(&scratch->abi));
#pragma unroll
	for (int i = 0; i < RUN_REGS; i++) {
		cursor->regs[numbers[i]] = run.regs[i];
		cursor->known &= ~(1U << numbers[i]);
		cursor->known |= (run.known >> i & 1) << numbers[i];
	}
	return count == STEPS_IN_A_RUN || scratch->window.wanted;
}

/* Records the cursor's frame and moves to its caller. Returns whether the walk goes on. */
__noinline int step(struct scratch *scratch)
{
	if (!scratch || scratch->record.sample.end != OPW_WALKING)
		return false;
	struct opw_sample *sample = &scratch->record.sample;
	struct opw_cursor *cursor = &scratch->cursor;
	u64 *pc = record_word(scratch, sample->kernel_count + sample->user_count);
	enum opw_end end;

	if (!pc || sample->user_count == settings.frame_limit) {
		sample->end = OPW_END_DEPTH_LIMIT;
		return false;
	}
	const struct opw_rule *rule = find_rule(scratch, cursor);

	if (!rule)
		return false;
	sample->user_count++;
	if (rule->kind == OPW_RULE_FRAME || rule->kind == RULE_PLAIN) {
		*pc = marked_pc(cursor);
		end = opw_step_frame(&scratch->abi, cursor, rule, &(struct reader){ scratch });
	} else if (rule->kind == OPW_RULE_SIGNAL) {
		*pc = opw_frame_pc(&scratch->abi, cursor, rule) | OPW_PC_NOT_A_CALL;
		end = step_over_signal(scratch, rule);
	} else {
		*pc = marked_pc(cursor);
		end = opw_end_at(rule);
	}
	sample->end = end;
	return sample->end == OPW_WALKING;
}

__noinline int take_round_of_steps(struct scratch *scratch)
{
#pragma nounroll
	for (int i = 0; i < STEPS_IN_A_ROUND; i++) {
		if (!step(scratch))
			return false;
		run_over_plain_frames(scratch);
	}
	return true;
}

__noinline int take_all_steps(struct scratch *scratch)
{
#pragma nounroll
	for (int i = 0; i <= (OPW_MAX_CALLERS + 1) / STEPS_IN_A_ROUND; i++) {
		if (!take_round_of_steps(scratch))
			break;
	}
	return 0;
}

/* Leaves the sample's end at OPW_WALKING on a miss. Most stacks take only runs. */
OPW_INLINE void walk(struct scratch *scratch)
{
	scratch->window.size = 0;
	scratch->window.wanted = scratch->cursor.regs[scratch->abi.sp % OPW_REGS];
#pragma nounroll
	for (int i = 0; i < FIRST_RUNS && run_over_plain_frames(scratch); i++)
		continue;
	if (scratch->record.sample.end == OPW_WALKING)
		take_all_steps(scratch);
}
