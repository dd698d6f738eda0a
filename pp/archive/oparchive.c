#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "libop/samples/files.h"
#include "libop/samples/format.h"
#include "pp/archive/binaries.h"
#include "pp/archive/excerpt.h"
#include "pp/sources.h"

static const char *archive;
static int list_files;

static const struct poptOption options[] = {
	{ "output-directory", 'o', POPT_ARG_STRING, &archive, 0,
	  "write the archive to DIR, which must be new or empty", "DIR" },
	{ "list-files", 'l', POPT_ARG_NONE, &list_files, 0,
	  "only list the files that it would hold" },
	{ NULL, 0, POPT_ARG_INCLUDE_TABLE, op_dependent_options },
	{ NULL, 0, POPT_ARG_INCLUDE_TABLE, op_session_options },
	POPT_TABLEEND
};

static const OpCommand command = {
	.name = "oparchive",
	.arguments = "[OPTION...] [SPECIFICATION...]",
	.example = "  oparchive -o slow-build\n"
		   "  opreport -c archive:slow-build",
	.options = options,
};

static OpProfile *load(const OpQuery *query, GError **error)
{
	const OpNeeds needs = { OP_STACKS_PAIRS, OP_GRAIN_IMAGE };
	g_autoptr(OpProfile) profile = op_profile_load(query, &needs, error);

	return profile && op_profile_require_samples(profile, error) ? g_steal_pointer(&profile)
	                                                             : NULL;
}

static gboolean list(const OpQuery *query, GError **error)
{
	const GPtrArray *sources = query->sides[OP_SIDE_NEW].sources;
	g_autoptr(OpProfile) profile = load(query, error);

	if (!profile)
		return FALSE;
	g_autoptr(GPtrArray) binaries = op_binaries_list(profile);
	for (guint i = 0; i < binaries->len; i++)
		op_cli_print(((OpBinary *)binaries->pdata[i])->source);
	for (guint i = 0; i < sources->len; i++) {
		const OpSource *source = sources->pdata[i];
		g_auto(OpFd) directory = op_source_open(source);
		g_autoptr(GPtrArray) names = op_files_list(directory, OP_FILE_SUFFIX);

		for (guint j = 0; names && j < names->len; j++) {
			g_autofree char *path =
				g_build_filename(source->path, names->pdata[j], NULL);

			op_cli_print(path);
		}
	}
	op_profile_warn(profile);
	return fflush(stdout) == 0 || op_fail_errno(error, "cannot write the list");
}

static gboolean fill(OpQuery *query, GError **error)
{
	g_autofree char *unfinished = g_build_filename(archive, OP_UNFINISHED_SESSION_DIR, NULL);
	g_autofree char *finished = g_build_filename(archive, OP_DEFAULT_SESSION_DIR, NULL);
	g_autoptr(OpSession) session =
		op_session_open(unfinished, OP_SESSION_CREATE | OP_SESSION_FOR_INVOKER, NULL);

	if (!session)
		return op_fail_errno(error, "cannot create the archive %s", archive);
	g_autoptr(OpExcerpt) excerpt = op_excerpt_new(session);
	query->observer = op_excerpt_observer(excerpt);
	g_autoptr(OpProfile) profile = load(query, error);
	if (!profile || !op_excerpt_add_names(excerpt, profile, error))
		return FALSE;

	g_autoptr(GPtrArray) binaries = op_binaries_list(profile);
	for (guint i = 0; i < binaries->len; i++) {
		if (!op_binary_copy(binaries->pdata[i], archive, error))
			return FALSE;
	}
	op_profile_warn(profile);
	return rename(unfinished, finished) == 0 ||
	       op_fail_errno(error, "cannot finish %s", archive);
}

static gboolean create(OpQuery *query, GError **error)
{
	g_auto(OpFd) existing = open(archive, O_PATH | O_CLOEXEC);
	g_autoptr(GPtrArray) before = existing < 0 ? NULL : op_files_list(existing, "");

	if (existing >= 0 && (!before || before->len))
		return op_fail(error, "%s exists and is not an empty directory. Choose another.",
		               archive);
	if (fill(query, error))
		return TRUE;

	g_auto(OpFd) made =
		open(archive, O_PATH | O_DIRECTORY | O_CLOEXEC | (existing < 0 ? O_NOFOLLOW : 0));
	g_autoptr(GPtrArray) names = made < 0 ? NULL : op_files_list(made, "");
	for (guint i = 0; names && i < names->len; i++)
		op_files_remove(made, names->pdata[i]);
	if (existing < 0)
		rmdir(archive);
	return FALSE;
}

static gboolean run(const char *const *words, GError **error)
{
	if (!list_files && (!archive || !*archive))
		return op_fail(error,
		               "name the archive with --output-directory, or use --list-files");
	g_autoptr(OpQuery) query = op_query_new(words, error);
	if (!query)
		return FALSE;
	if (query->side_count > 1)
		return op_fail(error,
		               "a differential profile cannot be archived. Name both sessions, "
		               "as in session:current,previous.");
	return list_files ? list(query, error) : create(query, error);
}

int main(int argc, char **argv)
{
	g_auto(GStrv) words = op_cli_parse(&command, argc, argv);
	g_autoptr(GError) error = NULL;

	signal(SIGXFSZ, SIG_IGN);
	return run((const char *const *)words, &error) ? 0 : op_cli_error(error);
}
