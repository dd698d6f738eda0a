#include "pp/watch.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "libop/base/error.h"
#include "libop/samples/session.h"
#include "pp/output.h"
#include "pp/print.h"

#define HOME "\033[H"
#define CLEAR_LINE "\033[K"
#define CLEAR_BELOW "\033[J"

/* The watcher rests this many times as long as it worked, to stay out of the profile. */
#define REST_FACTOR 4
/* For a recorder that is started together with the watcher. */
#define START_GRACE (2 * G_USEC_PER_SEC)

void op_view_fit_terminal(OpView *view)
{
	struct winsize size = { 0 };
	const char *no_colour = g_getenv("NO_COLOR");

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0)
		return;
	view->columns = size.ws_col ? size.ws_col : 80;
	view->lines = size.ws_row ? size.ws_row : 24;
	view->colour = !(no_colour && *no_colour) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

OpQuery *op_watch_query(const char *const *words, GError **error)
{
	gint64 give_up = g_get_monotonic_time() + START_GRACE;

	for (;; g_usleep(START_GRACE / 20)) {
		g_autoptr(GError) problem = NULL;
		OpQuery *query = op_query_new(words, &problem);

		if (query)
			return query;
		if (problem->code != ENOENT || g_get_monotonic_time() > give_up) {
			g_propagate_error(error, g_steal_pointer(&problem));
			return NULL;
		}
	}
}

static gboolean is_recording(const OpQuery *query)
{
	const GPtrArray *sources = query->sides[OP_SIDE_NEW].sources;

	for (guint i = 0; i < sources->len; i++) {
		const OpSource *source = sources->pdata[i];
		g_autoptr(OpSession) session = op_session_open(source->session_dir, 0, NULL);

		if (session && op_session_holder(session) > 0)
			return TRUE;
	}
	return FALSE;
}

static char *render(const OpQuery *query, const OpFormat *format, const OpNeeds *needs,
                    const OpView *view, GError **error)
{
	g_autoptr(OpProfile) profile = op_profile_load(query, needs, error);
	g_autofree char *text = NULL;
	size_t size;

	if (!profile || (!(format->flags & OP_FORMAT_ACCEPTS_EMPTY) &&
	                 !op_profile_require_samples(profile, error)))
		return NULL;

	const OpHealth *health = &profile->sides[OP_SIDE_NEW].health;
	FILE *out = open_memstream(&text, &size);
	if (!out) {
		op_fail_errno(error, "Cannot draw the report");
		return NULL;
	}
	fprintf(out,
	        "%" G_GUINT64_FORMAT " samples, %" G_GUINT64_FORMAT " lost, %" G_GUINT64_FORMAT
	        " truncated\n",
	        health->samples, health->lost, health->truncated);

	gboolean ok = format->write(profile, view, out, error);
	fclose(out);
	return ok ? g_steal_pointer(&text) : NULL;
}

static void draw(const char *text, const OpView *view)
{
	g_autoptr(GString) line = g_string_new(NULL);

	if (!view->lines) {
		puts(text);
		return;
	}
	fputs(HOME, stdout);
	for (guint row = 1; row < view->lines && *text; row++) {
		gsize length = strcspn(text, "\n");

		op_fit_line(g_string_append_len(g_string_truncate(line, 0), text, length),
		            view->columns);
		printf(CLEAR_LINE "%s\n", line->str);
		text += length + (text[length] == '\n');
	}
	fputs(CLEAR_BELOW, stdout);
}

gboolean op_watch(const OpQuery *query, const OpFormat *format, const OpNeeds *needs, OpView *view,
                  double seconds, GError **error)
{
	gint64 give_up = g_get_monotonic_time() + START_GRACE;

	for (;;) {
		g_autoptr(GError) problem = NULL;
		gint64 start = g_get_monotonic_time();
		gboolean is_live = is_recording(query);

		if (is_live)
			give_up = 0;
		op_view_fit_terminal(view);

		gboolean is_last = !is_live && start >= give_up;
		g_autofree char *text =
			render(query, format, needs, view, is_last ? error : &problem);
		if (!text && is_last)
			return FALSE;
		if (!text) {
			g_autofree char *cause = op_text(problem->message);

			text = g_strdup_printf("Waiting for samples.\n%s\n", cause);
		}
		draw(text, view);
		if (fflush(stdout) != 0)
			return op_fail_errno(error, "Cannot write the report");
		if (is_last)
			return TRUE;
		g_usleep(MAX(seconds * G_USEC_PER_SEC,
		             REST_FACTOR * (g_get_monotonic_time() - start)));
	}
}
