#include "pp/import/core-code.h"

#include <inttypes.h>

#include "libop/image/bare.h"

#define PAGE 4096
#define MAX_VDSO (1 << 20)
#define MAX_LIBRARIES 4096
#define DELETED " (deleted)"

/* What a core knows of a loaded file, to tell it from another build. */
typedef struct {
	const char *path;
	OpIdentity build_id;
	guint64 bias;
	guint64 dynamic; /* the address of its dynamic section, or 0 */
	gboolean is_program;
} Loaded;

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
static OpCode *intern_missing(const OpCoreCode *code, const Loaded *loaded)
{
	static const OpIdentity unmatched = { OP_IDENTITY_HASH, 16 };

	return intern(code, OP_IMAGE_FILE, loaded->path, NULL,
	              loaded->build_id.kind ? &loaded->build_id : &unmatched);
}

/* The entries that ld.so leaves alone, or moves by the bias, differ between almost any builds. */
static gboolean has_same_dynamic(const OpCore *core, OpImage *image, const Loaded *loaded)
{
	const GElf_Phdr *segment = op_image_segment(image, PT_DYNAMIC);
	const struct opw_abi *abi = &core->arch->abi;
	guint8 buffer[PAGE];

	if (!segment)
		return !loaded->dynamic;
	guint64 address = (segment->p_vaddr + loaded->bias) & abi->address_mask;
	gsize size = op_image_read(image, segment->p_offset, buffer, MIN(segment->p_filesz, PAGE));
	OpBytes file = op_bytes(buffer, size, core->big_endian);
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

static gboolean is_the_program(const OpCore *core, OpImage *image, Loaded *loaded)
{
	const GElf_Ehdr *header = op_image_header(image);
	guint64 headers = op_core_auxv(core, AT_PHNUM);

	loaded->bias = program_bias(core, image);
	return (!headers || headers == header->e_phnum) &&
	       (header->e_type == ET_DYN ? loaded->bias % PAGE == 0 : loaded->bias == 0);
}

static gboolean is_of_this_machine(const OpCore *core, const OpImage *image)
{
	return image && op_image_arch(image) == core->arch &&
	       op_image_is_big_endian(image) == core->big_endian &&
	       op_image_header(image)->e_type != ET_CORE;
}

static OpImage *open_if_same(const OpCore *core, const char *root, const char *path, Loaded *loaded)
{
	g_autofree char *absolute = g_canonicalize_filename(path, root ? "/" : NULL);
	int fd = op_open_regular_in(root, absolute, NULL);
	g_autoptr(OpImage) image = fd < 0 ? NULL : op_image_new(fd, absolute, NULL);

	if (!is_of_this_machine(core, image) ||
	    (loaded->is_program && !is_the_program(core, image, loaded)) ||
	    !has_same_dynamic(core, image, loaded) || !has_same_text(core, image, loaded->bias))
		return NULL;
	return g_steal_pointer(&image);
}

/* Looks where QEMU does, under the root and then outside it, and last beside the core. */
static OpImage *search(const OpCoreCode *code, Loaded *loaded)
{
	const OpCore *core = code->core;
	const char *root = code->import->root;
	g_autofree char *folder = g_path_get_dirname(op_image_path(core->image));
	g_autofree char *name = g_path_get_basename(loaded->path);
	g_autofree char *relative = g_build_filename(folder, loaded->path, NULL);
	g_autofree char *beside = g_build_filename(folder, name, NULL);
	const char *places[][2] = { { root, loaded->path },
		                    { NULL, relative },
		                    { NULL, loaded->path },
		                    { NULL, beside },
		                    { root, name } };
	OpImage *image = NULL;

	for (gsize i = 0; i < G_N_ELEMENTS(places) && !image; i++)
		image = open_if_same(core, places[i][0], places[i][1], loaded);
	return image;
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

static OpCode *map_loaded(const OpCoreCode *code, Loaded *loaded, guint64 inside)
{
	OpImage *image = search(code, loaded);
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
	guint8 buffer[PAGE];

	if (!segment)
		return 0;
	gsize size =
		op_image_read(program, segment->p_offset, buffer, MIN(segment->p_filesz, PAGE));

	for (OpBytes file = op_bytes(buffer, size, core->big_endian); op_bytes_left(&file);) {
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
	char path[PAGE] = "";
	Loaded linker = { path, .bias = op_core_auxv(core, AT_BASE) };

	if (interpreter && linker.bias) {
		op_image_read(program, interpreter->p_offset, path, sizeof(path) - 1);
		map_loaded(code, &linker, linker.bias);
	}
	/* struct link_map: the bias, the name, the dynamic section, the next and the previous. */
	for (guint i = 0; link && i < MAX_LIBRARIES; i++) {
		Loaded library = { op_core_path(core, op_core_word(core, link + word)),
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
	Loaded program = { op_core_path(core, op_core_auxv(core, AT_EXECFN)), .is_program = TRUE };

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
	gsize size = first->offset ? 0 : MIN(op_bytes_left(&page), PAGE);
	g_autoptr(OpImage) header = size ? op_image_from_bytes(page.at, size, "", NULL) : NULL;
	const OpIdentity *build_id = header ? op_image_build_id(header) : NULL;

	return build_id ? *build_id : (OpIdentity){ 0 };
}

static OpCode *open_listed(const OpCoreCode *code, const OpCoreMapping *first)
{
	gsize length = strlen(first->path);
	gboolean is_deleted = g_str_has_suffix(first->path, DELETED);
	g_autofree char *path = g_strndup(first->path, length - (is_deleted ? strlen(DELETED) : 0));
	Loaded loaded = { path, dumped_build_id(code->core, first) };
	g_autofree char *folder = g_path_get_dirname(op_image_path(code->core->image));
	g_autofree char *name = g_path_get_basename(path);
	g_autofree char *beside = g_build_filename(folder, name, NULL);
	const char *places[][2] = { { code->import->root, path },
		                    { NULL, path },
		                    { NULL, beside } };
	guint64 address;

	for (gsize i = 0; i < G_N_ELEMENTS(places) && (loaded.build_id.kind || !is_deleted); i++) {
		int fd = op_open_regular_in(places[i][0], places[i][1], NULL);
		g_autoptr(OpImage) image = fd < 0 ? NULL : op_image_new(fd, path, NULL);

		if (!is_of_this_machine(code->core, image) ||
		    !op_image_matches(image, &loaded.build_id))
			continue;
		if (loaded.build_id.kind ||
		    !op_image_offset_to_address(image, first->offset, &address))
			return intern_image(code, g_steal_pointer(&image));
		loaded.bias = (first->start - address) & code->core->arch->abi.address_mask;
		if (has_same_dynamic(code->core, image, &loaded) &&
		    has_same_text(code->core, image, loaded.bias))
			return intern_image(code, g_steal_pointer(&image));
	}
	return intern_missing(code, &loaded);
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
		            memory.at,         PAGE };

	*offset = 0;
	if (op_bytes_left(&memory) < segment->p_memsz || segment->p_memsz > MAX_VDSO)
		return NULL;
	if (segment->p_vaddr == op_core_auxv(core, AT_SYSINFO_EHDR))
		return op_image_from_bytes(memory.at, segment->p_memsz, "[vdso]", NULL);
	if (segment->p_memsz != PAGE || (segment->p_flags & PF_W && header->e_machine != EM_MIPS))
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
