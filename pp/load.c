/*
 * Reads the sessions of a query in two passes. A kernel or JIT name may be recorded after its
 * samples, so the first pass takes only names; the second can then add up by function.
 */
#include <stdio.h>
#include <unistd.h>

#include "libop/base/error.h"
#include "libop/base/text.h"
#include "pp/model.h"
#include "pp/sources.h"

#define PROGRESS_DELAY (G_USEC_PER_SEC / 2)
#define PROGRESS_INTERVAL (G_USEC_PER_SEC / 10)

typedef struct {
	OpSideIndex side;
	const OpSource *source;
	GArray *spans; /* OpSpan: what time: selects */
	OpSpan hull;
} Input;

typedef struct {
	OpModel *model;
	GArray *inputs;     /* Input */
	gint64 next_update; /* of the progress line; 0 if there is no terminal for it */
	gboolean shows_progress;
} Loader;

static void clear_input(void *input)
{
	g_array_unref(((Input *)input)->spans);
}

static void clear_loader(Loader *loader)
{
	if (loader->shows_progress)
		fputs("\r\033[K", stderr);
	g_array_unref(loader->inputs);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Loader, clear_loader)

static void show_progress(Loader *loader, double inputs_done)
{
	if (!loader->next_update || g_get_monotonic_time() < loader->next_update)
		return;
	fprintf(stderr, "\rReading samples: %3.0f%%", 100 * inputs_done / loader->inputs->len);
	loader->next_update = g_get_monotonic_time() + PROGRESS_INTERVAL;
	loader->shows_progress = TRUE;
}

static OpEventInfo copy_event(OpModel *model, OpEventInfo event)
{
	event.name = op_model_string(model, event.name);
	event.description = op_model_string(model, event.description);
	event.unit_mask_description = op_model_string(model, event.unit_mask_description);
	return event;
}

/* Samples carry their periods, so runs at different counts add up. */
static gboolean is_same_event(const OpEventInfo *a, const OpEventInfo *b, OpMerge merge)
{
	return g_str_equal(a->name, b->name) && a->unit == b->unit &&
	       (a->unit_mask == b->unit_mask || merge & OP_MERGE_UNIT_MASK);
}

gboolean op_model_event(OpModel *model, OpSideIndex side, const OpEventInfo *info, guint32 *event,
                        guint *objection, GError **error)
{
	OpProfile *profile = &model->profile;

	*event = OP_ANY;
	*objection = op_spec_test_event(profile->query->sides[side].spec, info);
	if (*objection != OP_TAGS)
		return TRUE;
	for (guint i = 0; i < profile->event_count; i++) {
		OpEventInfo *known = &profile->events[i];
		/* A user may count one event in the kernel and, apart, outside it. */
		gboolean is_disjoint = known->kernel != info->kernel && known->user != info->user;

		if (is_same_event(known, info, profile->query->merge) && !is_disjoint) {
			if (side == OP_SIDE_NEW && known->count != info->count)
				known->count = 0;
			*event = i;
			return TRUE;
		}
	}
	if (profile->needs.first_event && profile->event_count > 0) {
		model->other_event = op_model_string(model, info->name);
		*objection = OP_FILTER_OTHER_EVENT;
		return TRUE;
	}
	if (profile->event_count == OP_MAX_PROFILE_EVENTS)
		return op_fail(error,
		               "The sessions hold more than %d events. Choose some with event:.",
		               OP_MAX_PROFILE_EVENTS);
	*event = profile->event_count++;
	profile->events[*event] = copy_event(model, *info);
	return TRUE;
}

static void note_run(OpModel *model, OpSideIndex side, const OpRunInfo *run)
{
	GPtrArray *runs = model->profile.sides[side].runs;

	for (guint i = runs->len; i-- > 0;) {
		const OpRunInfo *known = runs->pdata[i];

		if (known->start_time == run->start_time && g_str_equal(known->host, run->host))
			return;
	}

	OpRunInfo *copy = g_memdup2(run, sizeof(*run));
	const char **strings[] = { &copy->host,           &copy->arch,     &copy->kernel_release,
		                   &copy->cpu_type,       &copy->cpu_name, &copy->capture,
		                   &copy->capture_reason, &copy->scope,    &copy->vmlinux };
	for (gsize i = 0; i < G_N_ELEMENTS(strings); i++)
		*strings[i] = op_model_string(model, *strings[i]);
	for (guint i = 0; i < run->event_count; i++)
		copy->events[i] = copy_event(model, run->events[i]);
	g_ptr_array_add(runs, copy);
}

