/* Which import a PLT entry stands for. */
#include "libop/unwind/arm/arm.h"

#define RESERVED_SLOTS 3 /* of the GOT, for the dynamic linker */

static const char *const never_returning[] = {
	"_Exit",
	"_Unwind_Resume",
	"_ZSt9terminatev",
	"__assert_fail",
	"__cxa_end_cleanup",
	"__cxa_rethrow",
	"__cxa_throw",
	"__longjmp_chk",
	"__stack_chk_fail",
	"_exit",
	"_longjmp",
	"abort",
	"err",
	"errx",
	"exit",
	"longjmp",
	"pthread_exit",
	"quick_exit",
	"siglongjmp",
	"thrd_exit",
	"verr",
	"verrx",
	NULL,
};

/* An entry is "add ip, pc, #n", up to two "add ip, ip, #n", and "ldr pc, [ip, #n]!". */
static gboolean find_slot(OpTarget *target, guint64 address, guint32 *slot)
{
	*slot = address + 8;
	for (guint i = 0; i < 4; i++) {
		guint32 word = op_arm_code(target, address + 4 * i, 4);

		if (i && word >> 12 == 0xe5bcf) {
			*slot += word & 0xfff;
			return TRUE;
		}
		if (word >> 12 != (i ? 0xe28cc : ARM_ADD_IP_PC))
			break;
		*slot += arm_rotate(word & 0xff, 2 * arm_bits(word, 11, 8));
	}
	return FALSE;
}

gboolean op_arm_stub_never_returns(OpTarget *target, guint64 address)
{
	guint64 got, relocations, symbols, names, relocation, symbol;
	char name[24] = "";
	guint32 slot;

	if (!find_slot(target, address, &slot) || !op_target_dynamic(target, DT_PLTGOT, &got) ||
	    !op_target_dynamic(target, DT_JMPREL, &relocations) ||
	    !op_target_dynamic(target, DT_SYMTAB, &symbols) ||
	    !op_target_dynamic(target, DT_STRTAB, &names))
		return FALSE;
	relocation = relocations + ((slot - got) / 4 - RESERVED_SLOTS) * sizeof(Elf32_Rel);
	if (op_arm_data(target, relocation) != slot)
		return FALSE;
	symbol = symbols + ELF32_R_SYM(op_arm_data(target, relocation + 4)) * sizeof(Elf32_Sym);
	op_target_read(target, names + op_arm_data(target, symbol), name, sizeof(name) - 1);
	return g_strv_contains(never_returning, name);
}
