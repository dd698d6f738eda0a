/* Compares op_space_walk() with the shadow stack. */
#pragma once

#include "tests/oracle/maps.h"

typedef struct Judge Judge;

/* What is done to the copy of the stack before each walk. */
typedef struct {
	int one_word_in; /* gets noise; or 0 */
	int swaps_returns;
} Damage;

Judge *judge_new(Tracee *tracee, const struct opw_arch *arch, Maps *maps, Damage damage);
void judge_free(Judge *judge);

/* Walks from the shadow's current state. `data` is the judge. */
Answer judge_state(void *data);

/* Prints the totals as "key: number", then the `shown` worst places of each kind. */
void judge_report(Judge *judge, guint shown);
