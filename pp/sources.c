#include "pp/sources.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libop/base/error.h"
#include "libop/samples/files.h"
#include "libop/samples/format.h"
#include "libop/samples/session.h"
#include "pp/spec.h"

/* Leaves most of the usual 1,024 descriptors to programs, however many sessions are merged. */
#define MAX_HELD_DESCRIPTOR 256

static void free_source(void *data)
{
	OpSource *source = data;

	g_free(source->session_dir);
	g_free(source->name);
	g_free(source->path);
	op_fd_close(&source->held);
	g_free(source->newest_file);
	g_free(source);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpSource, free_source)

char *op_default_session_dir(void)
{
	if (g_file_test(OP_LOCAL_SESSION_DIR, G_FILE_TEST_IS_DIR))
		return g_canonicalize_filename(OP_LOCAL_SESSION_DIR, NULL);
	return g_strdup(OP_DEFAULT_SESSION_DIR);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static GStrv list_sessions(const char *session_dir)
{
	g_autofree char *samples = g_build_filename(session_dir, "samples", NULL);
	g_autoptr(GDir) dir = g_dir_open(samples, 0, NULL);
	GPtrArray *names = g_ptr_array_new();

	for (const char *name; dir && (name = g_dir_read_name(dir));) {
		g_autofree char *path = g_build_filename(samples, name, NULL);

		if (name[0] != '.' && g_file_test(path, G_FILE_TEST_IS_DIR))
			g_ptr_array_add(names, g_strdup(name));
	}
	g_ptr_array_sort(names, compare_names);
	g_ptr_array_add(names, NULL);
	return (GStrv)g_ptr_array_free(names, FALSE);
}

char *op_source_suggest_others(const OpSource *source)
{
	g_auto(GStrv) names = list_sessions(source->session_dir);
	GString *text = g_string_new(NULL);

	for (GStrv name = names; *name; name++) {
		if (!g_str_equal(*name, source->name))
			g_string_append_printf(text, "%s session:%s",
			                       text->len ? "," : " The directory also holds",
			                       *name);
	}
	return g_string_free(g_string_append(text, text->len ? "." : ""), FALSE);
}

/* A session that is named twice still counts once. */
static void drop_repeats(GPtrArray *sources)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (guint i = 0; i < sources->len; i++) {
		struct stat status;

		if (stat(((OpSource *)sources->pdata[i])->path, &status) == 0 &&
		    !g_hash_table_add(seen, g_strdup_printf("%ju %ju", (uintmax_t)status.st_dev,
		                                            (uintmax_t)status.st_ino)))
			g_ptr_array_remove_index(sources, i--);
	}
}

static gboolean holds(const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);

	return g_file_test(path, G_FILE_TEST_EXISTS);
}

gboolean op_source_explain_emptiness(const OpSource *source, GError **error)
{
	g_autofree char *others = op_source_suggest_others(source);

	if (holds(source->path, "{root}") || holds(source->path, "{kern}"))
		return op_fail(error,
		               "No sample found: %s is OProfile's. Convert it first: opimport "
		               "--session-dir=NEW %s",
		               source->path, source->session_dir);
	return op_fail(error,
	               "No sample found: %s is empty. If a daemon is recording, run opcontrol "
	               "--dump.%s",
	               source->path, others);
}

static gboolean explain_absence(const OpSource *source, GError **error)
{
	if (g_file_test(source->session_dir, G_FILE_TEST_IS_REGULAR))
		return op_fail(error,
		               "%s is a file, not a session directory. opimport converts perf.data "
		               "and core files.",
		               source->session_dir);
	if (access(source->path, R_OK | X_OK) != 0 && errno == EACCES)
		return op_fail(
			error,
			"Cannot read %s: permission denied. A session is private to the user "
			"who recorded it.",
			source->path);

	g_autofree char *others = op_source_suggest_others(source);
	g_set_error(error, OP_ERROR, ENOENT, "No sample found: %s does not exist.%s", source->path,
	            *others ? others
	                    : " Record with operf or opcontrol, or name the directory that "
	                      "holds samples/ with --session-dir.");
	return FALSE;
}

