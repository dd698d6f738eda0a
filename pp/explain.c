/* What reports say about a profile: its heading, why it is empty, and where it could mislead. */
#include <stdio.h>

#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "libop/base/text.h"
#include "libop/samples/session.h"
#include "pp/model.h"
#include "pp/sources.h"

#define MISLEADING_LOSS 0.0001 /* OProfile's limit */
#define MISLEADING_TRUNCATION 0.01
#define SHORT_RUN_SECONDS 0.1

const char *op_end_name(enum opw_end end)
{
	static const char *const names[OPW_ENDS] = {
		[OPW_END_ENTRY] = "thread entry",
		[OPW_END_KERNEL_THREAD] = "kernel thread",
		[OPW_END_DEPTH_CHOSEN] = "chosen depth",
		[OPW_END_IMPORTED] = "imported",
		[OPW_END_NO_RULE] = "no unwind rule",
		[OPW_END_UNSUPPORTED] = "unsupported rule",
		[OPW_END_NO_MAPPING] = "no mapping",
		[OPW_END_NO_IMAGE] = "unreadable image",
		[OPW_END_STACK_UNREADABLE] = "unreadable stack",
		[OPW_END_SNAPSHOT_SHORT] = "snapshot too short",
		[OPW_END_REGISTER_UNKNOWN] = "unknown register",
		[OPW_END_BAD_FRAME] = "bad frame",
		[OPW_END_DEPTH_LIMIT] = "depth limit",
		[OPW_END_EXEC_OR_EXIT] = "exec or exit",
		[OPW_END_REMAPPED] = "code replaced",
		[OPW_END_NO_USER_STACK] = "no user stack",
		[OPW_END_CHAIN_BROKEN] = "end of frame pointers",
	};

	return names[end] ? names[end] : "other";
}

const char *op_loss_name(OpLoss loss)
{
	static const char *const names[OP_LOSSES] = {
		[OP_LOSS_RING_FULL] = "ring full", [OP_LOSS_MAPPINGS] = "mappings in doubt",
		[OP_LOSS_DISK_FULL] = "disk full", [OP_LOSS_DAMAGED] = "damaged file",
		[OP_LOSS_HOOK_BUSY] = "hook busy", [OP_LOSS_IMPORTED] = "before import",
	};

	return names[loss] ? names[loss] : "other";
}

void op_profile_describe_event(const OpProfile *profile, guint index, const char *description,
                               GString *out)
{
	const OpEventInfo *event = &profile->events[index];

	if (event->is_timer) {
		g_string_append(out, "Profiling through timer interrupt\n");
		return;
	}
	g_string_append(out, "Counted ");
	op_text_append(out, event->name, NULL);
	g_string_append(out, " events (");
	op_text_append(out, description ? description : event->description, NULL);
	g_string_append_printf(out, ") with a unit mask of 0x%02x (", event->unit_mask);
	op_text_append(
		out, *event->unit_mask_description ? event->unit_mask_description : "No unit mask",
		NULL);
	g_string_append_printf(out, ") count %" G_GUINT64_FORMAT "\n",
	                       op_profile_event_count(profile, index));
}

void op_profile_describe_cpu(const OpProfile *profile, GString *out)
{
	const OpRunInfo *run = profile->sides[OP_SIDE_NEW].runs->pdata[0];

	g_string_append(out, "CPU: ");
	op_text_append(out, run->cpu_name, NULL);
	if (run->cpu_khz)
		g_string_append_printf(out, ", speed %g MHz (estimated)", run->cpu_khz / 1000.0);
	g_string_append_c(out, '\n');
}

void op_profile_describe(const OpProfile *profile, const char *prefix, GString *out)
{
	op_profile_describe_cpu(profile, g_string_append(out, prefix));
	for (guint event = 0; event < profile->event_count; event++)
		op_profile_describe_event(profile, event, NULL, g_string_append(out, prefix));
}

static double seconds_of(OpSpan span)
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

static guint largest(const guint64 *counts, guint first, guint end, guint ignored)
{
	guint best = first;

	for (guint i = first; i < end; i++) {
		if (i != ignored && counts[i] > counts[best])
			best = i;
	}
	return best;
}

