#include "libop/track/kernel.h"

#include <stdlib.h>

#include "libop/base/error.h"
#include "libop/base/machine.h"
#include "libop/samples/store.h"
#include "libop/track/kallsyms.h"

typedef struct {
	guint64 start;
	guint64 end;
	guint64 since; /* earlier samples may be of the module that was here before */
	guint64 offset;
	OpCode *code;
	GBytes *names;
	char *program; /* its name, if the region is a single function */
} Region;

struct OpKernel {
	Region text;
	GPtrArray *modules;
	GTree *programs; /* by start */
	OpCode *unknown;
	OpCode *program_code; /* all programs, laid end to end */
	guint64 program_size;
	gboolean is_live;
	guint64 recheck_time; /* 0 if the modules are up to date */
};

static void clear_region(Region *region)
{
	g_clear_pointer(&region->code, op_code_unref);
	g_clear_pointer(&region->names, g_bytes_unref);
	g_free(region->program);
}

static void free_region(void *region)
{
	clear_region(region);
	g_free(region);
}

static int compare_starts(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	guint64 first = ((const Region *)a)->start, second = ((const Region *)b)->start;

	return (first > second) - (first < second);
}

static gboolean holds(const Region *region, guint64 address)
{
	return address >= region->start && address < region->end;
}

OpKernel *op_kernel_new(void)
{
	OpKernel *kernel = g_new0(OpKernel, 1);
	guint64 unique = op_clock(CLOCK_REALTIME);

	kernel->text.code = op_code_new(OP_IMAGE_KERNEL, "kallsyms", NULL, NULL);
	kernel->modules = g_ptr_array_new_with_free_func(free_region);
	kernel->programs = g_tree_new_full(compare_starts, NULL, free_region, NULL);
	kernel->unknown = op_code_new(OP_IMAGE_UNKNOWN_KERNEL, "no-vmlinux", NULL, NULL);
	kernel->program_code = op_code_new(OP_IMAGE_MODULE, "bpf", NULL, NULL);
	kernel->program_code->info.identity = op_identity_of_bytes(&unique, sizeof(unique));
	return kernel;
}

void op_kernel_free(OpKernel *kernel)
{
	clear_region(&kernel->text);
	g_ptr_array_unref(kernel->modules);
	g_tree_unref(kernel->programs);
	op_code_unref(kernel->unknown);
	op_code_unref(kernel->program_code);
	g_free(kernel);
}

void op_kernel_add(OpKernel *kernel, guint64 start, guint64 end, const OpImageInfo *image,
                   GBytes *names)
{
	Region region = { .start = start,
		          .end = end,
		          .code = op_code_new(image->kind, image->path, NULL, NULL),
		          .names = names ? g_bytes_ref(names) : NULL };

	region.code->info.identity = image->identity;
	if (image->kind == OP_IMAGE_KERNEL) {
		clear_region(&kernel->text);
		kernel->text = region;
	} else {
		g_ptr_array_add(kernel->modules, g_memdup2(&region, sizeof(region)));
	}
}

/* Carries over what is known of a module that is still loaded. */
static void compare_with_earlier(Region *module, GPtrArray *earlier, guint64 now)
{
	for (guint i = 0; i < earlier->len; i++) {
		Region *old = earlier->pdata[i];

		if (old->start == module->start && old->end == module->end &&
		    strcmp(old->code->info.path, module->code->info.path) == 0) {
			Region fresh = *module;

			*module = *old;
			*old = fresh;
			return;
		}
		if (holds(old, module->start) || holds(module, old->start))
			module->since = now;
	}
}

/* Lines of /proc/modules are "NAME SIZE USERS DEPENDENTS STATE ADDRESS [TAINTS]". */
static void list_modules(OpKernel *kernel, guint64 now)
{
	g_autoptr(GPtrArray) earlier = kernel->modules;
	g_autofree char *text = NULL;

	kernel->modules = g_ptr_array_new_with_free_func(free_region);
	g_file_get_contents("/proc/modules", &text, NULL, NULL);
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		g_auto(GStrv) fields = g_strsplit(line, " ", 0);

		if (g_strv_length(fields) < 6)
			continue;
		guint64 start = g_ascii_strtoull(fields[5], NULL, 16);

		op_kernel_add(kernel, start, start + g_ascii_strtoull(fields[1], NULL, 10),
		              &(OpImageInfo){ .kind = OP_IMAGE_MODULE, .path = fields[0] }, NULL);
		compare_with_earlier(kernel->modules->pdata[kernel->modules->len - 1], earlier,
		                     now);
	}
}

