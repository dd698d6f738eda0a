/* Selects the samples of a block and adds them to the model. */
#include "pp/block-stacks.h"

typedef struct {
	guint objection;     /* OP_TAGS if it passes */
	guint32 program;     /* an image of the block */
	guint32 application; /* the model's, like the next; OP_ANY until it has a sample */
	guint32 thread;
	struct {
		guint64 traits; /* what else the context depends on */
		guint32 index;  /* plus 1 */
	} last_contexts[2];     /* for own time, and for arcs */
} ThreadState;

typedef struct {
	OpModel *model;
	const OpBlock *block;
	const OpQuery *query;
	const OpSpec *spec;
	OpSideIndex side;
	OpBlockStacks *stacks;
	guint32 events[OPW_MAX_EVENTS];
	guint event_objections[OPW_MAX_EVENTS];
	gboolean passes_state[2];
	guint *image_matches;
	ThreadState *threads;
} Adder;

static void clear_adder(Adder *adder)
{
	op_block_stacks_free(adder->stacks);
	g_free(adder->image_matches);
	g_free(adder->threads);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Adder, clear_adder)

static gboolean is_in_spans(const GArray *spans, guint64 time)
{
	for (guint i = 0; i < spans->len; i++) {
		const OpTimeSpan *span = &g_array_index(spans, OpTimeSpan, i);

		if (span->from <= time && time < span->to)
			return TRUE;
	}
	return FALSE;
}

static guint test_specification(Adder *adder, const OpSample *sample, const GArray *spans)
{
	guint32 application = adder->threads[sample->thread].program;
	guint32 caller = adder->block->nodes[sample->stack].parent;
	guint matches = adder->image_matches[op_image_at(adder->block, sample->stack)];

	if (adder->event_objections[sample->event] != OP_TAGS)
		return adder->event_objections[sample->event];
	if (adder->threads[sample->thread].objection != OP_TAGS)
		return adder->threads[sample->thread].objection;
	if (!op_spec_passes_number(adder->spec, OP_TAG_CPU,
	                           sample->cpu == OP_NO_CPU ? G_MAXUINT64 : sample->cpu))
		return OP_TAG_CPU;
	if (!adder->passes_state[!!(sample->flags & OP_SAMPLE_RUNNABLE)])
		return OP_TAG_STATE;
	if (!is_in_spans(spans, sample->time))
		return OP_TAG_TIME;
	if (sample->flags & OP_SAMPLE_ARC_ONLY && caller != OP_NO_NODE)
		matches |= adder->image_matches[op_image_at(adder->block, caller)];
	return op_spec_test_images(adder->spec, adder->image_matches[application], matches);
}

static guint test_sampled_frame(Adder *adder, const OpSample *sample)
{
	const OpQuery *query = adder->query;

	if (query->exclude_dependent &&
	    op_image_at(adder->block, sample->stack) != adder->threads[sample->thread].program)
		return OP_FILTER_DEPENDENT;
	if ((query->include_symbols || query->exclude_symbols) &&
	    !op_model_function_at(adder->model,
	                          op_block_stacks_location(adder->stacks, sample->stack))
	             ->is_wanted)
		return OP_FILTER_SYMBOL;
	return OP_TAGS;
}

static ThreadState *thread_of(Adder *adder, guint32 index)
{
	OpModel *model = adder->model;
	const OpThread *thread = &adder->block->threads[index];
	ThreadState *state = &adder->threads[index];

	if (state->application != OP_ANY)
		return state;
	state->application = op_model_application(
		model, op_block_stacks_image(adder->stacks, state->program), thread->comm);
	if (model->profile.needs.threads) {
		OpProfileThread key = { op_model_string(model, adder->block->run.host),
			                op_model_string(model, thread->comm), thread->pid,
			                thread->tid };

		state->thread = op_set_intern(&model->threads, &key);
	}
	return state;
}

static guint32 bucket_of(const OpSide *side, guint buckets, guint64 time)
{
	if (buckets == 0)
		return OP_ANY;
	if (time <= side->start)
		return 0;
	if (time >= side->end)
		return buckets - 1;
	return MIN((double)(time - side->start) / (side->end - side->start) * buckets, buckets - 1);
}

static inline guint32 context_of(Adder *adder, const OpSample *sample, gboolean is_arc)
{
	const OpProfile *profile = &adder->model->profile;
	ThreadState *thread = thread_of(adder, sample->thread);
	guint16 cpu = profile->needs.cpus ? sample->cpu : OP_NO_CPU;
	guint32 bucket =
		bucket_of(&profile->sides[adder->side], profile->needs.time_buckets, sample->time);
	gboolean is_runnable =
		sample->flags & OP_SAMPLE_RUNNABLE && op_is_wait(adder->block, sample);
	guint64 traits =
		(guint64)bucket << 32 | (guint32)cpu << 16 | sample->event << 1 | is_runnable;
	typeof(*thread->last_contexts) *last = &thread->last_contexts[is_arc];

	if (!last->index || last->traits != traits) {
		OpContext context = { .application = thread->application,
			              .thread = thread->thread,
			              .cpu = cpu == OP_NO_CPU ? OP_ANY : cpu,
			              .bucket = bucket,
			              .event = adder->events[sample->event],
			              .side = adder->side,
			              .is_runnable = is_runnable,
			              .is_arc = is_arc };

		last->traits = traits;
		last->index = 1 + op_set_intern(&adder->model->contexts, &context);
	}
	return last->index - 1;
}

static double periods_of(const OpSample *sample)
{
	return (double)sample->count * MAX(sample->period, 1);
}

