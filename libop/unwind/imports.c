/* Which import a slot of the GOT stands for. */
#include "libop/unwind/source.h"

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

gboolean op_import_never_returns(OpTarget *target, guint64 slot)
{
	guint word = op_target_arch(target)->abi.word_size;
	/* ARM has Elf32_Rel, and arm64 Elf64_Rela. */
	gsize size = word == 4 ? sizeof(Elf32_Rel) : sizeof(Elf64_Rela);
	guint64 got, relocations, symbols, names, info;
	guint8 buffer[sizeof(Elf64_Rela)];
	char name[24] = "";
	OpBytes bytes;

	if (!op_target_dynamic(target, DT_PLTGOT, &got) ||
	    !op_target_dynamic(target, DT_JMPREL, &relocations) ||
	    !op_target_dynamic(target, DT_SYMTAB, &symbols) ||
	    !op_target_dynamic(target, DT_STRTAB, &names))
		return FALSE;
	bytes = op_target_read(target, relocations + ((slot - got) / word - RESERVED_SLOTS) * size,
	                       buffer, size);
	if (op_bytes_uint(&bytes, word) != slot)
		return FALSE;
	info = op_bytes_uint(&bytes, word);
	symbols += word == 4 ? ELF32_R_SYM(info) * sizeof(Elf32_Sym)
	                     : ELF64_R_SYM(info) * sizeof(Elf64_Sym);
	bytes = op_target_read(target, symbols, buffer, 4);
	op_target_read(target, names + op_bytes_uint(&bytes, 4), name, sizeof(name) - 1);
	return g_strv_contains(never_returning, name);
}
