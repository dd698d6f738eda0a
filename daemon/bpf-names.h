/* Names for samples in BPF programs, whose ends /proc/kallsyms does not tell. */
#pragma once

#include "libop/track/kernel.h"

/* For those that are loaded now. Records tell of later ones. */
void op_name_bpf_programs(OpKernel *kernel);
