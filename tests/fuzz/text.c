/* What people write: event lists, event specifications and profile specifications. */
#include "libop/events/files.h"
#include "libop/events/spec.h"
#include "pp/spec.h"
#include "tests/fuzz/fuzz.h"

/* These two kinds of event would open the file that they name. */
static gboolean names_a_file(const char *spec)
{
	return strcasestr(spec, "call=") || strcasestr(spec, "tracepoint=");
}

static void resolve(OpCpu *cpu, const char *spec, gboolean counting)
{
	g_autoptr(GError) error = NULL;
	OpEventOptions options = { .counting = counting };

	if (names_a_file(spec))
		return;
	g_autoptr(GPtrArray) events =
		op_events_resolve_on(cpu, (const char *[]){ spec, NULL }, &options, &error);
	g_assert(!events != !error);
	if (events)
		op_events_assign_counters(cpu, events);
}

/* The input is the three files of a CPU, each ending in a NUL. */
void fuzz_event_files(OpBytes input)
{
	static const char *const files[] = { "a/b/cpu", "a/b/unit_masks", "a/b/events" };
	g_autoptr(GError) error = NULL;

	if (memmem(input.at, op_bytes_left(&input), "..", 2))
		return;
	for (gsize i = 0; i < G_N_ELEMENTS(files); i++) {
		g_autofree char *text = fuzz_take_text(&input);

		g_free(fuzz_write(files[i], op_bytes(text, strlen(text), FALSE)));
	}
	g_autoptr(OpCpu) cpu = op_cpu_load(fuzz_scratch(), "a/b", &error);
	g_assert(!cpu != !error);
	if (cpu && cpu->events->len)
		resolve(cpu, ((OpEventType *)cpu->events->pdata[0])->name, FALSE);
}

void fuzz_event_spec(OpBytes input)
{
	static OpCpu *cpu;
	gboolean counting = op_bytes_uint(&input, 1) % 2;
	g_autofree char *spec = fuzz_take_text(&input);

	cpu = cpu ?: op_cpu_load(fuzz_root(), "made/up", NULL);
	resolve(cpu, spec, counting);
}

static void apply_spec(const OpSpec *spec)
{
	g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(OpSpan));
	const guint64 start = G_GUINT64_CONSTANT(1900000000000000000);
	guint matches = op_spec_match_image(spec, "/usr/bin/demo");

	op_spec_test_images(spec, matches, matches);
	op_spec_test_event(spec, &(OpEventInfo){ .name = "TIMER" });
	op_spec_test_thread(spec, "host", &(OpThread){ 1, 2, "demo" });
	op_spec_resolve_time(spec, (OpSpan){ start, start + start / 10000 }, spans, NULL);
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