static gboolean add_tally(OpModel *model, OpSideIndex index, const OpRunInfo *run,
                          const OpTally *tally, GError **error)
{
	OpSide *side = &model->profile.sides[index];

	for (OpLoss loss = 0; loss < OP_LOSSES; loss++) {
		side->health.losses[loss] += tally->lost[loss];
		side->health.lost += tally->lost[loss];
	}
	side->health.throttles += tally->throttles;
	side->health.untracked_tasks += tally->untracked_tasks;
	for (guint i = 0; i < run->event_count; i++) {
		guint32 event;
		guint objection;

		if (!op_model_event(model, index, &run->events[i], &event, &objection, error))
			return FALSE;
		if (event == OP_ANY)
			continue;
		side->events[event].exact += tally->totals[i].value;
		side->events[event].enabled += tally->totals[i].enabled;
		side->events[event].running += tally->totals[i].running;
	}
	return TRUE;
}

static void add_damage(OpHealth *health, const OpDamage *damage)
{
	health->damaged_parts += damage->parts;
	health->losses[OP_LOSS_DAMAGED] += damage->samples;
	health->lost += damage->samples;
}

static gboolean fail_without_blocks(const OpSource *source, const OpDamage *damage, GError **error)
{
	g_autofree char *others = op_source_suggest_others(source);

	if (damage->parts)
		return op_fail(error, "No sample found: all that %s holds is damaged.%s",
		               source->path, others);
	return op_fail(error,
	               "No sample found: %s is empty. If a daemon is recording, run opcontrol "
	               "--dump.%s",
	               source->path, others);
}

/* Learns the first run of a session and what time: means in it. */
static gboolean survey(Loader *loader, OpSideIndex index, const OpSource *source, GError **error)
{
	OpSide *side = &loader->model->profile.sides[index];
	g_autoptr(OpReader) reader = op_reader_open(source->path, error);
	const OpBlock *block;
	OpSpan session = { 0 };

	if (!reader)
		return FALSE;
	op_reader_span(reader, &session.from, &session.to);

	OpReadResult result = op_reader_next(reader, &block, error);
	if (result == OP_READ_FAILED)
		return FALSE;
	if (result == OP_READ_END) {
		gboolean is_last =
			source ==
			side->selection->sources->pdata[side->selection->sources->len - 1];

		if (is_last && side->runs->len == 0)
			return fail_without_blocks(source, op_reader_damage(reader), error);
		add_damage(&side->health, op_reader_damage(reader));
		return TRUE;
	}
	note_run(loader->model, index, &block->run);
	if (!add_tally(loader->model, index, &block->run, &(OpTally){ 0 }, error))
		return FALSE;

	Input input = {
		index, source, g_array_new(FALSE, FALSE, sizeof(OpSpan)), { G_MAXUINT64, 0 }
	};
	gboolean ok = op_spec_resolve_time(side->selection->spec, session, input.spans, error);
	for (guint i = 0; ok && i < input.spans->len; i++) {
		input.hull.from = MIN(input.hull.from, g_array_index(input.spans, OpSpan, i).from);
		input.hull.to = MAX(input.hull.to, g_array_index(input.spans, OpSpan, i).to);
	}
	/* What a recorder appends from now on may have names that the first pass will not see. */
	input.hull.to = MIN(input.hull.to, MAX(session.to, session.to + 1));
	g_array_append_val(loader->inputs, input);

	OpSpan *recorded = &loader->model->recorded[index];
	guint64 start = CLAMP(input.hull.from, session.from, session.to);
	side->start = side->end ? MIN(side->start, start) : start;
	side->end = MAX(side->end, CLAMP(input.hull.to, start, session.to));
	recorded->from = recorded->to ? MIN(recorded->from, session.from) : session.from;
	recorded->to = MAX(recorded->to, session.to);
	return ok;
}

static void apply_separation(OpProfile *profile)
{
	const OpRunInfo *run = profile->sides[OP_SIDE_NEW].runs->pdata[0];
	OpMerge merge = profile->query->merge;

	if (!profile->needs.as_separated)
		return;
	profile->needs.threads |= run->separate & OP_SEPARATE_THREAD && !(merge & OP_MERGE_TGID);
	profile->needs.cpus |= run->separate & OP_SEPARATE_CPU && !(merge & OP_MERGE_CPU);
}

