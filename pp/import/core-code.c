#include "pp/import/core-code.h"

#include <inttypes.h>

#include "libop/image/bare.h"
#include "pp/import/core-search.h"

#define MAX_VDSO (1 << 20)
#define MAX_LIBRARIES 4096
#define DELETED " (deleted)"

/* Takes `image`, which may be NULL. The table keeps the reference. */
static OpCode *intern(const OpCoreCode *code, OpImageKind kind, const char *path, OpImage *image,
                      const OpIdentity *identity)
{
	g_autofree char *id = op_identity_to_string(identity);
	g_autofree char *key = g_strdup_printf("%d %s %s", image != NULL, id, path);
	OpCode *known = g_hash_table_lookup(code->codes, key);

	if (known) {
		op_image_free(image);
		return known;
	}
	known = op_code_new(kind, path, image, code->import->root);
	known->info.identity = *identity;
	g_hash_table_insert(code->codes, g_steal_pointer(&key), known);
	return known;
}

static OpCode *intern_image(const OpCoreCode *code, OpImage *image)
{
	return intern(code, OP_IMAGE_FILE, op_image_path(image), image, op_image_identity(image));
}

/* Without a build id, it gets an identity that no file has, lest a report use the wrong one. */
static OpCode *intern_missing(const OpCoreCode *code, const OpLoaded *loaded)
{
	static const OpIdentity unmatched = { OP_IDENTITY_HASH, 16 };

	return intern(code, OP_IMAGE_FILE, loaded->path, NULL,
	              loaded->build_id.kind ? &loaded->build_id : &unmatched);
}

void op_core_map_file(const OpCoreCode *code, OpCode *file, guint64 bias)
{
	guint count;

	for (const GElf_Phdr *load = op_image_segments(file->image, &count); count--; load++) {
		guint64 start = (load->p_vaddr + bias) & code->core->arch->abi.address_mask &
		                (code->core->arch->abi.code_mask | 1);

		if (load->p_type == PT_LOAD && load->p_flags & PF_X)
			op_space_map(
				code->space,
				&(OpMapping){ start, start + load->p_filesz, load->p_offset, file },
				0);
	}
}

static OpCode *map_loaded(const OpCoreCode *code, OpLoaded *loaded, guint64 inside)
{
	OpImage *image = op_core_search_linked(code->core, code->import->root, loaded);
	OpCode *file = image ? intern_image(code, image) : intern_missing(code, loaded);
	const GElf_Phdr *segment = op_core_segment(code->core, inside);

	if (image)
		op_core_map_file(code, file, loaded->bias);
	else if (segment && segment->p_flags & PF_X)
		op_space_map(code->space,
		             &(OpMapping){ segment->p_vaddr, segment->p_vaddr + segment->p_memsz, 0,
		                           file },
		             0);
	return file;
}

/* Finds struct r_debug. The dynamic section of a MIPS program is read-only, and points to it. */
static guint64 find_rendezvous(const OpCore *core, OpImage *program, guint64 bias)
{
	const GElf_Phdr *segment = op_image_segment(program, PT_DYNAMIC);
	guint word = core->arch->abi.word_size;
	gboolean is_mips = op_image_header(program)->e_machine == EM_MIPS;
	guint8 buffer[OP_CORE_PAGE];

	for (OpBytes file = op_core_read_dynamic(program, buffer); op_bytes_left(&file);) {
		guint64 entry = segment->p_vaddr + bias + (file.at - buffer);
		guint64 tag = op_bytes_uint(&file, word), value = op_bytes_uint(&file, word);

		if (is_mips && tag == DT_MIPS_RLD_MAP_REL)
			return op_core_word(core, entry + value);
		if (is_mips && tag == DT_MIPS_RLD_MAP)
			return op_core_word(core, value);
		if (!is_mips && tag == DT_DEBUG)
			return op_core_word(core, entry + word);
	}
	return 0;
}

static void map_libraries(const OpCoreCode *code, guint64 bias)
{
	const OpCore *core = code->core;
	OpImage *program = code->program->image;
	const GElf_Phdr *interpreter = op_image_segment(program, PT_INTERP);
	guint word = core->arch->abi.word_size;
	guint64 rendezvous = find_rendezvous(core, program, bias);
	guint64 link = rendezvous ? op_core_word(core, rendezvous + word) : 0, previous = 0;
	char path[OP_CORE_PAGE] = "";
	OpLoaded linker = { path, .bias = op_core_auxv(core, AT_BASE) };

	if (interpreter && linker.bias) {
		op_image_read(program, interpreter->p_offset, path, sizeof(path) - 1);
		map_loaded(code, &linker, linker.bias);
	}
	/* struct link_map: the bias, the name, the dynamic section, the next and the previous. */
	for (guint i = 0; link && i < MAX_LIBRARIES; i++) {
		OpLoaded library = { op_core_path(core, op_core_word(core, link + word)),
			             .bias = op_core_word(core, link),
			             .dynamic = op_core_word(core, link + 2 * word) };

		if (op_core_word(core, link + 4 * word) != previous)
			break;
		if (previous && library.path && strchr(library.path, '/') &&
		    library.bias != linker.bias)
			map_loaded(code, &library, library.bias);
		previous = link;
		link = op_core_word(core, link + 3 * word);
	}
}

