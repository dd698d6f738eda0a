#include "pp/output.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libop/base/error.h"

#define BUFFER_SIZE (64 * 1024)

struct OpOutput {
	FILE *stream;
	char *path;  /* NULL for standard output */
	char *draft; /* the name of the file until it is whole; NULL for a pipe or device */
	char buffer[BUFFER_SIZE];
};

static const char *volatile pending_draft;

static void remove_draft_and_die(int number)
{
	if (pending_draft)
		unlink(pending_draft);
	signal(number, SIG_DFL);
	raise(number);
}

static void guard_draft(const char *draft)
{
	static const int fatal[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGABRT, SIGXFSZ };

	pending_draft = draft;
	for (gsize i = 0; i < G_N_ELEMENTS(fatal); i++) {
		if (signal(fatal[i], remove_draft_and_die) == SIG_IGN)
			signal(fatal[i], SIG_IGN);
	}
}

static int open_file(OpOutput *output, const char *path)
{
	struct stat old;
	gboolean exists = stat(path, &old) == 0;

	/* Renaming over /dev/stdout or a FIFO would replace it, not feed it. */
	if (exists && (!S_ISREG(old.st_mode) || g_str_has_prefix(path, "/dev/fd/") ||
	               g_str_has_prefix(path, "/dev/std"))) {
		output->path = g_strdup(path);
		return open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	}
	if (exists && access(path, W_OK) != 0)
		return -1;
	output->path = exists ? realpath(path, NULL) : g_strdup(path);
	if (!output->path)
		return -1;

	char *draft = g_strconcat(output->path, ".XXXXXX", NULL);
	int fd = g_mkstemp_full(draft, O_WRONLY | O_CLOEXEC, exists ? old.st_mode & 0777 : 0666);
	if (fd < 0) {
		g_free(draft);
		return -1;
	}
	output->draft = draft;
	guard_draft(draft);
	return fd;
}

OpOutput *op_output_open(const char *path, GError **error)
{
	g_autoptr(OpOutput) output = g_new0(OpOutput, 1);
	int fd = path ? open_file(output, path) : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);

	output->stream = fd < 0 ? NULL : fdopen(fd, "w");
	if (!output->stream) {
		op_fail_errno(error, "Cannot write %s", path ? path : "the report");
		return NULL;
	}
	setvbuf(output->stream, output->buffer, _IOFBF, sizeof(output->buffer));
	return g_steal_pointer(&output);
}

FILE *op_output_stream(const OpOutput *output)
{
	return output->stream;
}

gboolean op_output_commit(OpOutput *output, GError **error)
{
	gboolean failed = ferror(output->stream);

	failed |= fclose(g_steal_pointer(&output->stream)) != 0;
	if (failed || (output->draft && g_rename(output->draft, output->path) != 0))
		return op_fail_errno(error, "Cannot write %s",
		                     output->path ? output->path : "the report");
	pending_draft = NULL;
	g_clear_pointer(&output->draft, g_free);
	return TRUE;
}

void op_output_free(OpOutput *output)
{
	if (!output)
		return;
	if (output->stream)
		fclose(output->stream);
	if (output->draft) {
		g_unlink(output->draft);
		pending_draft = NULL;
	}
	g_free(output->draft);
	g_free(output->path);
	g_free(output);
}

void op_flush_text(GString *text, FILE *out)
{
	fwrite(text->str, 1, text->len, out);
	g_string_truncate(text, 0);
}
