/* What people write: event lists, specifications of events and profiles, and settings. */
#include <unistd.h>

#include "daemon/daemonrc.h"
#include "libop/events/files.h"
#include "libop/events/spec.h"
#include "pp/spec.h"
#include "tests/fuzz/fuzz.h"

static void resolve(OpCpu *cpu, const char *spec, gboolean counting)
{
	g_autoptr(GError) error = NULL;
	OpEventOptions options = { .counting = counting };

	g_autoptr(GPtrArray) events =
		op_events_resolve_on(cpu, (const char *[]){ spec, NULL }, &options, &error);
	g_assert(!events != !error);
	if (events)
		op_events_assign_counters(cpu, events);
}

/* The input is the three files of a CPU, each ending in a NUL. */
void fuzz_event_files(OpBytes input)
{
	g_autoptr(GError) error = NULL;

	if (memmem(input.at, op_bytes_left(&input), "..", 2))
		return;
	fuzz_write_texts((const char *[]){ "a/b/cpu", "a/b/unit_masks", "a/b/events", NULL },
	                 &input);
	g_autoptr(OpCpu) cpu = op_cpu_load(fuzz_scratch(), "a/b", &error);
	g_assert(!cpu != !error);
	if (cpu && cpu->events->len)
		resolve(cpu, ((OpEventType *)cpu->events->pdata[0])->name, FALSE);
}

static OpCpu *made_up_cpu(void)
{
	static OpCpu *cpu;

	cpu = cpu ?: op_cpu_load(fuzz_root(), "made/up", NULL);
	return cpu;
}

/* call= finds the seeds' binaries by PATH. Other paths would lead anywhere on this machine. */
void fuzz_event_spec(OpBytes input)
{
	gboolean counting = op_bytes_uint(&input, 1) % 2;
	g_autofree char *spec = fuzz_take_text(&input);

	if (!strchr(strchrnul(spec, '@'), '/'))
		resolve(made_up_cpu(), spec, counting);
}

/* The input is a function's name, then the ELF file to look for it in. */
void fuzz_call_site(OpBytes input)
{
	g_autofree char *function = fuzz_take_text(&input);
	g_autofree char *path = fuzz_write("program", input);
	g_autofree char *spec = g_strdup_printf("call=%s@%s", function, path);

	if (!strpbrk(function, "@,"))
		resolve(made_up_cpu(), spec, FALSE);
}

/* Whatever is accepted must mean the same once opcontrol has saved it. */
void fuzz_daemonrc(OpBytes input)
{
	g_autofree char *path = fuzz_write("daemonrc", input);
	g_auto(OpSettings) typed = { 0 }, saved = { 0 };
	g_autoptr(GError) error = NULL;

	if (!op_daemonrc_load(path, &typed, &error)) {
		g_assert(error != NULL);
		return;
	}
	unlink(path);
	op_daemonrc_save(path, &typed, &error);
	g_assert_no_error(error);
	/* Events are checked, and spelled anew, before they are saved. */
	if (*op_settings_get(&typed, OP_SET_EVENT) || op_bytes_left(&input) > 2000)
		return;
	op_daemonrc_load(path, &saved, &error);
	g_assert_no_error(error);
	for (OpSetting setting = 0; setting < OP_SETTINGS; setting++)
		g_assert_cmpstr(op_settings_get(&typed, setting), ==,
		                op_settings_get(&saved, setting));
}

static void apply_spec(const OpSpec *spec)
{
	g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(OpTimeSpan));
	const guint64 start = G_GUINT64_CONSTANT(1900000000000000000);
	guint matches = op_spec_match_image(spec, "/usr/bin/demo");

	op_spec_test_images(spec, matches, matches);
	op_spec_test_event(spec, &(OpEventInfo){ .name = "TIMER" });
	op_spec_test_thread(spec, "host", &(OpThread){ 1, 2, "demo" });
	op_spec_resolve_time(spec, (OpTimeSpan){ start, start + start / 10000 }, spans, NULL);
	for (OpTag tag = 0; tag < OP_TAGS; tag++) {
		if (op_spec_values(spec, tag))
			g_free(op_spec_describe(spec, tag));
	}
}

/* A word on each line. */
void fuzz_profile_spec(OpBytes input)
{
	g_autofree char *text = fuzz_take_text(&input);
	g_auto(GStrv) words = g_strsplit(text, "\n", 0);
	g_autoptr(GError) error = NULL;
	OpSpec *specs[OP_SIDES] = { NULL };
	guint sides = op_spec_parse((const char *const *)words, fuzz_root(), specs, &error);

	g_assert(!sides != !error);
	for (guint i = 0; i < sides; i++)
		apply_spec(specs[i]);
	for (guint i = 0; i < OP_SIDES; i++)
		g_clear_pointer(&specs[i], op_spec_free);
}