static void create_symbolizers(Loader *loader)
{
	OpModel *model = loader->model;
	const OpQuery *query = model->profile.query;
	g_autoptr(GPtrArray) dirs = g_ptr_array_new_null_terminated(1, NULL, TRUE);

	for (guint i = 0; i < loader->inputs->len; i++)
		g_ptr_array_add(dirs, g_array_index(loader->inputs, Input, i).source->session_dir);
	for (guint side = 0; side < query->side_count; side++) {
		const OpRunInfo *run = model->profile.sides[side].runs->pdata[0];
		OpSymbolOptions options = { .session_dirs = (const char *const *)dirs->pdata,
			                    .root = query->sides[side].root,
			                    .image_path = (const char *const *)query->image_path,
			                    .vmlinux = *run->vmlinux ? run->vmlinux : NULL,
			                    .demangle = query->demangle };
		gboolean is_shared = side > 0 && g_strcmp0(options.root, query->sides[0].root) == 0;

		model->symbolizers[side] =
			is_shared ? model->symbolizers[0] : op_symbolizer_new(&options);
	}
}

static gboolean read_names(OpModel *model, const Input *input, GError **error)
{
	g_autoptr(OpReader) reader = op_reader_open(input->source->path, error);
	const OpBlock *block;
	OpReadResult result;

	if (!reader)
		return FALSE;
	op_reader_limit(reader, 0, 0);
	while ((result = op_reader_next(reader, &block, error)) == OP_READ_BLOCK) {
		OpSymbols *symbols = NULL;

		for (guint i = 0; i < block->name_count; i++) {
			const OpImageName *name = &block->names[i];

			if (i == 0 || name->image != name[-1].image)
				symbols = op_symbolizer_get(model->symbolizers[input->side],
				                            &block->images[name->image]);
			op_symbols_add_name(symbols, &name->name);
		}
	}
	return result == OP_READ_END;
}

static gboolean read_samples(Loader *loader, guint number, GError **error)
{
	OpModel *model = loader->model;
	const Input *input = &g_array_index(loader->inputs, Input, number);
	const OpObserver *observer = model->profile.query->observer;
	g_autoptr(OpReader) reader = op_reader_open(input->source->path, error);
	const OpBlock *block;
	OpReadResult result;

	if (!reader)
		return FALSE;
	op_reader_limit(reader, input->hull.from, input->hull.to);
	while ((result = op_reader_next(reader, &block, error)) == OP_READ_BLOCK) {
		g_autofree guint8 *selected = g_malloc(block->sample_count);

		note_run(model, input->side, &block->run);
		if (!add_tally(model, input->side, &block->run, &block->tally, error) ||
		    !op_model_add_block(model, input->side, block, input->spans, selected, error) ||
		    (observer &&
		     !observer->block(observer->data, input->source, block, selected, error)))
			return FALSE;
		show_progress(loader, number + op_reader_progress(reader));
	}
	add_damage(&model->profile.sides[input->side].health, op_reader_damage(reader));
	return result == OP_READ_END &&
	       (!observer || observer->end(observer->data, op_reader_damage(reader), error));
}

static void announce_directory(const OpQuery *query)
{
	const OpSource *source = query->sides[OP_SIDE_NEW].sources->pdata[0];
	g_autofree char *name = op_text(source->session_dir);

	if (query->is_dir_implicit && !query->quiet)
		fprintf(stderr, "Using %s/samples/ for samples directory.\n", name);
}

OpProfile *op_profile_load(const OpQuery *query, const OpNeeds *needs, GError **error)
{
	OpModel *model = op_model_new(query, needs);
	g_autoptr(OpProfile) profile = &model->profile;
	g_auto(Loader) loader = { model, g_array_new(FALSE, FALSE, sizeof(Input)) };

	g_array_set_clear_func(loader.inputs, clear_input);
	announce_directory(query);
	if (!query->quiet && isatty(STDERR_FILENO))
		loader.next_update = g_get_monotonic_time() + PROGRESS_DELAY;
	for (guint side = 0; side < query->side_count; side++) {
		const GPtrArray *sources = query->sides[side].sources;

		for (guint i = 0; i < sources->len; i++) {
			if (!survey(&loader, side, sources->pdata[i], error))
				return NULL;
		}
	}
	apply_separation(profile);
	create_symbolizers(&loader);
	for (guint i = 0; profile->needs.grain != OP_GRAIN_IMAGE && i < loader.inputs->len; i++) {
		if (!read_names(model, &g_array_index(loader.inputs, Input, i), error))
			return NULL;
	}
	for (guint i = 0; i < loader.inputs->len; i++) {
		if (!read_samples(&loader, i, error))
			return NULL;
	}
	op_model_finish(model);
	return g_steal_pointer(&profile);
}