int op_source_open(const OpSource *source)
{
	return source->held >= 0 ? fcntl(source->held, F_DUPFD_CLOEXEC, 0)
	                         : open(source->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

gboolean op_source_hold(OpSource *source, GError **error)
{
	op_fd_close(&source->held);
	g_clear_pointer(&source->newest_file, g_free);

	g_auto(OpFd) directory = op_source_open(source);
	g_autoptr(GPtrArray) names =
		directory < 0 ? NULL : op_files_list(directory, OP_FILE_SUFFIX);
	if (!names)
		return errno == ENOENT ? explain_absence(source, error)
		                       : op_fail_errno(error, "cannot read the samples in %s",
		                                       source->path);
	if (names->len)
		source->newest_file = g_ptr_array_steal_index(names, names->len - 1);
	/* The tools move no others. */
	if ((g_str_equal(source->name, "current") || g_str_equal(source->name, "previous")) &&
	    directory <= MAX_HELD_DESCRIPTOR)
		source->held = g_steal_fd(&directory);
	return TRUE;
}

gboolean op_source_check_intact(OpSource *source, GError **error)
{
	g_auto(OpFd) directory = op_source_open(source);
	struct stat status;

	if (!source->newest_file || (directory >= 0 && fstatat(directory, source->newest_file,
	                                                       &status, AT_SYMLINK_NOFOLLOW) == 0))
		return TRUE;
	if (errno != ENOENT && errno != ESTALE)
		return op_fail_errno(error, "cannot read the samples in %s", source->path);
	return op_fail(error, "No sample found: those of %s were deleted while they were read.",
	               source->path);
}

static gboolean add_source(OpSelection *selection, const char *session_dir, const char *name,
                           GError **error)
{
	g_autoptr(OpSource) source = g_new0(OpSource, 1);

	source->held = -1;
	source->session_dir = g_strdup(session_dir);
	source->name = g_strdup(name);
	source->path = g_build_filename(session_dir, "samples", name, NULL);
	if (!op_spec_passes_name(selection->spec, OP_TAG_SESSION_EXCLUDE, name))
		return TRUE;
	if (access(source->path, R_OK | X_OK) != 0)
		return explain_absence(source, error);
	g_ptr_array_add(selection->sources, g_steal_pointer(&source));
	return TRUE;
}

/* OProfile takes the absolute path of a directory under samples/ for a session's name. */
static gboolean add_by_path(OpSelection *selection, const char *path, GError **error)
{
	g_autofree char *session_dir = g_canonicalize_filename("../..", path);
	g_autofree char *name = g_path_get_basename(path);

	return add_source(selection, session_dir, name, error);
}

static gboolean add_sessions(OpSelection *selection, const char *session_dir, GError **error)
{
	const char *const *wanted = op_spec_values(selection->spec, OP_TAG_SESSION);
	g_auto(GStrv) present = list_sessions(session_dir);

	if (!wanted)
		return add_source(selection, session_dir, "current", error);
	for (; *wanted; wanted++) {
		if (g_path_is_absolute(*wanted)
		            ? !add_by_path(selection, *wanted, error)
		            : !strpbrk(*wanted, "*?[") &&
		                      !add_source(selection, session_dir, *wanted, error))
			return FALSE;
	}
	for (GStrv name = present; *name; name++) {
		if (op_spec_passes_name(selection->spec, OP_TAG_SESSION, *name) &&
		    !add_source(selection, session_dir, *name, error))
			return FALSE;
	}
	return TRUE;
}

gboolean op_selection_find(OpSelection *selection, const char *const *session_dirs,
                           const char *root, GError **error)
{
	const char *const *archives = op_spec_values(selection->spec, OP_TAG_ARCHIVE);

	selection->sources = g_ptr_array_new_with_free_func(free_source);
	selection->root = g_strdup(archives && !root ? archives[0] : root);
	for (const char *const *dir = archives ? archives : session_dirs; *dir; dir++) {
		g_autofree char *path =
			g_build_filename(*dir, archives ? OP_DEFAULT_SESSION_DIR : NULL, NULL);

		if (archives && !g_file_test(path, G_FILE_TEST_IS_DIR))
			return op_fail(error,
			               "%s is not an archive: it has no %s. oparchive makes one.",
			               *dir, &OP_DEFAULT_SESSION_DIR[1]);
		if (!add_sessions(selection, path, error))
			return FALSE;
	}
	drop_repeats(selection->sources);
	if (selection->sources->len == 0)
		return op_fail(error, "no sample files found: profile specification too strict ? "
		                      "No session is left by session: and session-exclude:.");
	return TRUE;
}

void op_selection_clear(OpSelection *selection)
{
	g_clear_pointer(&selection->spec, op_spec_free);
	g_clear_pointer(&selection->sources, g_ptr_array_unref);
	g_clear_pointer(&selection->root, g_free);
}