/* A module's identity is its table of names. */
static void name_modules(OpKernel *kernel)
{
	g_autoptr(GHashTable) bases = g_hash_table_new(g_str_hash, g_str_equal);

	for (guint i = 0; i < kernel->modules->len; i++) {
		Region *module = kernel->modules->pdata[i];

		if (!module->names)
			g_hash_table_insert(bases, (char *)module->code->info.path, &module->start);
	}
	g_autoptr(GHashTable) tables = op_kallsyms_modules(bases);

	for (guint i = 0; i < kernel->modules->len; i++) {
		Region *module = kernel->modules->pdata[i];
		GBytes *names = g_hash_table_lookup(tables, module->code->info.path);

		if (!names)
			continue;
		module->names = g_bytes_ref(names);
		module->code->info.identity = op_identity_of_bytes(g_bytes_get_data(names, NULL),
		                                                   g_bytes_get_size(names));
	}
}

OpKernel *op_kernel_new_live(void)
{
	OpKernel *kernel = op_kernel_new();
	guint64 start = op_kallsyms_text_start();

	if (!start)
		return kernel;
	g_auto(OpFd) cache = op_store_open_cache();
	g_autoptr(GBytes) names = op_kallsyms_kernel(start, cache);

	op_kernel_add(kernel, start, start + op_kallsyms_size(names),
	              &(OpImageInfo){ OP_IMAGE_KERNEL, op_kallsyms_identity(), "kallsyms" }, names);
	kernel->is_live = TRUE;
	list_modules(kernel, 0);
	return kernel;
}

void op_kernel_set_program(OpKernel *kernel, guint64 start, guint64 end, const char *name)
{
	Region region = { .start = start, .end = end, .offset = kernel->program_size };

	g_tree_remove(kernel->programs, &region);
	if (start >= end)
		return;
	region.code = op_code_ref(kernel->program_code);
	region.program = g_strdup(name);
	kernel->program_size += end - start;
	g_tree_insert(kernel->programs, g_memdup2(&region, sizeof(region)), NULL);
}

void op_kernel_recheck(OpKernel *kernel, guint64 now)
{
	if (kernel->is_live)
		kernel->recheck_time = now;
}

OpCode *op_kernel_code(const OpKernel *kernel)
{
	return kernel->text.code;
}

static int search_program(const void *region, const void *address)
{
	guint64 wanted = *(const guint64 *)address;

	return holds(region, wanted) ? 0 : wanted < ((const Region *)region)->start ? -1 : 1;
}

/* Newer kernels count a module's data in its size but put it elsewhere, so the nearest one wins. */
static const Region *find_module(OpKernel *kernel, guint64 address, guint64 time)
{
	const Region *nearest = NULL;

	if (kernel->recheck_time)
		list_modules(kernel, kernel->recheck_time);
	kernel->recheck_time = 0;
	for (guint i = 0; i < kernel->modules->len; i++) {
		const Region *module = kernel->modules->pdata[i];

		if (holds(module, address) && (!nearest || module->start > nearest->start))
			nearest = module;
	}
	if (!nearest || time < nearest->since)
		return NULL;
	if (!nearest->names && kernel->is_live)
		name_modules(kernel);
	return nearest->names && address - nearest->start >= op_kallsyms_size(nearest->names)
	               ? NULL
	               : nearest;
}

static const Region *find_region(OpKernel *kernel, guint64 address, guint64 time)
{
	if (G_LIKELY(holds(&kernel->text, address)))
		return &kernel->text;
	GTreeNode *program = g_tree_search_node(kernel->programs, search_program, &address);

	return program ? g_tree_node_key(program) : find_module(kernel, address, time);
}

gboolean op_kernel_find(OpKernel *kernel, guint64 address, guint64 time, OpKernelPlace *place)
{
	const Region *region = find_region(kernel, address, time);

	*place = (OpKernelPlace){ .code = kernel->unknown };
	if (!region)
		return FALSE;
	place->code = region->code;
	place->offset = address - region->start + region->offset;
	if (region->program)
		place->name =
			(OpName){ region->offset, region->end - region->start, region->program };
	else if (region->names)
		op_kallsyms_find(region->names, place->offset, &place->name);
	return TRUE;
}
