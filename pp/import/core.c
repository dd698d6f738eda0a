/* Imports a core file: each thread is one sample. */
#include <sys/stat.h>

#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "pp/import/core-code.h"
#include "pp/import/core-kernel.h"

/* What the cores of one import share, so that a thousand of one program cost one analysis. */
typedef struct {
	OpRuleTable *rules;
	GHashTable *codes;
	GHashTable *used;     /* the codes that samples have named */
	OpCoreKernel *kernel; /* or NULL */
} Shared;

typedef struct {
	OpCoreCode code;
	Shared *shared;
	gboolean is_kernel;
	OpWriter *writer;
	guint64 time;
	guint64 pcs[OPW_MAX_CALLERS + 1];
	OpFrame frames[OPW_MAX_CALLERS + 1];
} Importer;

static void free_shared(void *data)
{
	Shared *shared = data;

	g_clear_pointer(&shared->kernel, op_core_kernel_free);
	g_hash_table_unref(shared->used);
	g_hash_table_unref(shared->codes);
	op_rule_table_free(shared->rules);
	g_free(shared);
}

static Shared *shared_of(OpImport *import)
{
	Shared *shared = g_datalist_get_data(&import->shared, "cores");

	if (shared)
		return shared;
	shared = g_new0(Shared, 1);
	shared->rules = op_rule_table_new();
	shared->codes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
	                                      (GDestroyNotify)op_code_unref);
	shared->used = g_hash_table_new(NULL, NULL);
	g_datalist_set_data_full(&import->shared, "cores", shared, free_shared);
	return shared;
}

/* Beside --vmlinux, a core is still a process's if it says so and no thread is in that file. */
static gboolean map_kernel(Importer *importer, GError **error)
{
	const OpCore *core = importer->code.core;
	OpCode *kernel = importer->shared->kernel->code;
	gboolean fits = op_image_arch(kernel->image) == core->arch &&
	                op_image_is_big_endian(kernel->image) == core->big_endian;

	importer->is_kernel = !op_bytes_left(&core->auxv) && !core->mappings->len;
	if (!fits)
		return !importer->is_kernel ||
		       op_fail(error, "it is of another architecture (%s) or byte order than %s",
		               core->arch->name, kernel->info.path);
	op_core_map_file(&importer->code, kernel, core->kernel_slide);
	for (guint i = 0; i < core->threads->len; i++) {
		guint64 pc = g_array_index(core->threads, OpCoreThread, i).cursor.pc;
		const OpMapping *mapping = op_space_find(importer->code.space, pc);

		if (mapping && op_core_kernel_differs(core, mapping, pc))
			return op_fail(
				error,
				"its code is not that of %s. That is another build, or KASLR "
				"has moved the kernel: boot with nokaslr.",
				kernel->info.path);
		importer->is_kernel |= mapping != NULL;
	}
	if (importer->is_kernel) {
		importer->code.program = kernel;
	} else {
		op_space_free(importer->code.space);
		importer->code.space = op_space_new(importer->shared->rules);
	}
	return TRUE;
}

/* The stack that the cursor is on. After an overflow, that lies just beyond the stack pointer. */
static OpPiece find_stack(const Importer *importer, const struct opw_cursor *cursor)
{
	const struct opw_abi *abi = &importer->code.core->arch->abi;
	guint64 inside = cursor->regs[abi->sp] - abi->grows_up;
	const OpPiece *found = op_core_piece(importer->code.core, inside);

	if (!found)
		return (OpPiece){ 0 };
	return importer->is_kernel ? op_core_kernel_stack(importer->shared->kernel, *found, inside)
	                           : *found;
}

/* Goes a frame at a time, because an interrupted frame may be on another stack. */
static enum opw_end walk(Importer *importer, struct opw_cursor cursor, guint *count)
{
	const OpCore *core = importer->code.core;
	const OpCoreKernel *kernel = importer->is_kernel ? importer->shared->kernel : NULL;
	guint depth = importer->code.import->depth;
	OpPiece stack = { 0 };
	OpMemory memory = { &stack, 1, core->big_endian, core->is_cut,
		            .top = op_core_auxv(core, AT_RANDOM) };
	enum opw_end end = OPW_END_DEPTH_LIMIT;

	while (end == OPW_END_DEPTH_LIMIT && *count <= MIN(depth, OPW_MAX_CALLERS)) {
		guint64 return_address = cursor.pc + core->arch->abi.call_back;

		if (kernel && cursor.is_caller &&
		    op_core_kernel_is_planted(kernel, return_address - core->kernel_slide)) {
			importer->pcs[(*count)++] = return_address;
			return OPW_END_IMPORTED;
		}
		if (!cursor.is_caller && op_core_kernel_is_left(core->arch, &cursor))
			return OPW_END_IMPORTED;
		if (!cursor.is_caller)
			stack = find_stack(importer, &cursor);
		if (!kernel && !op_space_find(importer->code.space, cursor.pc))
			op_core_map_dumped(&importer->code,
			                   cursor.is_caller ? return_address : cursor.pc,
			                   cursor.is_caller);
		end = op_space_walk(importer->code.space, core->arch, &cursor, &memory,
		                    importer->pcs, count, *count + 1);
		if (kernel &&
		    op_core_kernel_is_entry(kernel, importer->pcs[*count - 1] - core->kernel_slide))
			return OPW_END_IMPORTED;
	}
	return end == OPW_END_DEPTH_LIMIT && depth <= OPW_MAX_CALLERS ? OPW_END_DEPTH_CHOSEN : end;
}

