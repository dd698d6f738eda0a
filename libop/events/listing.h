/* A CPU's events, as ophelp prints them. For the host, only those that its kernel accepts. */
#pragma once

#include "libop/events/cpu.h"

void op_cpu_print_events(OpCpu *cpu);
void op_cpu_print_events_xml(OpCpu *cpu);
