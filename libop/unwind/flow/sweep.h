/* Finds the functions around a page of code, with or without symbols, and settles their rules. */
#pragma once

#include "libop/unwind/flow/survey.h"

/*
 * Settles what it can of `wanted`, which lies in `section`. Returns what it has covered: more, if a
 * function reaches beyond.
 */
OpCodeRange op_sweep(OpSurvey *survey, OpCodeRange wanted, OpCodeRange section);
