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
#define ALL_TIME ((OpTimeSpan){ 0, G_MAXUINT64 })

typedef struct {
	OpSideIndex side;
	const OpSource *source;
	GArray *spans; /* OpTimeSpan: what time: selects */
	OpTimeSpan hull;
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

/* Outside the time that is read, a block comes for its names alone. */
static gboolean is_only_names(const OpBlock *block)
{
	static const OpTally empty;

	return block->name_count && !block->sample_count &&
	       memcmp(&block->tally, &empty, sizeof(empty)) == 0;
}

static OpReader *open_span(const OpSource *source, OpTimeSpan span, GError **error)
{
	OpReader *reader = op_reader_open(op_source_open(source), source->path, error);

	if (reader)
		op_reader_limit(reader, span.from, span.to);
	return reader;
}

/* Takes in the first run within `span`. */
static OpReadResult find_run(OpModel *model, const Input *input, OpTimeSpan span, GError **error)
{
	g_autoptr(OpReader) reader = open_span(input->source, span, error);
	const OpBlock *block;
	OpReadResult result;

	if (!reader)
		return OP_READ_FAILED;
	do
		result = op_reader_next(reader, &block, error);
	while (result == OP_READ_BLOCK && span.from > 0 && is_only_names(block));
	if (result != OP_READ_BLOCK)
		return result;
	note_run(model, input->side, &block->run);
	return add_tally(model, input->side, &block->run, &(OpTally){ 0 }, error) ? OP_READ_BLOCK
	                                                                          : OP_READ_FAILED;
}

static void widen(OpTimeSpan *span, OpTimeSpan other)
{
	*span = span->to ? (OpTimeSpan){ MIN(span->from, other.from), MAX(span->to, other.to) }
	                 : other;
}

static gboolean resolve_time(OpModel *model, Input *input, OpTimeSpan session, GError **error)
{
	OpSide *side = &model->profile.sides[input->side];
	OpTimeSpan shown = { side->start, side->end };

	if (!op_spec_resolve_time(side->selection->spec, session, input->spans, error))
		return FALSE;
	for (guint i = 0; i < input->spans->len; i++)
		widen(&input->hull, g_array_index(input->spans, OpTimeSpan, i));

	guint64 start = CLAMP(input->hull.from, session.from, session.to);
	widen(&shown, (OpTimeSpan){ start, CLAMP(input->hull.to, start, session.to) });
	widen(&model->recorded[input->side], session);
	side->start = shown.from;
	side->end = shown.to;
	/* What a recorder appends from now on may have names that the first pass will not see. */
	input->hull.to = MIN(input->hull.to, MAX(session.to, session.to + 1));
	return TRUE;
}

/* Learns what time: means in a session, and how that part was recorded. */
static gboolean survey(Loader *loader, OpSideIndex side, const OpSource *source, GError **error)
{
	g_autoptr(OpReader) reader = open_span(source, ALL_TIME, error);
	Input input = { side, source, NULL };
	OpReadResult result = OP_READ_END;
	OpTimeSpan session;

	if (!reader)
		return FALSE;
	if (op_reader_span(reader, &session.from, &session.to)) {
		input.spans = g_array_new(FALSE, FALSE, sizeof(OpTimeSpan));
		g_array_append_val(loader->inputs, input);

		Input *added = &g_array_index(loader->inputs, Input, loader->inputs->len - 1);
		if (!resolve_time(loader->model, added, session, error))
			return FALSE;
		result = find_run(loader->model, added, added->hull, error);
	}
	/* An empty report still needs a heading, and foreign files need the reader's verdict. */
	if (result == OP_READ_END)
		result = find_run(loader->model, &input, ALL_TIME, error);
	return result != OP_READ_FAILED;
}

static void apply_separation(OpProfile *profile)
{
	const OpRunInfo *run = profile->sides[OP_SIDE_NEW].runs->pdata[0];
	OpMerge merge = profile->query->merge;

	/* Two runs have no threads in common. */
	if (!profile->needs.as_separated || profile->side_count > 1)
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

gboolean op_source_read_names(const OpSource *source, guint64 from, guint64 to, OpNamesFunc func,
                              void *data, GError **error)
{
	g_autoptr(OpReader) reader = open_span(source, (OpTimeSpan){ from, to }, error);
	const OpBlock *block;
	OpReadResult result;

	if (!reader)
		return FALSE;
	op_reader_skip_samples(reader);
	while ((result = op_reader_next(reader, &block, error)) == OP_READ_BLOCK) {
		if (!func(data, source, block, error))
			return FALSE;
	}
	return result == OP_READ_END;
}

static gboolean add_names(void *symbolizer, const OpSource *source G_GNUC_UNUSED,
                          const OpBlock *block, GError **error G_GNUC_UNUSED)
{
	OpSymbols *symbols = NULL;

	for (guint i = 0; i < block->name_count; i++) {
		const OpImageName *name = &block->names[i];

		if (i == 0 || name->image != name[-1].image)
			symbols = op_symbolizer_get(symbolizer, &block->images[name->image]);
		op_symbols_add_name(symbols, &name->name);
	}
	return TRUE;
}

/* A counter that shared the hardware saw only some events. Not every block tells what part. */
static void update_scales(OpModel *model, const OpBlock *block)
{
	for (guint i = 0; i < OPW_MAX_EVENTS; i++) {
		guint64 running = block->tally.totals[i].running;

		if (running)
			model->scales[i] = MAX((double)block->tally.totals[i].enabled / running, 1);
		else if (model->scales[i] == 0 || block->run.start_time != model->scaled_run)
			model->scales[i] = 1;
	}
	model->scaled_run = block->run.start_time;
}

static gboolean add_block(OpModel *model, const Input *input, const OpBlock *block,
                          guint8 *selected, GError **error)
{
	if (is_only_names(block))
		return TRUE;
	note_run(model, input->side, &block->run);
	update_scales(model, block);
	return add_tally(model, input->side, &block->run, &block->tally, error) &&
	       op_model_add_block(model, input->side, block, input->spans, selected, error);
}

static gboolean read_samples(Loader *loader, guint number, GError **error)
{
	OpModel *model = loader->model;
	const Input *input = &g_array_index(loader->inputs, Input, number);
	const OpObserver *observer = model->profile.query->observer;
	g_autoptr(OpReader) reader = open_span(input->source, input->hull, error);
	const OpBlock *block;
	OpReadResult result;

	if (!reader)
		return FALSE;
	while ((result = op_reader_next(reader, &block, error)) == OP_READ_BLOCK) {
		g_autofree guint8 *selected = g_malloc(block->sample_count);

		if (!add_block(model, input, block, selected, error) ||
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

static OpProfile *load(const OpQuery *query, const OpNeeds *needs, GError **error)
{
	OpModel *model = op_model_new(query, needs);
	g_autoptr(OpProfile) profile = &model->profile;
	g_auto(Loader) loader = { model, g_array_new(FALSE, FALSE, sizeof(Input)) };

	g_array_set_clear_func(loader.inputs, clear_input);
	if (!query->quiet && isatty(STDERR_FILENO))
		loader.next_update = g_get_monotonic_time() + PROGRESS_DELAY;
	for (guint side = 0; side < query->side_count; side++) {
		const GPtrArray *sources = query->sides[side].sources;

		for (guint i = 0; i < sources->len; i++) {
			const OpSource *source = sources->pdata[i];

			if (source->newest_file && !survey(&loader, side, source, error))
				return NULL;
		}
		if (profile->sides[side].runs->len == 0) {
			op_source_explain_emptiness(sources->pdata[0], error);
			return NULL;
		}
	}
	apply_separation(profile);
	create_symbolizers(&loader);
	for (guint i = 0; profile->needs.grain != OP_GRAIN_IMAGE && i < loader.inputs->len; i++) {
		const Input *input = &g_array_index(loader.inputs, Input, i);

		if (!op_source_read_names(input->source, input->hull.from, input->hull.to,
		                          add_names, model->symbolizers[input->side], error))
			return NULL;
	}
	for (guint i = 0; i < loader.inputs->len; i++) {
		if (!read_samples(&loader, i, error))
			return NULL;
	}
	op_model_finish(model);
	return g_steal_pointer(&profile);
}

static gboolean each_source(const OpQuery *query, gboolean (*func)(OpSource *, GError **),
                            GError **error)
{
	for (guint side = 0; side < query->side_count; side++) {
		const GPtrArray *sources = query->sides[side].sources;

		for (guint i = 0; i < sources->len; i++) {
			if (!func(sources->pdata[i], error))
				return FALSE;
		}
	}
	return TRUE;
}

/* A session may be saved, replaced or reset between the passes, and all must read the same one. */
OpProfile *op_profile_load(const OpQuery *query, const OpNeeds *needs, GError **error)
{
	g_autoptr(GError) problem = NULL;

	announce_directory(query);
	if (!each_source(query, op_source_hold, error))
		return NULL;

	g_autoptr(OpProfile) profile = load(query, needs, &problem);
	if (!each_source(query, op_source_check_intact, error))
		return NULL;
	if (!profile)
		g_propagate_error(error, g_steal_pointer(&problem));
	return g_steal_pointer(&profile);
}
