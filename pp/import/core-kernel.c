#include "pp/import/core-kernel.h"

#define LARGEST_STACK (1 << 20)
#define COMPARED_BYTES 256

/* Where Linux's stacks begin: at a system call, a trap from user mode, a new thread or a boot. */
static const char *const entries[] = {
	"start_kernel", "secondary_start_kernel", "start_secondary",
	/* ARM */
	"vector_swi", "local_restart", "__irq_usr", "__dabt_usr", "__pabt_usr", "__und_usr",
	/* MIPS */
	"handle_sys", "handle_sys64", "syscall_common", "syscall_trace_entry", "work_notifysig",
	"work_resched", "ret_from_kernel_thread",
	/* arm64 */
	"el0t_64_sync", "el0t_64_irq", "el0t_32_sync", "el0t_32_irq",
	/* x86-64 */
	"entry_SYSCALL_64", "entry_SYSCALL_64_after_hwframe", "ret_from_fork_asm", NULL
};
static const char *const planted_returns[] = { "ret_fast_syscall", "__ret_fast_syscall",
	                                       "__sys_trace_return", "ret_from_fork", NULL };

/* Linux aligns each thread's stack to its size, which is that of the first one. */
static guint64 find_stack_size(const OpImage *image)
{
	GElf_Sym start, end;
	guint64 size = 0;

	if (op_image_find_symbol(image, "__start_init_task", &start) &&
	    op_image_find_symbol(image, "__end_init_task", &end))
		size = end.st_value - start.st_value;
	else if (op_image_find_symbol(image, "init_thread_union", &start) ||
	         op_image_find_symbol(image, "_init_thread_union", &start))
		size = start.st_size;
	return size <= LARGEST_STACK && (size & (size - 1)) == 0 ? size : 0;
}

OpCoreKernel *op_core_kernel_open(const char *path, GError **error)
{
	OpImage *image = op_image_open(path, error);

	if (!image)
		return NULL;
	OpCoreKernel *kernel = g_new0(OpCoreKernel, 1);

	kernel->code = op_code_new(OP_IMAGE_KERNEL, path, image, NULL);
	kernel->symbolizer = op_symbolizer_new(&(OpSymbolOptions){ .vmlinux = path });
	kernel->symbols = op_symbolizer_get(kernel->symbolizer, op_code_info(kernel->code));
	kernel->stack_size = find_stack_size(image);
	return kernel;
}

void op_core_kernel_free(OpCoreKernel *kernel)
{
	op_symbolizer_free(kernel->symbolizer);
	op_code_unref(kernel->code);
	g_free(kernel);
}

/* A running kernel has patched some of its instructions, so only most of them need agree. */
gboolean op_core_kernel_differs(const OpCore *core, const OpMapping *mapping, guint64 pc)
{
	guint64 start = MAX(mapping->start, pc - pc % COMPARED_BYTES);
	OpBytes dumped = op_core_memory(core, start);
	guint32 words[COMPARED_BYTES / 4];
	gsize size = MIN(MIN(sizeof(words), op_bytes_left(&dumped)), mapping->end - start);
	gsize count = op_image_read(mapping->code->image, op_mapping_offset(mapping, start), words,
	                            size) /
	              4;
	gsize changed = 0;

	for (gsize i = 0; i < count; i++)
		changed += memcmp(&words[i], dumped.at + 4 * i, 4) != 0;
	return count == G_N_ELEMENTS(words) && changed > count * 3 / 4;
}

OpPiece op_core_kernel_stack(const OpCoreKernel *kernel, OpPiece memory, guint64 address)
{
	if (!kernel->stack_size)
		return memory;
	guint64 bottom = address - address % kernel->stack_size;
	guint64 start = MAX(memory.address, bottom);
	guint64 end = MIN(memory.address + memory.size, bottom + kernel->stack_size);

	return start < end ? (OpPiece){ start, memory.data + (start - memory.address), end - start }
	                   : (OpPiece){ 0 };
}

gboolean op_core_kernel_is_entry(const OpCoreKernel *kernel, guint64 address)
{
	const char *name = op_symbols_lookup_address(kernel->symbols, address)->name;

	return g_strv_contains(entries, name) || g_strv_contains(planted_returns, name);
}

gboolean op_core_kernel_is_planted(const OpCoreKernel *kernel, guint64 address)
{
	const OpSymbol *symbol = op_symbols_lookup_address(kernel->symbols, address);

	return symbol->address == address && g_strv_contains(planted_returns, symbol->name);
}

/* Where interrupt frames tell the mode, the architecture gives it a register's number. */
gboolean op_core_kernel_is_left(const struct opw_arch *arch, const struct opw_cursor *cursor)
{
	const struct opw_trap *trap = &arch->trap;

	return !trap->words && trap->user_mask && cursor->known >> trap->status & 1 &&
	       (cursor->regs[trap->status] & trap->user_mask) == trap->user_value;
}
