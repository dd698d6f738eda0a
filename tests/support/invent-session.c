/*
 * Writes a session of made-up samples, so that tests can place them at any address of any file.
 * usage: invent-session DIR < SCRIPT, whose lines have fields between tabs, with C's escapes:
 *
 *   image   KIND  PATH  FILE              FILE gives the identity, and may be empty
 *   name    IMAGE OFFSET SIZE TEXT        IMAGE counts the image lines from 0
 *   sample  COUNT EVENT COMM IMAGE:OFFSET...     the sampled frame first; image 0 is the program
 */
#include <stdio.h>
#include <stdlib.h>

#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "libop/image/image.h"
#include "libop/samples/session.h"
#include "libop/samples/writer.h"

#define PERIOD 1000000

static const OpRunInfo run = {
	.host = "invented",
	.arch = "",
	.kernel_release = "",
	.cpu_type = "timer",
	.cpu_name = "invented",
	.capture = "hook",
	.capture_reason = "",
	.scope = "invented samples",
	.vmlinux = "",
	.start_time = 4000000000000000000, /* later than any source file */
	.event_count = 2,
	.events = { { "TIMER", "", "", .count = PERIOD, .is_timer = TRUE,
	              .unit = OP_UNIT_NANOSECONDS },
	            { "PAGE_FAULTS", "", "", .count = PERIOD } },
};

static guint64 number(const char *text)
{
	return g_ascii_strtoull(text, NULL, 0);
}

static void add_image(OpWriter *writer, char **fields, GArray *images)
{
	g_autoptr(OpImage) file = op_image_open(fields[2], NULL);
	OpImageInfo info = { .kind = number(fields[0]), .path = fields[1] };

	if (file)
		info.identity = *op_image_identity(file);
	g_array_append_vals(images, &(guint32){ op_writer_image(writer, &info) }, 1);
}

static void add_sample(OpWriter *writer, char **fields, const guint32 *images)
{
	OpThread thread = { 100, 101, fields[2], images[0] };
	OpSample sample = { run.start_time,
		            PERIOD,
		            number(fields[0]),
		            op_writer_thread(writer, &thread),
		            .event = number(fields[1]),
		            .end = OPW_END_ENTRY };
	g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(OpFrame));

	for (char **field = fields + 3; *field; field++) {
		OpFrame frame = { number(strchr(*field, ':') + 1), images[number(*field)] };

		g_array_append_val(frames, frame);
	}
	op_writer_add(writer, &sample, (const OpFrame *)frames->data, frames->len);
}

static void read_script(OpWriter *writer)
{
	g_autoptr(GArray) images = g_array_new(FALSE, FALSE, sizeof(guint32));
	g_autofree char *line = NULL;

	for (size_t room = 0; getline(&line, &room, stdin) > 0;) {
		g_auto(GStrv) fields = g_strsplit(g_strdelimit(line, "\n", '\0'), "\t", -1);
		const guint32 *ids = (const guint32 *)images->data;

		for (GStrv field = fields; *field; field++) {
			g_autofree char *escaped = *field;

			*field = g_strcompress(escaped);
		}
		if (!fields[0])
			continue;
		if (g_str_equal(fields[0], "image"))
			add_image(writer, fields + 1, images);
		else if (g_str_equal(fields[0], "name"))
			op_writer_name(
				writer, ids[number(fields[1])],
				&(OpName){ number(fields[2]), number(fields[3]), fields[4] });
		else
			add_sample(writer, fields + 1, ids);
	}
}

int main(int argc, char **argv)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(OpSession) session = op_session_open(argv[argc - 1], OP_SESSION_CREATE, &error);
	g_auto(OpFd) folder = session && op_session_remove(session, "current", &error)
	                              ? op_session_open_samples(session, "current", &error)
	                              : -1;
	g_autoptr(OpWriter) writer = op_writer_new(&run);

	if (folder < 0 || !op_writer_set_directory(writer, folder, &error))
		return op_cli_error(error);
	read_script(writer);
	return op_writer_flush(writer, FALSE, &error) ? EXIT_SUCCESS : op_cli_error(error);
}
