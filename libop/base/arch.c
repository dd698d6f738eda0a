#include "libop/base/arch.h"

#include <elf.h>
#include <fnmatch.h>
#include <sys/personality.h>
#include <sys/utsname.h>

#include "kernel/arch/arm/arch.h"
#include "kernel/arch/arm64/arch.h"
#include "kernel/arch/metag/arch.h"
#include "kernel/arch/mips/arch.h"
#include "kernel/arch/x86/arch.h"

static const struct {
	const struct opw_arch *arch;
	guint elf_machine;
	const char *uname; /* a pattern; the first match counts */
	const struct opw_arch *compat;
} architectures[] = {
	{ &opw_arch_x86_64, EM_X86_64, "x86_64", &opw_arch_i386 },
	{ &opw_arch_i386, EM_386, "i?86", NULL },
	{ &opw_arch_arm64, EM_AARCH64, "aarch64*", &opw_arch_arm },
	{ &opw_arch_arm, EM_ARM, "arm*", NULL },
	{ &opw_arch_mips64, EM_MIPS, "mips64", &opw_arch_mips },
	{ &opw_arch_mips, EM_MIPS, "mips", NULL },
	{ &opw_arch_metag, EM_METAG, "metag", NULL },
};

const struct opw_arch *op_arch_from_elf(guint machine, gboolean is_64_bit)
{
	for (gsize i = 0; i < G_N_ELEMENTS(architectures); i++) {
		if (architectures[i].elf_machine == machine &&
		    architectures[i].arch->abi.word_size == (is_64_bit ? 8 : 4))
			return architectures[i].arch;
	}
	return NULL;
}

const struct opw_arch *op_arch_from_uname(const char *machine)
{
	for (gsize i = 0; i < G_N_ELEMENTS(architectures); i++) {
		if (fnmatch(architectures[i].uname, machine, 0) == 0)
			return architectures[i].arch;
	}
	return NULL;
}

const struct opw_arch *op_arch_of_kernel(void)
{
	struct utsname system;
	/* Under linux32, uname names the 32-bit machine. */
	int persona = personality(PER_LINUX);

	uname(&system);
	personality(persona);
	return op_arch_from_uname(system.machine);
}

const struct opw_arch *op_arch_compat(const struct opw_arch *arch)
{
	for (gsize i = 0; i < G_N_ELEMENTS(architectures); i++) {
		if (architectures[i].arch == arch)
			return architectures[i].compat;
	}
	return NULL;
}

guint64 op_arch_code_mask(const struct opw_arch *arch, guint64 highest)
{
	const guint64 narrowest = (1ULL << 36) - 1;

	if (arch != &opw_arch_arm64)
		return arch->abi.code_mask;
	return arch->abi.code_mask & G_MAXUINT64 >> __builtin_clzll(highest | narrowest);
}

static gboolean read_slot(const struct opw_layout *layout, OpBytes block, guint slot, u64 *value)
{
	op_bytes_take(&block, slot * layout->slot_size);
	*value = op_bytes_uint(&block, layout->slot_size);
	return !block.overrun;
}

gboolean op_arch_load_cursor(const struct opw_arch *arch, const struct opw_layout *layout,
                             OpBytes block, struct opw_cursor *cursor)
{
	u64 value;

	*cursor = (struct opw_cursor){ 0 };
	if (!read_slot(layout, block, layout->pc, &value))
		return FALSE;
	cursor->pc = value & arch->abi.code_mask;
	for (guint reg = 0; reg < arch->reg_count; reg++) {
		if (layout->regs[reg] == OPW_NO_REG)
			continue;
		if (!read_slot(layout, block, layout->regs[reg], &value))
			return FALSE;
		opw_cursor_set(cursor, reg, value & arch->abi.address_mask);
	}
	return TRUE;
}
