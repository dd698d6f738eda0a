/* The numbers by which OProfile's sample files name a CPU, for the architectures of opwalk. */
#include "pp/import/oprofile-file.h"

static const struct {
	const char *type;
	const char *name;
} cpus[] = {
	[0] = { "i386/ppro", "Pentium Pro" },
	[1] = { "i386/pii", "PII" },
	[2] = { "i386/piii", "PIII" },
	[3] = { "i386/athlon", "Athlon" },
	[4] = { "timer", "CPU with timer interrupt" },
	[5] = { "i386/p4", "P4 / Xeon" },
	[6] = { "x86-64/hammer", "AMD64 processors" },
	[7] = { "i386/p4-ht", "P4 / Xeon with 2 hyper-threads" },
	[9] = { "i386/p6_mobile", "Pentium M (P6 core)" },
	[10] = { "arm/xscale1", "ARM/XScale PMU1" },
	[11] = { "arm/xscale2", "ARM/XScale PMU2" },
	[16] = { "mips/20K", "MIPS 20K" },
	[17] = { "mips/24K", "MIPS 24K" },
	[18] = { "mips/25K", "MIPS 25K" },
	[19] = { "mips/34K", "MIPS 34K" },
	[20] = { "mips/5K", "MIPS 5K" },
	[21] = { "mips/r10000", "MIPS R10000" },
	[22] = { "mips/r12000", "MIPS R12000" },
	[23] = { "mips/rm7000", "QED RM7000" },
	[24] = { "mips/rm9000", "PMC-Sierra RM9000" },
	[25] = { "mips/sb1", "Sibyte SB1" },
	[26] = { "mips/vr5432", "NEC VR5432" },
	[27] = { "mips/vr5500", "NEC VR5500" },
	[30] = { "i386/core", "Core Solo / Duo" },
	[32] = { "i386/core_2", "Core 2" },
	[35] = { "x86-64/family10", "AMD64 family10" },
	[36] = { "arm/mpcore", "ARM 11MPCore" },
	[37] = { "arm/armv6", "ARM V6 PMU" },
	[40] = { "arm/armv7", "ARM Cortex-A8" },
	[41] = { "i386/arch_perfmon", "Intel Architectural Perfmon" },
	[42] = { "x86-64/family11h", "AMD64 family11h" },
	[44] = { "i386/core_i7", "Intel Core/i7" },
	[45] = { "i386/atom", "Intel Atom" },
	[46] = { "mips/loongson2", "Loongson2" },
	[47] = { "i386/nehalem", "Intel Nehalem microarchitecture" },
	[48] = { "arm/armv7-ca9", "ARM Cortex-A9" },
	[49] = { "mips/74K", "MIPS 74K" },
	[50] = { "mips/1004K", "MIPS 1004K" },
	[51] = { "x86-64/family12h", "AMD64 family12h" },
	[52] = { "x86-64/family14h", "AMD64 family14h" },
	[53] = { "x86-64/family15h", "AMD64 family15h" },
	[54] = { "i386/westmere", "Intel Westmere microarchitecture" },
	[55] = { "arm/armv7-scorpion", "ARMv7 Scorpion" },
	[56] = { "arm/armv7-scorpionmp", "ARMv7 ScorpionMP" },
	[57] = { "i386/sandybridge", "Intel Sandy Bridge microarchitecture" },
	[63] = { "i386/ivybridge", "Intel Ivy Bridge microarchitecture" },
	[64] = { "arm/armv7-ca5", "ARM Cortex-A5" },
	[65] = { "arm/armv7-ca7", "ARM Cortex-A7" },
	[66] = { "arm/armv7-ca15", "ARM Cortex-A15" },
	[67] = { "i386/haswell", "Intel Haswell microarchitecture" },
	[69] = { "x86-64/generic", "AMD64 generic" },
	[74] = { "i386/silvermont", "Intel Silvermont microarchitecture" },
	[75] = { "arm/armv7-krait", "ARMv7 Krait" },
	[76] = { "arm/armv8-xgene", "APM X-Gene" },
	[77] = { "i386/broadwell", "Intel Broadwell microarchitecture" },
	[78] = { "arm/armv8-ca57", "ARM Cortex-A57" },
	[79] = { "arm/armv8-ca53", "ARM Cortex-A53" },
	[80] = { "i386/skylake", "Intel Skylake microarchitecture" },
	[81] = { "i386/goldmont", "Intel Goldmont microarchitecture" },
	[83] = { "arm/armv7-ca17", "ARM Cortex-A17" },
	[85] = { "i386/knightslanding", "Intel Knights Landing" },
};

/* Version 1.0 dropped these, and closed the gaps. */
static const guint8 dropped[] = { 5, 7, 8, 9, 12, 13, 14, 15, 43, 45, 50, 55 };

static guint32 current_number(const OpOdb *odb)
{
	guint32 number = odb->cpu_type;

	for (gsize i = 0; odb->version < OP_ODB_VERSION_1_0 && i < G_N_ELEMENTS(dropped); i++) {
		if (odb->cpu_type == dropped[i])
			return G_MAXUINT32;
		number -= odb->cpu_type > dropped[i];
	}
	return number;
}

void op_odb_describe_cpu(const OpOdb *odb, OpRunInfo *run)
{
	guint32 number = current_number(odb);
	gboolean is_known = number < G_N_ELEMENTS(cpus) && cpus[number].type;

	run->cpu_type = is_known ? cpus[number].type : "unknown";
	run->cpu_name = is_known ? cpus[number].name : "unknown";
	run->cpu_khz = odb->mhz > 0 && odb->mhz < 1e6 ? odb->mhz * 1000 + 0.5 : 0;
}
