#pragma once

/* Tunes malloc for one report. Call it first. */
void op_heap_prepare(void);
