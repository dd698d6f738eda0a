#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "libop/base/machine.h"
#include "libop/samples/files.h"
#include "libop/samples/format.h"
#include "pp/import/import.h"

#define STAGING ".import"

static const OpInputKind *const kinds[] = {
	&op_input_oprofile,
	&op_input_perf,
	&op_input_core,
};

static const char *session_dir = OP_LOCAL_SESSION_DIR;
static const char *root;
static const char *vmlinux;
static int append;
static int depth = G_MAXINT;

static const struct poptOption options[] = {
	{ "session-dir", 'd', POPT_ARG_STRING, &session_dir, 0,
	  "where to write the session (default " OP_LOCAL_SESSION_DIR ")", "DIR" },
	{ "append", 0, POPT_ARG_NONE, &append, 0, "add to the current session" },
	{ "root", 'R', POPT_ARG_STRING, &root, 0, "look for the inputs' binaries under DIR",
	  "DIR" },
	{ "vmlinux", 'k', POPT_ARG_STRING, &vmlinux, 0, "the kernel that the inputs ran on",
	  "FILE" },
	{ "callgraph", 'c', POPT_ARG_INT, &depth, 0,
	  "keep at most DEPTH callers of each thread in a core file", "DEPTH" },
	POPT_TABLEEND
};

static const OpCommand command = {
	.name = "opimport",
	.arguments = "[OPTION...] INPUT...",
	.example = "  opimport --session-dir=imported perf.data\n"
		   "  opreport --session-dir=imported -c",
	.options = options,
};

static gboolean open_input(OpInput *input, const char *path, GError **error)
{
	struct stat status;

	*input = (OpInput){ .path = path };
	input->fd = g_str_equal(path, "-") ? dup(STDIN_FILENO)
	                                   : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	if (input->fd < 0 || fstat(input->fd, &status) < 0)
		return op_fail_errno(error, "cannot open %s", path);
	input->is_directory = S_ISDIR(status.st_mode);
	while (!input->is_directory && input->head_size < sizeof(input->head)) {
		ssize_t size = read(input->fd, input->head + input->head_size,
		                    sizeof(input->head) - input->head_size);

		if (size < 0)
			return op_fail_errno(error, "cannot read %s", path);
		if (size == 0)
			break;
		input->head_size += size;
	}
	return TRUE;
}

static const OpInputKind *recognize(const OpInput *input, GError **error)
{
	g_autoptr(GString) known = g_string_new(NULL);

	for (gsize i = 0; i < G_N_ELEMENTS(kinds); i++) {
		if (kinds[i]->recognizes(input))
			return kinds[i];
		g_string_append_printf(known, "%s%s", i ? " or " : "", kinds[i]->name);
	}
	op_fail(error, "%s is %s %s", input->path,
	        input->is_directory || input->head_size ? "not" : "empty, not", known->str);
	return NULL;
}

static gboolean import_path(OpImport *import, const char *path, GError **error)
{
	OpInput input;
	const OpInputKind *kind = open_input(&input, path, error) ? recognize(&input, error) : NULL;
	g_auto(OpFd) fd = input.fd;

	if (!kind)
		return FALSE;
	if (kind->import(import, &input, error))
		return TRUE;
	g_prefix_error(error, "%s: ", path);
	return FALSE;
}

static gboolean stage(OpSession *session, GStrv paths, GError **error)
{
	if (!op_session_remove(session, STAGING, error))
		return FALSE;
	g_auto(OpFd) directory = op_session_open_samples(session, STAGING, error);
	g_autoptr(OpStore) store = op_store_new(session);
	g_autofree char *kernel = vmlinux ? g_canonicalize_filename(vmlinux, NULL) : NULL;
	OpImport import = { root, kernel, op_session_path(session), store, directory, depth };

	while (directory >= 0 && *paths && import_path(&import, *paths, error))
		paths++;
	g_datalist_clear(&import.shared);
	return !*paths;
}

static gboolean add_to_current(OpSession *session, GError **error)
{
	g_auto(OpFd) from = op_session_open_samples(session, STAGING, error);
	g_auto(OpFd) to = from < 0 ? -1 : op_session_open_samples(session, "current", error);

	if (to < 0)
		return FALSE;
	g_autoptr(GPtrArray) names = op_files_list(from, OP_FILE_SUFFIX);
	for (guint i = 0; names && i < names->len; i++) {
		g_autofree char *next = op_files_next_name(to);

		if (!next || renameat(from, names->pdata[i], to, next) < 0)
			return op_fail_errno(error, "cannot add to the current session");
	}
	return names || op_fail_errno(error, "cannot list the imported files");
}

/* Unlike a recording, an import may be all that is left of a run, so no session is deleted. */
static gboolean set_current_aside(OpSession *session, GError **error)
{
	for (guint number = 1; op_session_has(session, "previous"); number++) {
		g_autofree char *name = g_strdup_printf("previous.%u", number);

		if (!op_session_has(session, name) &&
		    !op_session_rename(session, "previous", name, FALSE, error))
			return FALSE;
	}
	if (!op_session_rename(session, "current", "previous", FALSE, error))
		return FALSE;
	fprintf(stderr, "The session that was current is now session:previous.\n");
	return TRUE;
}

static gboolean commit(OpSession *session, GError **error)
{
	if (append)
		return add_to_current(session, error);
	return (!op_session_has(session, "current") || set_current_aside(session, error)) &&
	       op_session_rename(session, STAGING, "current", FALSE, error);
}

static gboolean check_arguments(GStrv paths, GError **error)
{
	if (!*paths)
		return op_fail(error, "no input was given. See opimport --help.");
	if (depth < 0)
		return op_fail(error, "--callgraph: the depth cannot be negative");
	if (root && !g_file_test(root, G_FILE_TEST_IS_DIR))
		return op_fail(error, "--root: %s is not a directory", root);
	g_autoptr(OpImage) kernel = vmlinux ? op_image_open(vmlinux, error) : NULL;
	return !vmlinux || kernel;
}

static gboolean run(GStrv paths, GError **error)
{
	gboolean existed = g_file_test(session_dir, G_FILE_TEST_EXISTS);
	g_autoptr(OpSession) session =
		op_session_open(session_dir, OP_SESSION_CREATE | OP_SESSION_FOR_INVOKER, error);

	if (!session || !op_session_lock(session, error))
		return FALSE;
	gboolean done = stage(session, paths, error) && commit(session, error);
	op_session_remove(session, STAGING, NULL);
	if (!done && !existed) {
		op_files_remove(op_session_fd(session), "store");
		unlinkat(op_session_fd(session), "samples", AT_REMOVEDIR);
		g_clear_pointer(&session, op_session_free);
		rmdir(session_dir);
	}
	return done;
}

int main(int argc, char **argv)
{
	g_auto(GStrv) paths = op_cli_parse(&command, argc, argv);
	g_autoptr(GError) error = NULL;

	/* Each program that an input names stays open. */
	op_raise_file_limit();
	signal(SIGXFSZ, SIG_IGN);
	return check_arguments(paths, &error) && run(paths, &error) ? 0 : op_cli_error(error);
}
