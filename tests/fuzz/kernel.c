/* What the kernel tells in /proc and /sys. The linker's --wrap gives every target made-up files. */
#include <fcntl.h>
#include <stdio.h>

#include "libop/samples/files.h"
#include "libop/track/kernel.h"
#include "libop/track/procfs.h"
#include "tests/fuzz/fuzz.h"

#define PID 7
#define PROCESS "proc/" G_STRINGIFY(PID)

FILE *real_fopen(const char *path, const char *mode) __asm__("__real_fopen");
FILE *made_up_fopen(const char *path, const char *mode) __asm__("__wrap_fopen");
int real_open(const char *path, int flags, mode_t mode) __asm__("__real_open");
int made_up_open(const char *path, int flags, mode_t mode) __asm__("__wrap_open");
gboolean real_contents(const char *path, char **text, gsize *size,
                       GError **error) __asm__("__real_g_file_get_contents");
gboolean made_up_contents(const char *path, char **text, gsize *size,
                          GError **error) __asm__("__wrap_g_file_get_contents");

static char *redirect(const char *path)
{
	if (g_str_equal(path, "/sys/kernel/tracing/events"))
		return g_build_filename(fuzz_root(), "tracepoints", NULL);
	if ((g_str_has_prefix(path, "/proc/") && !g_str_has_prefix(path, "/proc/self/")) ||
	    g_str_has_prefix(path, "/sys/"))
		return g_build_filename(fuzz_scratch(), path, NULL);
	return g_strdup(path);
}

FILE *made_up_fopen(const char *path, const char *mode)
{
	g_autofree char *place = redirect(path);

	return real_fopen(place, mode);
}

int made_up_open(const char *path, int flags, mode_t mode)
{
	g_autofree char *place = redirect(path);

	return real_open(place, flags, mode);
}

gboolean made_up_contents(const char *path, char **text, gsize *size, GError **error)
{
	g_autofree char *place = redirect(path);

	return real_contents(place, text, size, error);
}

static void look_up_names(void)
{
	static const guint64 bases[] = { 0xc0000000, 0xbf000000 };
	g_autoptr(OpKernel) kernel = op_kernel_new_live();
	OpKernelPlace place;

	for (guint i = 0; i < 16; i++) {
		if (i == 8)
			op_kernel_recheck(kernel, 1);
		op_kernel_find(kernel, bases[i % 2] + i / 2 * 0x28, 1, &place);
		/* Reads all of the name, for the sanitizer to check. */
		g_assert(!place.name.name || strlen(place.name.name) < G_MAXINT);
	}
}

static void check_record(void *data G_GNUC_UNUSED, const OpRecord *record)
{
	g_assert(record->kind != OP_RECORD_MAP || *record->map.path);
}

void fuzz_proc(OpBytes input)
{
	static const char *const files[] = { "proc/kallsyms",
		                             "proc/modules",
		                             PROCESS "/maps",
		                             PROCESS "/comm",
		                             PROCESS "/stat",
		                             PROCESS "/status",
		                             NULL };
	g_autofree char *cache = g_build_filename(fuzz_scratch(), ".cache", NULL);
	guint32 number;

	fuzz_write_texts(files, &input);
	g_free(fuzz_write("sys/kernel/notes", input));
	/* The second time, from the cache. */
	look_up_names();
	look_up_names();
	op_files_remove(AT_FDCWD, cache);
	op_procfs_describe(PID, check_record, NULL);
	op_procfs_start_ticks(PID);
	op_procfs_status(PID, "NSpid", &number);
}
