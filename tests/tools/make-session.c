/*
 * Writes a made-up run into SESSION_DIR/samples/NAME from lines on standard input, for
 * tests/support/made_up.py. Fields are separated by tabs and may hold C escapes.
 */
#include <stdio.h>
#include <stdlib.h>

#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "libop/image/image.h"
#include "libop/samples/session.h"
#include "libop/samples/writer.h"

typedef struct {
	OpRunInfo run;
	OpWriter *writer;
	int directory;
	GStringChunk *strings;
	GHashTable *images; /* OpImageInfo, by what the script calls it; others go by their paths */
	char **fields;      /* those of the line that are still to be read */
} Script;

static const char *take_text(Script *script)
{
	g_assert(*script->fields);

	g_autofree char *text = g_strcompress(*script->fields++);
	return g_string_chunk_insert_const(script->strings, text);
}

static guint64 take_number(Script *script)
{
	g_assert(*script->fields);
	return g_ascii_strtoull(*script->fields++, NULL, 10);
}

static guint32 take_image(Script *script)
{
	const char *path = take_text(script);
	OpImageInfo image = { g_str_equal(path, "kallsyms") ? OP_IMAGE_KERNEL : OP_IMAGE_FILE,
		              .path = path };

	return op_writer_image(script->writer, g_hash_table_lookup(script->images, path) ?: &image);
}

/* The last field names the file that gives the identity, and may be empty. */
static void read_image(Script *script)
{
	OpImageInfo *image = g_new0(OpImageInfo, 1);

	g_hash_table_insert(script->images, (char *)take_text(script), image);
	image->kind = take_number(script);
	image->path = take_text(script);
	g_autoptr(OpImage) file = op_image_open(take_text(script), NULL);

	if (file)
		image->identity = *op_image_identity(file);
}

static void read_run(Script *script)
{
	OpRunInfo *run = &script->run;

	*run = (OpRunInfo){ .arch = "x86-64",
		            .kernel_release = "6.1",
		            .cpu_type = "x86-64/generic",
		            .cpu_name = "Made-up",
		            .cpu_khz = 1500000,
		            .capture = "hook",
		            .capture_reason = "",
		            .vmlinux = "" };
	run->host = take_text(script);
	run->scope = take_text(script);
	run->separate = take_number(script);
	run->start_time = take_number(script);
	for (; *script->fields && run->event_count < OPW_MAX_EVENTS; run->event_count++) {
		OpEventInfo *event = &run->events[run->event_count];

		*event = (OpEventInfo){ .description = "made up",
			                .unit_mask_description = "No unit mask",
			                .kernel = TRUE,
			                .user = TRUE };
		event->name = take_text(script);
		event->count = take_number(script);
		event->unit_mask = take_number(script);
		event->unit = take_number(script);
		event->is_timer = event->unit == OP_UNIT_NANOSECONDS;
	}
}

static void read_sample(Script *script)
{
	g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(OpFrame));
	OpThread thread;
	OpSample sample = { 0 };

	thread.pid = take_number(script);
	thread.tid = take_number(script);
	thread.comm = take_text(script);
	thread.application = take_image(script);
	sample.thread = op_writer_thread(script->writer, &thread);
	sample.time = take_number(script);
	sample.period = take_number(script);
	sample.count = take_number(script);
	sample.cpu = take_number(script);
	sample.event = take_number(script);
	sample.flags = take_number(script);
	sample.end = take_number(script);
	while (*script->fields) {
		OpFrame frame;

		frame.image = take_image(script);
		frame.offset = take_number(script);
		g_array_prepend_val(frames, frame);
	}
	op_writer_add(script->writer, &sample, (OpFrame *)frames->data, frames->len);
}

static void read_name(Script *script)
{
	guint32 image = take_image(script);
	OpName name;

	name.offset = take_number(script);
	name.size = take_number(script);
	name.name = take_text(script);
	op_writer_name(script->writer, image, &name);
}

static void read_tally(Script *script)
{
	OpTally *tally = op_writer_tally(script->writer);

	tally->lost[OP_LOSS_RING_FULL] += take_number(script);
	tally->throttles += take_number(script);
	for (guint event = 0; *script->fields && event < OPW_MAX_EVENTS; event++) {
		tally->totals[event].value += take_number(script);
		tally->totals[event].enabled += take_number(script);
		tally->totals[event].running += take_number(script);
	}
}

static gboolean obey(Script *script, GError **error)
{
	const char *command = take_text(script);

	if (g_str_equal(command, "run")) {
		read_run(script);
		script->writer = op_writer_new(&script->run);
		return op_writer_set_directory(script->writer, script->directory, error);
	}
	if (g_str_equal(command, "sample"))
		read_sample(script);
	else if (g_str_equal(command, "image"))
		read_image(script);
	else if (g_str_equal(command, "name"))
		read_name(script);
	else if (g_str_equal(command, "tally"))
		read_tally(script);
	if (g_str_equal(command, "flush") || op_writer_is_full(script->writer))
		return op_writer_flush(script->writer, FALSE, error);
	return TRUE;
}

int main(int argc, char **argv)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(GStringChunk) strings = g_string_chunk_new(4096);
	g_autoptr(GHashTable) images = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	g_autofree char *line = NULL;
	size_t size = 0;

	g_set_prgname("make-session");
	g_assert(argc == 3);

	g_autoptr(OpSession) session = op_session_open(argv[1], OP_SESSION_CREATE, &error);
	g_auto(OpFd) directory = session ? op_session_open_samples(session, argv[2], &error) : -1;
	Script script = { .directory = directory, .strings = strings, .images = images };
	while (!error && getline(&line, &size, stdin) > 0) {
		g_auto(GStrv) fields = g_strsplit(g_strdelimit(line, "\n", '\0'), "\t", -1);

		script.fields = fields;
		obey(&script, &error);
	}
	op_writer_free(script.writer);
	return error ? op_cli_error(error) : EXIT_SUCCESS;
}
