/* call=FUNCTION@IMAGE: a uprobe on a function's first instruction. */
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "libop/base/arch.h"
#include "libop/base/error.h"
#include "libop/events/host.h"
#include "libop/events/nearest.h"
#include "libop/events/probes.h"
#include "libop/image/image.h"

#define LIBRARY_FOLDERS                                                                            \
	"/usr/local/lib:/lib/*-linux-gnu*:/usr/lib/*-linux-gnu*:/lib64:/usr/lib64:/lib:/usr/lib"
#define VERSION_HIDDEN 0x8000

typedef struct {
	const char *name;
	guint64 wanted_address; /* where the user gave one in place of a name */
	GPtrArray *other_names;
	GElf_Sym found;
	guint64 rival; /* the address of another function of that name, or 0 */
} Search;

/* Adds the real paths of the ELF files for `arch` that `pattern` matches. */
static void add_libraries(GPtrArray *paths, const char *pattern, const struct opw_arch *arch)
{
	glob_t found = { 0 };

	glob(pattern, GLOB_BRACE, NULL, &found);
	for (gsize i = 0; i < found.gl_pathc; i++) {
		g_autofree char *path = realpath(found.gl_pathv[i], NULL);
		g_autoptr(OpImage) image = path ? op_image_open(path, NULL) : NULL;

		if (image && op_image_arch(image) == arch &&
		    !g_ptr_array_find_with_equal_func(paths, path, g_str_equal, NULL))
			g_ptr_array_add(paths, g_steal_pointer(&path));
	}
	globfree(&found);
}

/* Returns the candidates of the first folder that has any. */
static GPtrArray *find_libraries(const char *name)
{
	const char *chosen = g_getenv("LD_LIBRARY_PATH");
	g_autofree char *list = g_strconcat(chosen ? chosen : "", ":" LIBRARY_FOLDERS, NULL);
	g_auto(GStrv) folders = g_strsplit(list, ":", -1);
	GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
	const struct opw_arch *arch = op_arch_of_kernel();

	/* To glob(), these would be wildcards. */
	if (strpbrk(name, "*?[{\\"))
		return paths;
	for (; arch && !paths->len; arch = op_arch_compat(arch)) {
		for (GStrv folder = folders; *folder && !paths->len; folder++) {
			g_autofree char *pattern =
				g_strdup_printf("%s/{,lib}%s{,.so,.so.*,.[0-9]*}", *folder, name);

			if (**folder)
				add_libraries(paths, pattern, arch);
		}
	}
	return paths;
}

static char *find_image(const char *name, GError **error)
{
	g_autofree char *program =
		strchr(name, '/') ? g_strdup(name) : g_find_program_in_path(name);

	if (program)
		return g_canonicalize_filename(program, NULL);

	g_autoptr(GPtrArray) paths = find_libraries(name);
	if (paths->len == 1)
		return g_strdup(paths->pdata[0]);
	if (paths->len)
		op_fail(error, "%s could be %s or %s. Give the path.", name,
		        (char *)paths->pdata[0], (char *)paths->pdata[1]);
	else if (g_file_test(name, G_FILE_TEST_IS_REGULAR))
		return g_canonicalize_filename(name, NULL);
	else
		op_fail(error, "No program in PATH and no library is called %s. Give its path.",
		        name);
	return NULL;
}

static void consider(Search *search, const GElf_Sym *symbol, const char *name)
{
	if (search->wanted_address ? symbol->st_value != search->wanted_address
	                           : !g_str_equal(name, search->name))
		g_ptr_array_add(search->other_names, (char *)name);
	else if (!search->found.st_value)
		search->found = *symbol;
	else if (search->found.st_value != symbol->st_value)
		search->rival = symbol->st_value;
}