static OpLoss main_loss(const OpHealth *health)
{
	return largest(health->losses, 0, OP_LOSSES, OP_LOSSES);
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
		g_string_append_printf(out,
		                       ", and all %" G_GUINT64_FORMAT " samples were lost (%s).",
		                       side->health.lost, op_loss_name(main_loss(&side->health)));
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

void op_profile_tell_change(const OpProfile *profile)
{
	for (guint event = 0; profile->side_count > 1 && event < profile->event_count; event++) {
		OpAmount old = profile->sides[OP_SIDE_OLD].events[event].amount;
		OpAmount new = profile->sides[OP_SIDE_NEW].events[event].amount;
		g_autofree char *name = op_text(profile->events[event].name);

		if (old.count && new.count)
			fprintf(stderr,
			        "%s in all: %" G_GUINT64_FORMAT " before, %" G_GUINT64_FORMAT
			        " after (%+.1f%% by their periods).\n",
			        name, old.count, new.count, op_percent(new, old) - 100);
	}
}

static void warn_of_health(const OpHealth *health, gboolean shows_stacks)
{
	guint64 taken = health->samples + health->lost;
	/* A process in exec or exit has no stack to find. */
	guint64 cut = health->truncated - health->ends[OPW_END_EXEC_OR_EXIT];

	if (health->lost > taken * MISLEADING_LOSS)
		fprintf(stderr,
		        "WARNING: Lost samples detected! %" G_GUINT64_FORMAT
		        " were lost (mostly: %s) beside the %" G_GUINT64_FORMAT
		        " shown. See opreport --health for details.\n",
		        health->lost, op_loss_name(main_loss(health)), health->samples);
	if (health->damaged_parts)
		op_cli_warn("Damaged parts of the sample files were skipped: %" G_GUINT64_FORMAT
		            ".",
		            health->damaged_parts);
	if (health->throttles)
		op_cli_warn("The kernel paused sampling %" G_GUINT64_FORMAT
		            " times, so busy stretches count for too little. Sample less often.",
		            health->throttles);
	if (health->untracked_tasks)
		op_cli_warn("%" G_GUINT64_FORMAT " tasks were not recorded: too many ran at once.",
		            health->untracked_tasks);
	if (shows_stacks && cut > health->samples * MISLEADING_TRUNCATION)
		op_cli_warn(
			"%.1f%% of the stacks are truncated (mostly: %s), so outer callers count "
			"for too little. See opreport --health.",
			100.0 * cut / health->samples,
			op_end_name(largest(health->ends, OPW_END_NO_RULE, OPW_ENDS,
		                            OPW_END_EXEC_OR_EXIT)));
}

static void report_reading(const OpProfile *profile)
{
	for (guint side = 0; side < profile->side_count; side++) {
		const GPtrArray *sources = profile->query->sides[side].sources;

		for (guint i = 0; i < sources->len; i++) {
			g_autofree char *path = op_text(((OpSource *)sources->pdata[i])->path);

			fprintf(stderr, "session: %s\n", path);
		}
	}
	for (guint i = 0; i < profile->image_count; i++) {
		const OpImageInfo *info = &profile->images[i]->info;
		g_autofree char *path = op_text(info->path);
		g_autofree char *identity = op_identity_to_string(&info->identity);

		fprintf(stderr, "image: %s %s\n", path, identity);
	}
	fprintf(stderr, "model: %u functions, %u locations, %u nodes, %u contexts, %u rows\n",
	        profile->function_count, profile->location_count, profile->node_count,
	        profile->context_count, profile->row_count);
}

void op_profile_warn(const OpProfile *profile)
{
	const OpModel *model = (const OpModel *)profile;

	if (profile->query->verbose)
		report_reading(profile);
	for (guint i = 0; i < profile->image_count; i++) {
		const OpSymbols *symbols = profile->images[i]->symbols;
		const char *warning = symbols ? op_symbols_warning(symbols) : NULL;

		if (warning)
			op_cli_warn("%s", warning);
	}
	if (model->has_imported_pairs && profile->needs.stacks == OP_STACKS_WHOLE)
		op_cli_warn("OProfile kept no whole stacks, so this has no callers. opreport "
		            "--callgraph shows them.");
	if (model->other_event)
		op_cli_warn("This shows only %s. For another event add, say, event:%s.",
		            profile->events[0].name, model->other_event);
	for (guint side = 0; side < profile->side_count; side++)
		warn_of_health(&profile->sides[side].health,
		               profile->needs.stacks != OP_STACKS_NONE);
}
