#include "pp/import/core-search.h"

OpBytes op_core_read_dynamic(OpImage *image, guint8 buffer[OP_CORE_PAGE])
{
	const GElf_Phdr *segment = op_image_segment(image, PT_DYNAMIC);
	gsize size = segment ? op_image_read(image, segment->p_offset, buffer,
	                                     MIN(segment->p_filesz, OP_CORE_PAGE))
	                     : 0;

	return op_bytes(buffer, size, op_image_is_big_endian(image));
}

/* The entries that ld.so leaves alone, or moves by the bias, differ between almost any builds. */
static gboolean has_same_dynamic(const OpCore *core, OpImage *image, const OpLoaded *loaded)
{
	const GElf_Phdr *segment = op_image_segment(image, PT_DYNAMIC);
	const struct opw_abi *abi = &core->arch->abi;
	guint8 buffer[OP_CORE_PAGE];

	if (!segment)
		return !loaded->dynamic;
	guint64 address = (segment->p_vaddr + loaded->bias) & abi->address_mask;
	OpBytes file = op_core_read_dynamic(image, buffer);
	OpBytes memory = op_core_memory(core, address);

	while (op_bytes_left(&file) && op_bytes_left(&memory) >= op_bytes_left(&file)) {
		guint64 tag = op_bytes_uint(&file, abi->word_size);
		guint64 value = op_bytes_uint(&file, abi->word_size);
		gboolean has_tag = op_bytes_uint(&memory, abi->word_size) == tag;
		guint64 moved =
			(op_bytes_uint(&memory, abi->word_size) - value) & abi->address_mask;

		if (!has_tag || (moved && moved != loaded->bias && tag != DT_DEBUG))
			return FALSE;
	}
	return !loaded->dynamic || loaded->dynamic == address;
}

/* Compares the ELF header, if it was dumped, and the extent of the code. */
static gboolean has_same_text(const OpCore *core, OpImage *image, guint64 bias)
{
	guint8 header[sizeof(Elf32_Ehdr)] = { 0 };
	guint count;

	op_image_read(image, 0, header, sizeof(header));
	for (const GElf_Phdr *load = op_image_segments(image, &count); count--; load++) {
		guint64 start = (load->p_vaddr + bias) & core->arch->abi.address_mask;
		OpBytes memory = op_core_memory(core, start);
		const guint8 *dumped = op_bytes_take(&memory, sizeof(header));
		const GElf_Phdr *last = op_core_segment(core, start + load->p_filesz - 1);

		if (load->p_type != PT_LOAD || !load->p_filesz)
			continue;
		if (load->p_flags & PF_X && last && !(last->p_flags & PF_X))
			return FALSE;
		if (load->p_offset == 0 && dumped && memcmp(dumped, ELFMAG, SELFMAG) == 0 &&
		    memcmp(header, dumped, sizeof(header)) != 0)
			return FALSE;
	}
	return TRUE;
}

static guint64 program_bias(const OpCore *core, const OpImage *image)
{
	guint64 entry = op_core_auxv(core, AT_ENTRY);

	return entry ? (entry - op_image_header(image)->e_entry) & core->arch->abi.address_mask : 0;
}

static gboolean is_the_program(const OpCore *core, OpImage *image, OpLoaded *loaded)
{
	const GElf_Ehdr *header = op_image_header(image);
	guint64 headers = op_core_auxv(core, AT_PHNUM);

	loaded->bias = program_bias(core, image);
	return (!headers || headers == header->e_phnum) &&
	       (header->e_type == ET_DYN ? loaded->bias % OP_CORE_PAGE == 0 : loaded->bias == 0);
}

/* Opens the file at `place` under the name `path`, if it is code of the core's machine. */
static OpImage *open_code(const OpCore *core, const char *root, const char *place, const char *path)
{
	int fd = op_open_regular_in(root, place, NULL);
	g_autoptr(OpImage) image = fd < 0 ? NULL : op_image_new(fd, path, NULL);

	return image && op_image_arch(image) == core->arch &&
	                       op_image_is_big_endian(image) == core->big_endian &&
	                       op_image_header(image)->e_type != ET_CORE
	               ? g_steal_pointer(&image)
	               : NULL;
}

static char *beside_core(const OpCore *core, const char *path)
{
	g_autofree char *folder = g_path_get_dirname(op_image_path(core->image));

	return g_build_filename(folder, path, NULL);
}

static gboolean is_same_build(const OpCore *core, OpImage *image, const OpLoaded *loaded)
{
	return has_same_dynamic(core, image, loaded) && has_same_text(core, image, loaded->bias);
}

/* Looks where QEMU does, under the root and then outside it, and last beside the core. */
OpImage *op_core_search_linked(const OpCore *core, const char *root, OpLoaded *loaded)
{
	g_autofree char *name = g_path_get_basename(loaded->path);
	g_autofree char *relative = beside_core(core, loaded->path);
	g_autofree char *beside = beside_core(core, name);
	const char *places[][2] = { { root, loaded->path },
		                    { NULL, relative },
		                    { NULL, loaded->path },
		                    { NULL, beside },
		                    { root, name } };

	for (gsize i = 0; i < G_N_ELEMENTS(places); i++) {
		g_autofree char *path =
			g_canonicalize_filename(places[i][1], places[i][0] ? "/" : NULL);
		g_autoptr(OpImage) image = open_code(core, places[i][0], path, path);

		if (image && (!loaded->is_program || is_the_program(core, image, loaded)) &&
		    is_same_build(core, image, loaded))
			return g_steal_pointer(&image);
	}
	return NULL;
}

OpImage *op_core_search_listed(const OpCore *core, const char *root, const OpCoreMapping *first,
                               OpLoaded *loaded)
{
	g_autofree char *name = g_path_get_basename(loaded->path);
	g_autofree char *beside = beside_core(core, name);
	const char *places[][2] = { { root, loaded->path },
		                    { NULL, loaded->path },
		                    { NULL, beside } };
	guint64 address;

	for (gsize i = 0; i < G_N_ELEMENTS(places); i++) {
		g_autoptr(OpImage) image =
			open_code(core, places[i][0], places[i][1], loaded->path);

		if (!image || !op_image_matches(image, &loaded->build_id))
			continue;
		if (loaded->build_id.kind ||
		    !op_image_offset_to_address(image, first->offset, &address))
			return g_steal_pointer(&image);
		loaded->bias = (first->start - address) & core->arch->abi.address_mask;
		if (is_same_build(core, image, loaded))
			return g_steal_pointer(&image);
	}
	return NULL;
}