static void search_table(Search *search, OpImage *image, const char *table)
{
	GElf_Shdr header;
	Elf_Scn *section =
		image && !search->found.st_value ? op_image_section(image, table, &header) : NULL;
	GElf_Sym symbol;

	if (!section)
		return;

	Elf_Data *symbols = elf_getdata(section, NULL);
	Elf_Data *versions =
		header.sh_type == SHT_DYNSYM
			? elf_getdata(op_image_section(image, ".gnu.version", NULL), NULL)
			: NULL;
	for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
		const char *name = elf_strptr(op_image_elf(image), header.sh_link, symbol.st_name);
		guint type = GELF_ST_TYPE(symbol.st_info);
		GElf_Versym version = 0;

		/* Programs linked today call a symbol's default version. */
		gelf_getversym(versions, i, &version);
		if (name && symbol.st_shndx != SHN_UNDEF && !(version & VERSION_HIDDEN) &&
		    (type == STT_FUNC || type == STT_GNU_IFUNC))
			consider(search, &symbol, name);
	}
}

static gboolean find_function(OpImage *image, const char *name, guint64 *offset, GError **error)
{
	g_autoptr(GPtrArray) other_names = g_ptr_array_new();
	g_autoptr(OpImage) debug_file = NULL;
	Search search = { name, 0, other_names };
	const char *path = op_image_path(image);
	GElf_Ehdr header;

	op_event_number(name, G_MAXUINT64, &search.wanted_address);
	search_table(&search, image, ".dynsym");
	if (!search.found.st_value && !op_image_section(image, ".symtab", NULL))
		debug_file = op_image_open_debug_file(image, NULL);
	if (debug_file || op_image_section(image, ".symtab", NULL))
		g_ptr_array_set_size(other_names, 0);
	search_table(&search, debug_file ? debug_file : image, ".symtab");

	guint64 address = search.found.st_value;
	if (!address) {
		g_autofree char *hint = op_suggest_names(name, other_names);

		return op_fail(error, "%s defines no function %s.%s", path, name,
		               *hint ? hint : " It may be inlined, stripped or mangled: see nm.");
	}
	if (search.rival)
		return op_fail(error,
		               "%s has several functions called %s. Give one's address in place of "
		               "the name: 0x%" G_GINT64_MODIFIER "x or 0x%" G_GINT64_MODIFIER "x.",
		               path, name, address, search.rival);
	if (GELF_ST_TYPE(search.found.st_info) == STT_GNU_IFUNC)
		return op_fail(error,
		               "%s in %s only picks an implementation when a program starts (an "
		               "IFUNC). Name the implementation, which opreport -l shows once the "
		               "library's debug symbols are installed.",
		               name, path);
	if (address & 1 && gelf_getehdr(op_image_elf(image), &header) &&
	    (header.e_machine == EM_ARM || header.e_machine == EM_MIPS))
		return op_fail(
			error,
			"%s in %s is Thumb or compressed MIPS code, which the kernel cannot probe.",
			name, path);
	if (!op_image_address_to_offset(image, address, offset))
		return op_fail(error, "%s lies outside the code that %s loads.", name, path);
	return TRUE;
}

gboolean op_event_set_call(OpEvent *event, const char *site, GError **error)
{
	const char *at = strchr(site, '@');
	guint64 offset = 0;

	if (!at || at == site || !at[1])
		return op_fail(error, "call=%s is not of the form call=FUNCTION@IMAGE.", site);

	g_autofree char *function = g_strndup(site, at - site);
	g_autofree char *path = find_image(at + 1, error);
	g_autoptr(OpImage) image = path ? op_image_open(path, error) : NULL;
	if (!image || !find_function(image, function, &offset, error))
		return FALSE;

	gint64 type = op_read_number_at(AT_FDCWD, OP_PMU_DIRECTORY "/uprobe/type", -1);
	if (type < 0)
		return op_fail(error, "call= needs a kernel with CONFIG_UPROBE_EVENTS, and /sys.");

	g_autofree char *base = g_path_get_basename(at + 1);
	g_autofree char *name = g_strdup_printf("call=%s@%s", function, base);
	event->source = OP_SOURCE_CALL;
	event->spec = g_strdup_printf("call=%s@%s", function,
	                              g_file_test(at + 1, G_FILE_TEST_IS_REGULAR) ? path : at + 1);
	event->info.name = g_intern_string(name);
	event->info.description = "Calls of a function";
	event->attr.type = type;
	event->attr.uprobe_path = (guintptr)g_intern_string(path);
	event->attr.probe_offset = offset;
	return TRUE;
}
