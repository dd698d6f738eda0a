/* Compares op_space_walk() with the shadow stack. */
#pragma once

#include "tests/oracle/maps.h"

typedef struct Judge Judge;

/* With `damage`, one word in so many is overwritten in the stack that the walker gets. */
Judge *judge_new(Tracee *tracee, const struct opw_arch *arch, Maps *maps, guint damage);
void judge_free(Judge *judge);

/* Walks from the shadow's current state. `data` is the judge. */
Answer judge_state(void *data);

/* Prints the totals as "key: number", then the `shown` worst places of each kind. */
void judge_report(Judge *judge, guint shown);
