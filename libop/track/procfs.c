#include "libop/track/procfs.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define STAT_NAME 2
#define STAT_PARENT 4
#define STAT_START_TIME 22

static GArray *list_numbers(const char *path)
{
	GArray *numbers = g_array_new(FALSE, FALSE, sizeof(guint32));
	g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);

	for (const char *name; directory && (name = g_dir_read_name(directory));) {
		guint32 number = strtoul(name, NULL, 10);

		if (number)
			g_array_append_val(numbers, number);
	}
	return numbers;
}

GArray *op_procfs_processes(void)
{
	return list_numbers("/proc");
}

GArray *op_procfs_threads(guint32 pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/task", pid);
	struct stat status;

	/* The folder has two links and one for each thread, which is quicker than a listing. */
	if (stat(path, &status) == 0 && status.st_nlink == 3)
		return g_array_append_val(g_array_new(FALSE, FALSE, sizeof(guint32)), pid);
	return list_numbers(path);
}

char *op_procfs_read(guint32 pid, const char *name, gsize *size)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/%s", pid, name);
	char *text = NULL;

	g_file_get_contents(path, &text, size, NULL);
	return text;
}

gboolean op_procfs_status(guint32 pid, const char *key, guint32 *value)
{
	g_autofree char *status = op_procfs_read(pid, "status", NULL);
	g_autofree char *label = g_strdup_printf("\n%s:", key);
	char *at = status ? strstr(status, label) : NULL;

	if (!at)
		return FALSE;
	for (at += strlen(label); *at == '\t';)
		*value = strtoul(at + 1, &at, 10);
	return TRUE;
}

/* A number of /proc/PID/stat, as proc(5) counts them; 0 if the process is gone. */
static guint64 read_stat(guint32 pid, int number)
{
	g_autofree char *stat = op_procfs_read(pid, "stat", NULL);
	const char *field = stat ? strrchr(stat, ')') : NULL;

	for (int i = STAT_NAME; field && i < number; i++)
		field = strchr(field + 1, ' ');
	return field ? g_ascii_strtoull(field, NULL, 10) : 0;
}

guint64 op_procfs_start_ticks(guint32 pid)
{
	return read_stat(pid, STAT_START_TIME);
}

GArray *op_procfs_tree(guint32 pid)
{
	g_autoptr(GArray) all = op_procfs_processes();
	g_autoptr(GHashTable) children =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	GArray *tree = g_array_new(FALSE, FALSE, sizeof(guint32));

	for (guint i = 0; i < all->len; i++) {
		guint32 child = g_array_index(all, guint32, i),
			parent = read_stat(child, STAT_PARENT);

		if (child == pid)
			g_array_append_val(tree, pid);
		if (child == pid || !parent)
			continue;
		GArray *siblings = g_hash_table_lookup(children, GUINT_TO_POINTER(parent));

		if (!siblings) {
			siblings = g_array_new(FALSE, FALSE, sizeof(guint32));
			g_hash_table_insert(children, GUINT_TO_POINTER(parent), siblings);
		}
		g_array_append_val(siblings, child);
	}
	for (guint i = 0; i < tree->len; i++) {
		GArray *next = g_hash_table_lookup(
			children, GUINT_TO_POINTER(g_array_index(tree, guint32, i)));

		if (next)
			g_array_append_vals(tree, next->data, next->len);
	}
	return tree;
}

char *op_procfs_comm(guint32 tid)
{
	gsize size;
	char *comm = op_procfs_read(tid, "comm", &size);

	if (comm && size)
		comm[size - 1] = '\0';
	return comm;
}

/* "START-END PERMS OFFSET MAJOR:MINOR INODE PATH" */
static gboolean parse_executable_mapping(char *line, OpMapRecord *map)
{
	char *at = strchr(line, ' ');

	if (!at || strnlen(at, 6) < 6 || at[3] != 'x')
		return FALSE;
	*map = (OpMapRecord){ .start = g_ascii_strtoull(line, &line, 16) };
	map->end = g_ascii_strtoull(line + 1, NULL, 16);
	map->offset = g_ascii_strtoull(at + 5, &at, 16);
	guint major = strtoul(at, &at, 16);

	map->device = makedev(major, strtoul(at + (*at == ':'), &at, 16));
	map->inode = g_ascii_strtoull(at, &at, 10);
	map->path = at + strspn(at, " ");
	if (!*map->path)
		map->path = "//anon";
	return TRUE;
}

/* A main thread that has exited has no mappings, while the others go on. */
static char *read_maps(guint32 pid, guint32 *tid)
{
	char *maps = op_procfs_read(pid, "maps", NULL);

	*tid = pid;
	if (!maps || *maps)
		return maps;
	g_autoptr(GArray) threads = op_procfs_threads(pid);

	for (guint i = 1; i < threads->len && (!maps || !*maps); i++) {
		g_free(maps);
		*tid = g_array_index(threads, guint32, i);
		maps = op_procfs_read(*tid, "maps", NULL);
	}
	return maps;
}

gboolean op_procfs_describe(guint32 pid, void (*func)(void *data, const OpRecord *record),
                            void *data)
{
	guint32 tid;
	g_autofree char *maps = read_maps(pid, &tid);
	g_autofree char *comm = op_procfs_comm(pid);

	if (!maps || !comm)
		return FALSE;
	g_autofree char *link = g_strdup_printf("/proc/%u/exe", tid);
	g_autofree char *program = g_file_read_link(link, NULL);
	g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(OpMapRecord));
	OpRecord record = { .kind = OP_RECORD_EXEC, .pid = pid, .tid = pid, .comm = comm };
	OpMapRecord map;

	func(data, &record);
	for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
		if (parse_executable_mapping(line, &map))
			g_array_insert_val(found,
			                   g_strcmp0(map.path, program) == 0 ? 0 : found->len, map);
	}
	for (guint i = 0; i < found->len; i++) {
		record = (OpRecord){ .kind = OP_RECORD_MAP,
			             .pid = pid,
			             .tid = tid,
			             .map = g_array_index(found, OpMapRecord, i) };
		func(data, &record);
	}
	return TRUE;
}
