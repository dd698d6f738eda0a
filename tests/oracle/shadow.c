#include "tests/oracle/shadow.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define X86_LONGEST 15
#define MIPS_T7 15
#define MIPS_T9 25
/* No instruction both jumps and takes this much stack; every signal frame does. */
#define SMALLEST_SIGNAL_FRAME 256

static u64 mix(u64 hash, u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

static u64 read_number(const Shadow *shadow, const ShadowHost *host, u64 address, u32 size)
{
	u8 bytes[8] = { 0 };
	u64 value = 0;

	host->read(host->data, address, bytes, size);
	for (u32 i = 0; i < size; i++)
		value = value << 8 | bytes[shadow->big_endian ? i : size - 1 - i];
	return value;
}

static u64 sp_of(const Shadow *shadow, const State *state)
{
	return state->regs[shadow->sp_reg];
}

static u64 chain_of(const Shadow *shadow)
{
	return shadow->depth ? shadow->frames[shadow->depth - 1].chain : 1;
}

static void push(Shadow *shadow, u64 pc, u64 sp, bool is_interrupted)
{
	u64 chain = mix(chain_of(shadow), pc + is_interrupted);

	if (shadow->depth == OPW_MAX_CALLERS) {
		fputs("the shadow stack is full\n", stderr);
		abort();
	}
	shadow->frames[shadow->depth++] = (ShadowFrame){ pc, sp, chain, is_interrupted };
}

/* Pushes the frame of a function that has just been entered. */
static void push_entered(Shadow *shadow, const State *next, const ShadowHost *host)
{
	u64 sp = sp_of(shadow, next);

	if (shadow->family == FAMILY_X86)
		push(shadow, read_number(shadow, host, sp, shadow->word_size),
		     sp + shadow->word_size, false);
	else
		push(shadow, next->regs[shadow->link_reg] & ~1ULL, sp, false);
}

/* The address after the last instruction. On x86 it is right only for a system call. */
static u64 fall_through(const Shadow *shadow, const ShadowHost *host)
{
	const State *last = &shadow->state;

	if (shadow->family == FAMILY_X86)
		return last->pc + 2;
	if (last->is_thumb && read_number(shadow, host, last->pc, 2) < 0xe800)
		return last->pc + 2;
	return last->pc + 4;
}

static bool has_jumped(const Shadow *shadow, const State *next, const ShadowHost *host)
{
	if (shadow->family == FAMILY_X86)
		return next->pc - shadow->state.pc > X86_LONGEST;
	return next->pc != fall_through(shadow, host);
}

/* A push can store a nearby address too: a handler saves what it had when it was interrupted. */
static bool x86_is_call(const Shadow *shadow, const ShadowHost *host, u64 pc)
{
	static const u8 prefixes[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3 };
	u8 opcode;

	do
		opcode = read_number(shadow, host, pc++, 1);
	while (memchr(prefixes, opcode, sizeof(prefixes)) ||
	       (shadow->word_size == 8 && (opcode & 0xf0) == 0x40));
	return opcode == 0xe8 ||
	       (opcode == 0xff && (read_number(shadow, host, pc, 1) & 0x38) == 0x10);
}

static bool x86_has_called(const Shadow *shadow, const State *next, const ShadowHost *host)
{
	u64 sp = sp_of(shadow, next), pushed;

	if (sp != sp_of(shadow, &shadow->state) - shadow->word_size)
		return false;
	pushed = read_number(shadow, host, sp, shadow->word_size);
	if (pushed - shadow->state.pc - 2 > X86_LONGEST - 2 ||
	    !x86_is_call(shadow, host, shadow->state.pc))
		return false;
	if (pushed != next->pc)
		return true;
	/* A call of the next instruction, if that is a pop, only fetches the pc. */
	return read_number(shadow, host, shadow->state.pc, 1) == 0xe8 &&
	       (read_number(shadow, host, next->pc, 1) & 0xf8) != 0x58;
}

/* A MIPS stub enters the lazy binder by jalr, but the binder returns to the address in t7. */
static bool mips_is_in_stub(const Shadow *shadow, const State *next)
{
	const ShadowFrame *top = shadow->frames + shadow->depth - 1;

	return shadow->depth && next->regs[MIPS_T7] == top->pc && sp_of(shadow, next) == top->sp;
}

static bool has_called(const Shadow *shadow, const State *next, const ShadowHost *host)
{
	const State *last = &shadow->state;
	u64 link, after;

	if (shadow->family == FAMILY_X86)
		return x86_has_called(shadow, next, host);
	/* Only a call at this very place can have put the address after it in the link register. */
	link = next->regs[shadow->link_reg];
	after = fall_through(shadow, host);
	if (shadow->family != FAMILY_MIPS)
		return link == (after | last->is_thumb) &&
		       (next->pc != after || link != last->regs[shadow->link_reg]);
	if (!last->in_delay_slot || link != after || mips_is_in_stub(shadow, next))
		return false;
	/* A bal to the next instruction only fetches the pc, unless it stands for a jalr t9. */
	return next->pc != after || next->regs[MIPS_T9] == after ||
	       read_number(shadow, host, last->pc - 4, 4) >> 26 != 1;
}

static bool has_taken_signal(const Shadow *shadow, const State *next, bool jumped)
{
	return (jumped || shadow->is_interrupted) && !shadow->state.in_delay_slot &&
	       sp_of(shadow, next) + SMALLEST_SIGNAL_FRAME <= sp_of(shadow, &shadow->state);
}

static void note_landing(Shadow *shadow, u64 key)
{
	shadow->landings[key % LANDINGS].key = key;
	shadow->landings[key % LANDINGS].depth = shadow->depth;
}

/* The stack pointer alone can leave a frame too many, where calls push their arguments. */
static void land_from_longjmp(Shadow *shadow, u64 key, u64 sp)
{
	typeof(&shadow->landings[0]) landing = &shadow->landings[key % LANDINGS];

	shadow->is_leaving = false;
	while (shadow->depth && shadow->frames[shadow->depth - 1].sp <= sp)
		shadow->depth--;
	if (landing->key == key && landing->depth < shadow->depth)
		shadow->depth = landing->depth;
}

static void follow(Shadow *shadow, const State *next, const ShadowHost *host)
{
	const ShadowFrame *top = shadow->depth ? &shadow->frames[shadow->depth - 1] : NULL;
	bool jumped = has_jumped(shadow, next, host);
	u64 sp = sp_of(shadow, next), place = mix(mix(0, next->pc), sp);

	if (has_taken_signal(shadow, next, jumped)) {
		push(shadow, shadow->is_interrupted ? shadow->state.pc : fall_through(shadow, host),
		     sp_of(shadow, &shadow->state), true);
		push_entered(shadow, next, host);
		shadow->signals++;
	} else if (shadow->is_leaving) {
		if (jumped)
			land_from_longjmp(shadow, place, sp);
	} else if (has_called(shadow, next, host)) {
		push_entered(shadow, next, host);
	} else if (top && next->pc == top->pc && sp >= top->sp) {
		/* Beyond the frame's sp too: an i386 function may pop an argument. */
		shadow->depth--;
		note_landing(shadow, place);
	} else if (top && sp > top->sp) {
		shadow->is_leaving = true;
	}
}

static void count_verdict(Shadow *shadow, const ShadowHost *host)
{
	u64 key = mix(mix(chain_of(shadow), shadow->state.pc), shadow->state.in_delay_slot);
	typeof(&shadow->seen[0]) seen = &shadow->seen[key % SEEN_STATES];

	if (seen->key != key) {
		seen->key = key;
		seen->visits = 0;
	}
	seen->visits++;
	if ((seen->visits & (seen->visits - 1)) == 0)
		seen->answer = host->judge(host->data);
	shadow->verdicts[seen->answer.verdict]++;
	shadow->finding_steps[seen->answer.finding]++;
}

static bool wants_interrupt(Shadow *shadow)
{
	if (!shadow->interrupt_every || !shadow->signals || shadow->state.in_delay_slot)
		return false;
	shadow->random = mix(shadow->random, shadow->steps);
	return shadow->random % shadow->interrupt_every == 0;
}

bool shadow_step(Shadow *shadow, const State *next, const ShadowHost *host)
{
	if (shadow->steps++ == 0)
		shadow->first_sp = sp_of(shadow, next);
	else if (next->pc != shadow->state.pc ||
	         sp_of(shadow, next) != sp_of(shadow, &shadow->state))
		follow(shadow, next, host);
	shadow->state = *next;
	shadow->is_interrupted = false;
	if (shadow->is_leaving)
		return false;
	count_verdict(shadow, host);
	shadow->is_interrupted = wants_interrupt(shadow);
	return shadow->is_interrupted;
}