static guint32 number_code(Importer *importer, OpCode *code)
{
	if (g_hash_table_add(importer->shared->used, code)) {
		if (code->image)
			op_store_keep(importer->code.import->store, code->image);
		else if (code->info.kind == OP_IMAGE_FILE)
			op_cli_warn("%s is missing or is another build, so stacks end there. Name "
			            "the tree that holds it with --root.",
			            code->info.path);
	}
	return op_writer_image(importer->writer, op_code_info(code));
}

static OpFrame place(Importer *importer, guint64 pc)
{
	static const OpImageInfo unknown = { OP_IMAGE_UNKNOWN, .path = "[unknown]" };
	const OpMapping *mapping = op_space_find(importer->code.space, pc);
	OpFrame frame = { 0 };

	if (!mapping)
		return (OpFrame){ 0, op_writer_image(importer->writer, &unknown) };
	frame.image = number_code(importer, mapping->code);
	frame.offset = op_mapping_offset(mapping, pc);
	if (importer->is_kernel) {
		op_image_offset_to_address(mapping->code->image, frame.offset, &frame.offset);
		frame.offset -= op_symbols_address(importer->shared->kernel->symbols, 0);
	}
	return frame;
}

static void add_thread(Importer *importer, const OpCoreThread *thread)
{
	const OpCore *core = importer->code.core;
	g_autofree char *program = g_path_get_basename(importer->code.program->info.path);
	OpThread identity = { core->pid ?: thread->tid, thread->tid,
		              *core->comm ? core->comm : program,
		              number_code(importer, importer->code.program) };
	OpSample sample = { .time = importer->time,
		            .period = 1,
		            .count = 1,
		            .thread = op_writer_thread(importer->writer, &identity),
		            .cpu = OP_NO_CPU,
		            .flags = importer->is_kernel ? OP_SAMPLE_KERNEL : 0 };
	guint count = 0;

	sample.end = walk(importer, thread->cursor, &count);
	if (importer->is_kernel && sample.end == OPW_END_STACK_UNREADABLE &&
	    !op_core_segment(core,
	                     thread->cursor.regs[core->arch->abi.sp] - core->arch->abi.grows_up))
		op_cli_warn("%s holds no memory at a thread's stack pointer. Its segments need "
		            "virtual addresses, as those of gdb's gcore have.",
		            op_image_path(core->image));
	for (guint i = 0; i < count; i++)
		importer->frames[i] = place(importer, importer->pcs[i]);
	op_writer_add(importer->writer, &sample, importer->frames, count);
}

static gboolean write_run(Importer *importer, OpImport *import, GError **error)
{
	const OpCore *core = importer->code.core;
	g_autofree char *scope = g_strdup_printf("import of %s", op_image_path(core->image));
	OpRunInfo run = { .arch = core->arch->name,
		          .cpu_type = "timer",
		          .cpu_name = core->arch->name,
		          .capture = "core",
		          .scope = scope,
		          .vmlinux = importer->is_kernel ? import->vmlinux : NULL,
		          .separate = OP_SEPARATE_LIBRARY | OP_SEPARATE_KERNEL,
		          .start_time = importer->time,
		          .event_count = 1,
		          .events = { { .name = "CORE_DUMP",
		                        .description = "Threads found in core files",
		                        .unit_mask_description = "No unit mask",
		                        .count = 1,
		                        .kernel = TRUE,
		                        .user = TRUE } } };
	g_autoptr(OpWriter) writer = op_import_begin(import, &run, error);

	importer->writer = writer;
	for (guint i = 0; writer && i < core->threads->len; i++) {
		if (!op_import_make_room(writer, error))
			return FALSE;
		add_thread(importer, &g_array_index(core->threads, OpCoreThread, i));
	}
	return writer && op_writer_flush(writer, FALSE, error);
}

static gboolean map_code(Importer *importer, GError **error)
{
	const char *vmlinux = importer->code.import->vmlinux;
	Shared *shared = importer->shared;

	if (vmlinux && !shared->kernel)
		shared->kernel = op_core_kernel_open(vmlinux, error);
	if (vmlinux && !(shared->kernel && map_kernel(importer, error)))
		return FALSE;
	if (importer->code.program)
		return TRUE;
	if (!op_bytes_left(&importer->code.core->auxv) && !importer->code.core->mappings->len &&
	    !*importer->code.core->command && !*importer->code.core->comm)
		return op_fail(error, "it names no program. If it is a dump of a kernel or of "
		                      "firmware, give that with --vmlinux.");
	op_core_map_process(&importer->code);
	return TRUE;
}

static gboolean import_core(OpImport *import, const OpInput *input, GError **error)
{
	g_autoptr(OpCore) core = op_core_open(input->fd, input->path, error);
	g_autofree Importer *importer = g_new0(Importer, 1);
	struct stat status = { 0 };
	gboolean done;

	if (!core)
		return FALSE;
	if (core->is_cut)
		op_cli_warn("%s was cut short, so its stacks may be truncated.", input->path);
	fstat(input->fd, &status);
	importer->time =
		(guint64)MAX(status.st_mtim.tv_sec, 0) * 1000000000 + status.st_mtim.tv_nsec;
	importer->shared = shared_of(import);
	importer->code = (OpCoreCode){ import, core, importer->shared->codes,
		                       op_space_new(importer->shared->rules) };
	done = map_code(importer, error) && write_run(importer, import, error);
	op_space_free(importer->code.space);
	return done;
}

static gboolean recognizes(const OpInput *input)
{
	OpBytes head = op_bytes(input->head, input->head_size, input->head[EI_DATA] == ELFDATA2MSB);

	return op_bytes_take(&head, EI_NIDENT) && memcmp(input->head, ELFMAG, SELFMAG) == 0 &&
	       op_bytes_uint(&head, 2) == ET_CORE;
}

const OpInputKind op_input_core = { "an ELF core file", recognizes, import_core };
