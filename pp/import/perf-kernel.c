/* Places the kernel of a perf.data file, and names it if it is the one that runs here. */
#include "libop/base/error.h"
#include "libop/track/kallsyms.h"
#include "pp/import/perf-code.h"

/* The name of the kernel's mapping goes on with a symbol, whose address is the offset. */
#define KERNEL_NAME "[kernel.kallsyms]"

static guint64 symbol_address(const OpImage *image, const char *name)
{
	GElf_Sym symbol;

	return op_image_find_symbol(image, name, &symbol) ? symbol.st_value : 0;
}

static const OpMapRecord *find_text(GArray *maps)
{
	for (guint i = 0; i < maps->len; i++) {
		const OpMapRecord *map = &g_array_index(maps, OpMapRecord, i);

		if (g_str_has_prefix(map->path, KERNEL_NAME) && map->offset)
			return map;
	}
	return NULL;
}

/* "/lib/modules/.../dm-mod.ko.xz" and "[dm_mod]" are both "dm_mod". NULL if it is no module. */
static char *module_name(const char *path)
{
	g_autofree char *name = g_path_get_basename(path);
	char *suffix = strstr(name, ".ko");

	if (suffix && *path == '/')
		return g_strdelimit(g_strndup(name, suffix - name), "-", '_');
	if (*path == '[' && g_str_has_suffix(path, "]") && !strchr(path, '.'))
		return g_strndup(path + 1, strlen(path) - 2);
	return NULL;
}

static gboolean are_modules_in_place(GArray *maps)
{
	g_autofree char *listing = NULL;

	g_file_get_contents("/proc/modules", &listing, NULL, NULL);
	g_autofree char *lines = g_strconcat("\n", listing, NULL);
	for (guint i = 0; i < maps->len; i++) {
		const OpMapRecord *map = &g_array_index(maps, OpMapRecord, i);
		g_autofree char *name = module_name(map->path);
		g_autofree char *start = g_strdup_printf("\n%s ", name ?: "");
		const char *address = strstr(strstr(lines, start) ?: "", " 0x");

		if (name && (!address || g_ascii_strtoull(address, NULL, 16) != map->start))
			return FALSE;
	}
	return TRUE;
}

static void add_modules(OpKernel *kernel, const OpPerfHeader *header, GArray *maps)
{
	for (guint i = 0; i < maps->len; i++) {
		const OpMapRecord *map = &g_array_index(maps, OpMapRecord, i);
		g_autofree char *name = module_name(map->path);
		OpImageInfo image = { OP_IMAGE_MODULE, op_perf_build_id(header, map, map->path),
			              name };

		if (!image.identity.size)
			image.identity = op_perf_unknown_identity(header, map->path);
		if (name)
			op_kernel_add(kernel, map->start, map->end, &image, NULL);
	}
}

typedef struct {
	const OpMapRecord *map;
	const char *symbol;
	OpImageInfo image;
	guint64 start; /* where _stext was, or 0 while that is unknown */
	GBytes *names;
} Text;

static gboolean place_by_vmlinux(Text *text, const char *path, GError **error)
{
	g_autoptr(OpImage) vmlinux = op_image_open(path, error);

	if (!vmlinux)
		return FALSE;
	guint64 stext = symbol_address(vmlinux, "_stext");
	guint64 reference = symbol_address(vmlinux, text->symbol);
	if (!op_image_matches(vmlinux, &text->image.identity))
		return op_fail(error, "it was recorded on another kernel than %s", path);
	if (!stext || !reference)
		return op_fail(error, "%s lacks the symbol _stext or %s", path, text->symbol);
	text->image.identity = *op_image_identity(vmlinux);
	text->start = text->map->offset + stext - reference;
	return TRUE;
}

static gboolean runs_here(const Text *text, const OpPerfHeader *header)
{
	OpIdentity running = op_kallsyms_identity();

	return text->image.identity.size
	               ? op_identity_equal(&text->image.identity, &running)
	               : op_perf_header_is_local(header, TRUE) &&
	                         op_kallsyms_address(text->symbol) == text->map->offset;
}

static void place_by_kallsyms(Text *text, guint64 live_start)
{
	g_auto(OpFd) cache = op_store_open_cache();
	guint64 reference = op_kallsyms_address(text->symbol);

	if (!reference)
		return;
	text->image.identity = op_kallsyms_identity();
	text->start = text->map->offset + live_start - reference;
	text->names = op_kallsyms_kernel(live_start, cache);
}

/* Elsewhere than on x86, _text is not _stext, and a vmlinux found later would give wrong names. */
static void place_blindly(Text *text, const OpPerfHeader *header)
{
	gboolean is_stext =
		g_str_equal(text->symbol, "_stext") || strstr(header->machine ?: "", "86");

	text->start = text->map->offset;
	if (!is_stext || !text->image.identity.size)
		text->image.identity = op_perf_unknown_identity(header, KERNEL_NAME);
}

OpKernel *op_perf_kernel_new(const OpImport *import, const OpPerfHeader *header, GArray *maps,
                             GError **error)
{
	Text text = { find_text(maps), .image = { .kind = OP_IMAGE_KERNEL, .path = "kallsyms" } };

	if (!text.map)
		return op_kernel_new();
	text.symbol = text.map->path + strlen(KERNEL_NAME);
	text.image.identity = op_perf_build_id(header, text.map, KERNEL_NAME);
	if (import->vmlinux && !place_by_vmlinux(&text, import->vmlinux, error))
		return NULL;
	guint64 live_start = runs_here(&text, header) ? op_kallsyms_text_start() : 0;
	if (live_start)
		place_by_kallsyms(&text, live_start);
	g_autoptr(GBytes) names = text.names;
	if (!text.start)
		place_blindly(&text, header);
	if (names && text.start == live_start && are_modules_in_place(maps))
		return op_kernel_new_live();

	OpKernel *kernel = op_kernel_new();
	op_kernel_add(kernel, text.start, text.map->end, &text.image, names);
	add_modules(kernel, header, maps);
	return kernel;
}
