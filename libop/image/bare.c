#include "libop/image/bare.h"

#include <sys/mman.h>

#include "libop/base/error.h"

static const char section_names[] = "\0.text\0.shstrtab";

static gboolean add_section(Elf *elf, GElf_Shdr header, const void *bytes)
{
	Elf_Scn *section = elf_newscn(elf);
	Elf_Data *data = elf_newdata(section);

	if (!data)
		return FALSE;
	data->d_buf = (void *)bytes;
	data->d_size = header.sh_size;
	data->d_align = 1;
	header.sh_addralign = 1;
	return gelf_update_shdr(section, &header);
}

static gboolean write_elf(Elf *elf, const OpBareCode *code)
{
	GElf_Ehdr header = {
		.e_ident = { [EI_CLASS] = code->is_64_bit ? ELFCLASS64 : ELFCLASS32,
		             [EI_DATA] = code->big_endian ? ELFDATA2MSB : ELFDATA2LSB },
		.e_type = ET_DYN,
		.e_machine = code->machine,
		.e_version = EV_CURRENT,
		.e_phoff = sizeof(GElf_Ehdr),
		.e_shoff = OP_BARE_CODE_OFFSET / 4,
		.e_shstrndx = 2,
	};
	GElf_Phdr segment = { .p_type = PT_LOAD,
		              .p_flags = PF_R | PF_X,
		              .p_offset = OP_BARE_CODE_OFFSET,
		              .p_vaddr = code->address,
		              .p_filesz = code->size,
		              .p_memsz = code->size };
	GElf_Shdr text = { .sh_name = 1,
		           .sh_type = SHT_PROGBITS,
		           .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
		           .sh_addr = code->address,
		           .sh_offset = OP_BARE_CODE_OFFSET,
		           .sh_size = code->size };
	GElf_Shdr names = { .sh_name = sizeof("\0.text"),
		            .sh_type = SHT_STRTAB,
		            .sh_offset = OP_BARE_CODE_OFFSET / 2,
		            .sh_size = sizeof(section_names) };

	elf_flagelf(elf, ELF_C_SET, ELF_F_LAYOUT);
	return gelf_newehdr(elf, header.e_ident[EI_CLASS]) && gelf_update_ehdr(elf, &header) &&
	       gelf_newphdr(elf, 1) && gelf_update_phdr(elf, 0, &segment) &&
	       add_section(elf, text, code->bytes) && add_section(elf, names, section_names) &&
	       elf_update(elf, ELF_C_WRITE) >= 0;
}

OpImage *op_image_from_code(const OpBareCode *code, const char *name, GError **error)
{
	g_auto(OpFd) fd = memfd_create("code", MFD_CLOEXEC);
	gboolean written;
	Elf *elf;

	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_WRITE, NULL);
	written = elf && write_elf(elf, code);
	elf_end(elf);
	if (!written) {
		op_fail(error, "cannot make an image of %s: %s", name, elf_errmsg(-1));
		return NULL;
	}
	return op_image_new(g_steal_fd(&fd), name, error);
}
