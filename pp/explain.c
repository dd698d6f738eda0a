/* Why a profile is empty, and what to try instead. */
#include "libop/base/error.h"
#include "libop/samples/session.h"
#include "pp/model.h"
#include "pp/sources.h"

#define SHORT_RUN_SECONDS 0.1

static double seconds_of(OpTimeSpan span)
{
	return span.to > span.from ? (span.to - span.from) / 1e9 : 0;
}

/* What a bare word that matches no image was probably meant to be. */
static void explain_word(const char *word, GString *out)
{
	g_autofree char *samples = g_build_filename(word, "samples", NULL);
	g_autofree char *archived = g_build_filename(word, OP_DEFAULT_SESSION_DIR, NULL);

	if (g_file_test(samples, G_FILE_TEST_IS_DIR))
		g_string_append_printf(out, " For that session, write --session-dir=%s.", word);
	else if (g_file_test(archived, G_FILE_TEST_IS_DIR))
		g_string_append_printf(out, " For that archive, write archive:%s.", word);
	else if (g_str_has_suffix(word, ".data"))
		g_string_append(out, " opimport converts perf.data.");
	else if (g_str_equal(word, "callers"))
		g_string_append(out, " For the inverted tree, write --tree=callers.");
	else
		g_string_append(out, " A bare word names a program or library, by its path or its "
		                     "real base name; --focus and -i take functions.");
}

static void list_programs(const GPtrArray *programs, GString *out)
{
	for (guint i = 0; i < programs->len; i++)
		g_string_append_printf(out, "%s %s", i ? "," : " The session ran",
		                       (const char *)programs->pdata[i]);
	if (programs->len)
		g_string_append(out, programs->len == OP_FEW_PROGRAMS ? ", ..." : ".");
}

static void explain_filter(const OpModel *model, OpSideIndex index, guint filter, GString *out)
{
	const OpSide *side = &model->profile.sides[index];
	const OpRunInfo *run = side->runs->pdata[0];
	static const char *const options[OP_FILTERS] = {
		[OP_FILTER_DEPENDENT] = "--exclude-dependent",
		[OP_FILTER_SYMBOL] = "--include-symbols and --exclude-symbols",
		[OP_FILTER_FOCUS] = "--focus",
		[OP_FILTER_OTHER_EVENT] = "the first event; choose another with event:",
	};
	g_autofree char *term = filter < OP_TAGS ? op_spec_describe(side->selection->spec, filter)
	                                         : g_strdup(options[filter]);
	g_autofree char *start = op_time_to_string(model->recorded[index].from);

	g_string_append_printf(out, "No sample is left by %s.", term);
	if (filter == OP_TAG_PATH)
		explain_word(op_spec_values(side->selection->spec, OP_TAG_PATH)[0], out);
	if (filter == OP_TAG_PATH || filter == OP_TAG_IMAGE)
		list_programs(model->programs, out);
	if (filter == OP_FILTER_SYMBOL)
		g_string_append(out, " They test the sampled function; opreport --focus tests its "
		                     "callers too.");
	if (filter == OP_TAG_TIME)
		g_string_append_printf(out, " The session began at %s and lasted %.3f s.", start,
		                       seconds_of(model->recorded[index]));
	for (guint i = 0; filter == OP_TAG_EVENT && i < run->event_count; i++)
		g_string_append_printf(out, "%s %s%s", i ? "," : " The session has",
		                       run->events[i].name, i + 1 == run->event_count ? "." : "");
}

/* The last filter that turned samples away is the one that left none. */
static guint find_strict_filter(const OpModel *model, OpSideIndex side)
{
	static const guint order[] = {
		OP_FILTER_FOCUS,      OP_FILTER_SYMBOL,
		OP_FILTER_DEPENDENT,  OP_TAG_LIB_IMAGE_EXCLUDE,
		OP_TAG_IMAGE_EXCLUDE, OP_TAG_LIB_IMAGE,
		OP_TAG_IMAGE,         OP_TAG_PATH,
		OP_TAG_TIME,          OP_TAG_STATE,
		OP_TAG_CPU,           OP_TAG_COMM,
		OP_TAG_TID,           OP_TAG_TGID,
		OP_TAG_HOST,          OP_FILTER_OTHER_EVENT,
		OP_TAG_UNIT_MASK,     OP_TAG_COUNT,
		OP_TAG_EVENT,
	};

	for (gsize i = 0; i < G_N_ELEMENTS(order); i++) {
		if (model->rejected[side][order[i]])
			return order[i];
	}
	/* The reader skips blocks outside the time unseen. */
	return op_spec_values(model->profile.query->sides[side].spec, OP_TAG_TIME) ? OP_TAG_TIME
	                                                                           : OP_TAGS;
}

static void explain_silence(const OpModel *model, OpSideIndex index, GString *out)
{
	const OpSide *side = &model->profile.sides[index];
	const OpRunInfo *run = side->runs->pdata[side->runs->len - 1];
	const OpSource *source = side->selection->sources->pdata[0];
	double seconds = seconds_of(model->recorded[index]);
	g_autofree char *others = op_source_suggest_others(source);

	g_string_append_printf(out, "%s recorded %s for %.3f s", source->path,
	                       *run->scope ? run->scope : "nothing", seconds);
	if (side->health.lost)
		g_string_append_printf(
			out, ", and all %" G_GUINT64_FORMAT " samples were lost (%s).",
			side->health.lost, op_loss_name(op_main_loss(&side->health)));
	else if (seconds < SHORT_RUN_SECONDS)
		g_string_append(out,
		                ", which is too short. Run it for longer, or sample more often "
		                "with operf -F.");
	else
		g_string_append(out, ", in which it was idle or caused too few events. Sample more "
		                     "often, or see where it waits with --off-cpu.");
	g_string_append(out, others);
}

static gboolean require_common_event(const OpProfile *profile, GError **error)
{
	const char *names[OP_SIDES] = { "", "" };

	for (guint event = 0; event < profile->event_count; event++) {
		guint sides = 0;

		for (guint side = 0; side < OP_SIDES; side++) {
			if (profile->sides[side].events[event].samples) {
				names[side] = profile->events[event].name;
				sides++;
			}
		}
		if (sides == OP_SIDES)
			return TRUE;
	}
	return op_fail(error, "The profiles cannot be compared: one counted %s and the other %s.",
	               names[OP_SIDE_OLD], names[OP_SIDE_NEW]);
}

gboolean op_profile_require_samples(const OpProfile *profile, GError **error)
{
	const OpModel *model = (const OpModel *)profile;

	for (guint side = 0; side < profile->side_count; side++) {
		if (profile->sides[side].health.samples)
			continue;

		guint filter = find_strict_filter(model, side);
		g_autoptr(GString) text = g_string_new(
			filter == OP_TAGS
				? "No sample found: "
				: "no sample files found: profile specification too strict ? ");
		if (profile->side_count > 1)
			g_string_append(text,
			                side == OP_SIDE_OLD ? "(First { }) " : "(Second { }) ");
		if (filter == OP_TAGS)
			explain_silence(model, side, text);
		else
			explain_filter(model, side, filter, text);
		return op_fail(error, "%s", text->str);
	}
	return profile->side_count == 1 || require_common_event(profile, error);
}