static void map_by_program(OpCoreCode *code)
{
	const OpCore *core = code->core;
	g_autofree char *first_word = g_strndup(core->command, strcspn(core->command, " "));
	OpLoaded program = { op_core_path(core, op_core_auxv(core, AT_EXECFN)),
		             .is_program = TRUE };

	if (!program.path)
		program.path = *first_word ? first_word : *core->comm ? core->comm : "program";
	code->program = map_loaded(code, &program, op_core_auxv(core, AT_ENTRY));
	if (code->program->image)
		map_libraries(code, program.bias);
}

/* Kernels and gdb dump the first page of each ELF file. */
static OpIdentity dumped_build_id(const OpCore *core, const OpCoreMapping *first)
{
	OpBytes page = op_core_memory(core, first->start);
	gsize size = first->offset ? 0 : MIN(op_bytes_left(&page), OP_CORE_PAGE);
	g_autoptr(OpImage) header = size ? op_image_from_bytes(page.at, size, "", NULL) : NULL;
	const OpIdentity *build_id = header ? op_image_build_id(header) : NULL;

	return build_id ? *build_id : (OpIdentity){ 0 };
}

static OpCode *open_listed(const OpCoreCode *code, const OpCoreMapping *first)
{
	gsize length = strlen(first->path);
	gboolean is_deleted = g_str_has_suffix(first->path, DELETED);
	g_autofree char *path = g_strndup(first->path, length - (is_deleted ? strlen(DELETED) : 0));
	OpLoaded loaded = { path, dumped_build_id(code->core, first) };
	OpImage *image =
		loaded.build_id.kind || !is_deleted
			? op_core_search_listed(code->core, code->import->root, first, &loaded)
			: NULL;

	return image ? intern_image(code, image) : intern_missing(code, &loaded);
}

static void map_by_list(OpCoreCode *code)
{
	const OpCore *core = code->core;
	const OpCoreMapping *first = NULL;
	const OpMapping *entry;
	OpCode *file = NULL;

	for (guint i = 0; i < core->mappings->len; i++) {
		const OpCoreMapping *listed = &g_array_index(core->mappings, OpCoreMapping, i);
		const GElf_Phdr *segment = op_core_segment(core, listed->start);

		if (!first || !g_str_equal(first->path, listed->path)) {
			first = listed;
			file = NULL;
		}
		/* gdb leaves out the segments that it does not dump. */
		if (segment && !(segment->p_flags & PF_X))
			continue;
		file = file ?: open_listed(code, first);
		op_space_map(code->space,
		             &(OpMapping){ listed->start, listed->end, listed->offset, file }, 0);
		code->program = code->program ?: file;
	}
	entry = op_space_find(code->space, op_core_auxv(core, AT_ENTRY));
	if (entry)
		code->program = entry->code;
}

void op_core_map_process(OpCoreCode *code)
{
	map_by_list(code);
	if (!code->program)
		map_by_program(code);
}

/* The vDSO, or a single page, which is how ARM and QEMU keep their signal trampolines. */
static OpImage *image_of_segment(const OpCore *core, const GElf_Phdr *segment, guint64 *offset)
{
	OpBytes memory = op_core_memory(core, segment->p_vaddr);
	const GElf_Ehdr *header = op_image_header(core->image);
	OpBareCode page = { header->e_machine, header->e_ident[EI_CLASS] == ELFCLASS64,
		            core->big_endian,  segment->p_vaddr,
		            memory.at,         OP_CORE_PAGE };

	*offset = 0;
	if (op_bytes_left(&memory) < segment->p_memsz || segment->p_memsz > MAX_VDSO)
		return NULL;
	if (segment->p_vaddr == op_core_auxv(core, AT_SYSINFO_EHDR))
		return op_image_from_bytes(memory.at, segment->p_memsz, "[vdso]", NULL);
	if (segment->p_memsz != OP_CORE_PAGE ||
	    (segment->p_flags & PF_W && header->e_machine != EM_MIPS))
		return NULL;
	*offset = OP_BARE_CODE_OFFSET;
	return op_image_from_code(&page, "[sigpage]", NULL);
}

gboolean op_core_map_dumped(const OpCoreCode *code, guint64 pc, gboolean is_caller)
{
	const OpCore *core = code->core;
	const GElf_Phdr *segment = op_core_segment(core, pc);
	g_autofree char *name = NULL;
	OpMapping mapping = { 0 };
	OpImage *image;

	if (!segment || !(segment->p_flags & PF_X) || op_space_find(code->space, segment->p_vaddr))
		return FALSE;
	image = image_of_segment(core, segment, &mapping.offset);
	mapping.start = segment->p_vaddr;
	mapping.end = segment->p_vaddr + segment->p_memsz;
	if (image) {
		mapping.code = intern_image(code, image);
	} else if (is_caller || !segment->p_filesz) {
		/* Nothing could check that a call lies there: it may be an executable stack. */
		return FALSE;
	} else {
		name = g_strdup_printf("anon (tgid:%u range:%#" PRIx64 "-%#" PRIx64 ")", core->pid,
		                       mapping.start, mapping.end);
		mapping.code = intern(code, OP_IMAGE_ANON, name, NULL, &(OpIdentity){ 0 });
		mapping.offset = mapping.start;
	}
	op_space_map(code->space, &mapping, 0);
	return op_space_find(code->space, pc) != NULL;
}
