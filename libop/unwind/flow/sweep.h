/* Finds the functions around a page of code, with or without symbols, and settles their rules. */
#pragma once

#include "libop/unwind/flow/survey.h"

/*
 * Settles what it can of [start, end), which lies in the section [section_start, section_end).
 * Returns how far it went: past `end`, if a function reaches beyond.
 */
guint64 op_sweep(OpSurvey *survey, guint64 start, guint64 end, guint64 section_start,
                 guint64 section_end);