static void add_own_time(Adder *adder, const OpSample *sample, OpAmount amount)
{
	OpSide *side = &adder->model->profile.sides[adder->side];
	OpEventTotal *total = &side->events[adder->events[sample->event]];
	gboolean is_truncated = opw_end_is_truncated(sample->end);
	gboolean is_runnable = sample->flags & OP_SAMPLE_RUNNABLE;
	guint32 node = op_block_stacks_node(adder->stacks, sample);

	op_model_add_row(adder->model, node, context_of(adder, sample, FALSE), amount);
	op_amount_add(&total->amount, amount);
	total->samples += sample->count;
	total->periods += periods_of(sample);
	total->runnable += is_runnable ? amount.count : 0;
	side->health.samples += sample->count;
	side->health.ends[sample->end] += sample->count;
	side->health.truncated += is_truncated ? sample->count : 0;
	side->health.by_hook += sample->flags & OP_SAMPLE_BY_HOOK ? sample->count : 0;
}

/* Returns the filter that turned the sample away, or OP_TAGS. */
static guint add_sample(Adder *adder, const OpSample *sample, const GArray *spans)
{
	OpProfile *profile = &adder->model->profile;
	OpAmount amount = { sample->count * (op_is_wait(adder->block, sample) ? sample->period : 1),
		            periods_of(sample) * adder->model->scales[sample->event] };
	guint objection = test_specification(adder, sample, spans);

	if (objection != OP_TAGS)
		return objection;
	if (profile->needs.stacks == OP_STACKS_PAIRS &&
	    op_block_stacks_is_focused(adder->stacks, sample))
		op_block_stacks_add_arcs(adder->stacks, sample, context_of(adder, sample, TRUE),
		                         amount);
	if (sample->flags & OP_SAMPLE_ARC_ONLY) {
		adder->model->has_imported_pairs = TRUE;
		return OP_TAGS;
	}
	objection = test_sampled_frame(adder, sample);
	if (objection != OP_TAGS)
		return objection;
	op_amount_add(&profile->sides[adder->side].events[adder->events[sample->event]].unfocused,
	              amount);
	if (!op_block_stacks_is_focused(adder->stacks, sample))
		return OP_FILTER_FOCUS;
	add_own_time(adder, sample, amount);
	return OP_TAGS;
}

/* Early in an exec the new program is not mapped yet, and the recorder can only name the kernel. */
static void follow_execs(Adder *adder)
{
	const OpBlock *block = adder->block;
	g_autoptr(GHashTable) later = g_hash_table_new(g_int_hash, g_int_equal);

	for (guint i = block->thread_count; i-- > 0;) {
		const OpThread *thread = &block->threads[i];
		const OpThread *next = g_hash_table_lookup(later, &thread->pid);

		if (thread->pid == 0)
			continue;
		if (block->images[thread->application].kind != OP_IMAGE_KERNEL)
			g_hash_table_insert(later, (void *)&thread->pid, (void *)thread);
		else if (next && g_str_equal(next->comm, thread->comm))
			adder->threads[i].program = next->application;
	}
}

static void note_programs(const Adder *adder)
{
	GPtrArray *programs = adder->model->programs;

	for (guint i = 0; i < adder->block->thread_count && programs->len < OP_FEW_PROGRAMS; i++) {
		const OpImageInfo *image = &adder->block->images[adder->threads[i].program];
		g_autofree char *base = g_path_get_basename(image->path);
		const char *name = op_model_string(adder->model, base);

		if (image->kind == OP_IMAGE_FILE && !g_ptr_array_find(programs, name, NULL))
			g_ptr_array_add(programs, (gpointer)name);
	}
}

static void prepare(Adder *adder)
{
	const OpBlock *block = adder->block;

	adder->passes_state[FALSE] = op_spec_passes_name(adder->spec, OP_TAG_STATE, "sleeping");
	adder->passes_state[TRUE] = op_spec_passes_name(adder->spec, OP_TAG_STATE, "runnable");
	adder->image_matches = g_new(guint, block->image_count);
	for (guint i = 0; i < block->image_count; i++)
		adder->image_matches[i] = op_spec_match_image(adder->spec, block->images[i].path);
	adder->threads = g_new(ThreadState, block->thread_count);
	for (guint i = 0; i < block->thread_count; i++)
		adder->threads[i] = (ThreadState){ op_spec_test_thread(adder->spec, block->run.host,
			                                               &block->threads[i]),
			                           block->threads[i].application, OP_ANY, OP_ANY };
	follow_execs(adder);
}

gboolean op_model_add_block(OpModel *model, OpSideIndex side, const OpBlock *block,
                            const GArray *spans, guint8 *selected, GError **error)
{
	const OpQuery *query = model->profile.query;
	g_auto(Adder) adder = { model, block,
		                query, query->sides[side].spec,
		                side,  op_block_stacks_new(model, side, block) };

	for (guint i = 0; i < block->run.event_count; i++) {
		if (!op_model_event(model, side, &block->run.events[i], &adder.events[i],
		                    &adder.event_objections[i], error))
			return FALSE;
	}
	prepare(&adder);
	for (guint i = 0; i < block->sample_count; i++) {
		guint objection = add_sample(&adder, &block->samples[i], spans);

		model->rejected[side][objection]++;
		selected[i] = objection == OP_TAGS;
	}
	op_block_stacks_settle(adder.stacks);
	if (!model->profile.sides[side].health.samples)
		note_programs(&adder);
	return TRUE;
}
