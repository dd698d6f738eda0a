/*
 * The true stack of a thread, kept by watching it run one instruction at a time. It reads no
 * unwind table and shares no decoder with the product: calls, returns and signals are told from
 * what an instruction did to the registers.
 */
#pragma once

#include "kernel/cursor.h"

typedef enum {
	FAMILY_X86,
	FAMILY_ARM,
	FAMILY_ARM64,
	FAMILY_MIPS,
} Family;

/* A thread, just before an instruction. */
typedef struct {
	u64 pc;
	u64 regs[OPW_REGS]; /* by DWARF number */
	bool is_thumb;
	bool in_delay_slot;
} State;

typedef struct {
	u64 pc;    /* where the thread goes on when the frame ends */
	u64 sp;    /* and with what stack pointer */
	u64 chain; /* a hash of the pcs from the outermost frame to this one */
	bool is_interrupted;
} ShadowFrame;

typedef enum {
	VERDICT_COMPLETE,
	VERDICT_TRUNCATED,
	VERDICT_FALSE,
	VERDICTS
} Verdict;

/* The judge's answer. `finding` numbers the place at fault, and is 0 for a complete stack. */
typedef struct {
	u32 verdict;
	u32 finding;
} Answer;

#define MAX_FINDINGS 16384
#define LANDINGS 4096
#define SEEN_STATES (1 << 17)

/* Holds no pointers, so that it can be shared with the probe inside QEMU. */
typedef struct {
	/* Set before the run. */
	Family family;
	u32 word_size;
	u32 sp_reg;
	u32 link_reg;
	bool big_endian;
	u64 host_base;       /* where the program's address 0 lies in the traced process */
	u32 interrupt_every; /* instructions between injected signals, on average; or 0 */
	u64 random;

	State state;
	u64 first_sp;
	u32 depth;
	bool is_leaving;     /* in a longjmp that has switched stacks but not yet jumped */
	bool is_interrupted; /* a signal comes before `state` runs */
	ShadowFrame frames[OPW_MAX_CALLERS];
	struct {
		u64 key;
		u32 depth;
	} landings[LANDINGS]; /* of recent returns: a longjmp goes where setjmp once returned */

	u64 steps;
	u64 signals;
	u64 verdicts[VERDICTS];
	u64 finding_steps[MAX_FINDINGS];
	struct {
		u64 key;
		u64 visits;
		Answer answer;
	} seen[SEEN_STATES];
} Shadow;

/* What a back end supplies. `read` takes the program's addresses. */
typedef struct {
	bool (*read)(void *data, u64 address, void *buffer, u32 size);
	Answer (*judge)(void *data);
	void *data;
} ShadowHost;

/*
 * Moves on to `next` and counts a verdict for it. A state with the same pc and callers as an
 * earlier one is walked again only on its 2nd, 4th, 8th... visit. Returns whether to send the
 * thread SIGUSR1 now, which is never before the program has itself raised a signal.
 */
bool shadow_step(Shadow *shadow, const State *next, const ShadowHost *host);
