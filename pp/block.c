/* Adds a block's samples to the model. Each of its images, frames and nodes is translated once. */
#include "pp/model.h"

typedef struct {
	guint objection;     /* OP_TAGS if it passes */
	guint32 application; /* OP_ANY until it has a sample */
	guint32 thread;
} ThreadState;

/* What is still to be added to the arcs from a node outwards. */
typedef struct {
	OpAmount amount;
	guint32 context;
	guint32 is_truncated;
} Pending;

typedef struct {
	OpModel *model;
	const OpBlock *block;
	const OpQuery *query;
	const OpSpec *spec;
	OpSideIndex side;
	guint32 events[OP_MAX_EVENTS];
	guint event_objections[OP_MAX_EVENTS];
	gboolean passes_state[2];
	guint *image_matches;
	const OpProfileImage **images;
	ThreadState *threads;
	OpChain *chains;
	guint32 *nodes;   /* with OP_STACKS_WHOLE, the model's plus 1: complete, then truncated */
	guint32 *path;    /* scratch */
	guint8 *focused;  /* for each node, with --focus */
	Pending *pending; /* for each node, with OP_STACKS_PAIRS */
} Adder;

static void clear_adder(Adder *adder)
{
	g_free(adder->image_matches);
	g_free(adder->images);
	g_free(adder->threads);
	g_free(adder->chains);
	g_free(adder->nodes);
	g_free(adder->path);
	g_free(adder->focused);
	g_free(adder->pending);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Adder, clear_adder)

static const OpProfileImage *image_of(Adder *adder, guint32 image)
{
	if (!adder->images[image])
		adder->images[image] =
			op_model_image(adder->model, adder->side, &adder->block->images[image]);
	return adder->images[image];
}

static guint32 image_at(const Adder *adder, guint32 node)
{
	return adder->block->frames[adder->block->nodes[node].frame].image;
}

static OpChain chain_at(Adder *adder, guint32 node)
{
	guint32 index = adder->block->nodes[node].frame;
	const OpFrame *frame = &adder->block->frames[index];

	if (adder->chains[index].length == 0)
		adder->chains[index] =
			op_model_chain(adder->model, image_of(adder, frame->image), frame->offset);
	return adder->chains[index];
}

static guint32 link_of(const Adder *adder, OpChain chain, guint link)
{
	return g_array_index(adder->model->chains, guint32, chain.first + link);
}

static guint32 innermost_at(Adder *adder, guint32 node)
{
	OpChain chain = chain_at(adder, node);

	return link_of(adder, chain, chain.length - 1);
}

static guint32 intern_node(Adder *adder, guint32 parent, guint32 location)
{
	return op_stack_tree_child(&adder->model->stacks, parent, location);
}

static guint32 whole_stack(Adder *adder, guint32 node, gboolean is_truncated)
{
	guint32 *known = adder->nodes + (is_truncated ? adder->block->node_count : 0);
	guint32 result = OP_NO_NODE;
	guint depth = 0;

	for (; node != OP_NO_NODE && !known[node]; node = adder->block->nodes[node].parent)
		adder->path[depth++] = node;
	if (node != OP_NO_NODE)
		result = known[node] - 1;
	else if (is_truncated)
		result = intern_node(adder, OP_NO_NODE,
		                     op_model_marker(adder->model, OP_MARKER_TRUNCATED));
	while (depth-- > 0) {
		OpChain chain = chain_at(adder, adder->path[depth]);

		for (guint link = 0; link < chain.length; link++)
			result = intern_node(adder, result, link_of(adder, chain, link));
		known[adder->path[depth]] = result + 1;
	}
	return result;
}

static void add_arc(Adder *adder, guint32 caller, guint32 callee, const Pending *pending)
{
	OpSet *arcs = &adder->model->arcs;
	guint32 index = op_set_intern(arcs, &(OpArc){ caller, callee, pending->context });

	op_amount_add(&OP_ITEM(arcs, OpArc, index)->amount, pending->amount);
}

static gboolean shows_node(Adder *adder, guint32 node, const Pending *pending)
{
	if (!adder->query->exclude_dependent)
		return TRUE;

	const OpContext *context = OP_ITEM(&adder->model->contexts, OpContext, pending->context);
	const OpApplication *application = adder->model->applications->pdata[context->application];
	return image_of(adder, image_at(adder, node)) == application->image;
}

static void add_inlined_arcs(Adder *adder, guint32 node, const Pending *pending)
{
	if (!adder->model->profile.needs.inlines || !shows_node(adder, node, pending))
		return;

	OpChain chain = chain_at(adder, node);
	for (guint link = 1; link < chain.length; link++)
		add_arc(adder, link_of(adder, chain, link - 1), link_of(adder, chain, link),
		        pending);
}

static void add_arc_into(Adder *adder, guint32 node, const Pending *pending)
{
	guint32 parent = adder->block->nodes[node].parent;
	guint32 caller;

	if (!shows_node(adder, node, pending))
		return;
	if (parent != OP_NO_NODE && shows_node(adder, parent, pending))
		caller = innermost_at(adder, parent);
	else if (parent == OP_NO_NODE && pending->is_truncated)
		caller = op_model_marker(adder->model, OP_MARKER_TRUNCATED);
	else
		return;
	add_arc(adder, caller, link_of(adder, chain_at(adder, node), 0), pending);
}

/* Stacks that share their callers add up on the way out, so most nodes are visited once. */
static void defer_arcs(Adder *adder, guint32 node, const Pending *pending)
{
	for (; node != OP_NO_NODE; node = adder->block->nodes[node].parent) {
		Pending *waiting = &adder->pending[node];

		if (waiting->amount.weight == 0) {
			*waiting = *pending;
			return;
		}
		if (waiting->context == pending->context &&
		    waiting->is_truncated == pending->is_truncated) {
			op_amount_add(&waiting->amount, pending->amount);
			return;
		}
		add_inlined_arcs(adder, node, pending);
		add_arc_into(adder, node, pending);
	}
}

static void settle_arcs(Adder *adder)
{
	for (guint32 node = adder->block->node_count; node-- > 0;) {
		const Pending *pending = &adder->pending[node];

		if (pending->amount.weight == 0)
			continue;
		add_inlined_arcs(adder, node, pending);
		add_arc_into(adder, node, pending);
		defer_arcs(adder, adder->block->nodes[node].parent, pending);
	}
}

static void find_focus(Adder *adder)
{
	adder->focused = g_new(guint8, adder->block->node_count);
	for (guint32 node = 0; node < adder->block->node_count; node++) {
		guint32 parent = adder->block->nodes[node].parent;
		OpChain chain = chain_at(adder, node);

		adder->focused[node] = parent != OP_NO_NODE && adder->focused[parent];
		for (guint link = 0; link < chain.length; link++)
			adder->focused[node] |=
				op_model_function_at(adder->model, link_of(adder, chain, link))
					->is_focused;
	}
}

static gboolean is_focused(Adder *adder, const OpSample *sample)
{
	if (!adder->focused || adder->focused[sample->stack])
		return TRUE;
	return opw_end_is_truncated(sample->end) &&
	       op_model_function_at(adder->model,
	                            op_model_marker(adder->model, OP_MARKER_TRUNCATED))
	               ->is_focused;
}

static gboolean is_in_spans(const GArray *spans, guint64 time)
{
	for (guint i = 0; i < spans->len; i++) {
		const OpSpan *span = &g_array_index(spans, OpSpan, i);

		if (span->from <= time && time < span->to)
			return TRUE;
	}
	return FALSE;
}

static gboolean is_wait(const Adder *adder, const OpSample *sample)
{
	return adder->block->run.events[sample->event].unit == OP_UNIT_WAIT_MICROSECONDS;
}

static guint test_specification(Adder *adder, const OpSample *sample, const GArray *spans)
{
	guint32 application = adder->block->threads[sample->thread].application;
	guint32 caller = adder->block->nodes[sample->stack].parent;
	guint matches = adder->image_matches[image_at(adder, sample->stack)];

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
		matches |= adder->image_matches[image_at(adder, caller)];
	return op_spec_test_images(adder->spec, adder->image_matches[application], matches);
}

static guint test_sampled_frame(Adder *adder, const OpSample *sample)
{
	const OpQuery *query = adder->query;

	if (query->exclude_dependent &&
	    image_at(adder, sample->stack) != adder->block->threads[sample->thread].application)
		return OP_FILTER_DEPENDENT;
	if ((query->include_symbols || query->exclude_symbols) &&
	    !op_model_function_at(adder->model, innermost_at(adder, sample->stack))->is_wanted)
		return OP_FILTER_SYMBOL;
	return OP_TAGS;
}

static const ThreadState *thread_of(Adder *adder, guint32 index)
{
	OpModel *model = adder->model;
	const OpThread *thread = &adder->block->threads[index];
	ThreadState *state = &adder->threads[index];

	if (state->application != OP_ANY)
		return state;
	state->application =
		op_model_application(model, image_of(adder, thread->application), thread->comm);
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

static guint32 context_of(Adder *adder, const OpSample *sample, gboolean is_arc)
{
	const OpProfile *profile = &adder->model->profile;
	const ThreadState *thread = thread_of(adder, sample->thread);
	OpContext context = {
		.application = thread->application,
		.thread = thread->thread,
		.cpu = profile->needs.cpus && sample->cpu != OP_NO_CPU ? sample->cpu : OP_ANY,
		.bucket = bucket_of(&profile->sides[adder->side], profile->needs.time_buckets,
		                    sample->time),
		.event = adder->events[sample->event],
		.side = adder->side,
		.is_runnable = is_wait(adder, sample) && sample->flags & OP_SAMPLE_RUNNABLE,
		.is_arc = is_arc,
	};

	return op_set_intern(&adder->model->contexts, &context);
}

static void add_arcs(Adder *adder, const OpSample *sample, OpAmount amount)
{
	Pending pending = { amount, context_of(adder, sample, TRUE),
		            opw_end_is_truncated(sample->end) };
	guint32 caller = adder->block->nodes[sample->stack].parent;

	if (!(sample->flags & OP_SAMPLE_ARC_ONLY)) {
		defer_arcs(adder, sample->stack, &pending);
	} else if (caller != OP_NO_NODE) {
		add_inlined_arcs(adder, caller, &pending);
		add_arc_into(adder, sample->stack, &pending);
	}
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
	guint32 node;

	if (!adder->nodes) {
		node = intern_node(adder, OP_NO_NODE, innermost_at(adder, sample->stack));
	} else {
		node = whole_stack(adder, sample->stack, is_truncated);
		if (is_wait(adder, sample))
			node = intern_node(
				adder, node,
				op_model_marker(adder->model, is_runnable ? OP_MARKER_RUNNABLE
			                                                  : OP_MARKER_SLEEPING));
	}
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
	OpAmount amount = { sample->count * (is_wait(adder, sample) ? sample->period : 1),
		            periods_of(sample) * adder->model->scales[sample->event] };
	guint objection = test_specification(adder, sample, spans);

	if (objection != OP_TAGS)
		return objection;
	if (adder->pending && is_focused(adder, sample))
		add_arcs(adder, sample, amount);
	if (sample->flags & OP_SAMPLE_ARC_ONLY) {
		adder->model->has_imported_pairs = TRUE;
		return OP_TAGS;
	}
	objection = test_sampled_frame(adder, sample);
	if (objection != OP_TAGS)
		return objection;
	op_amount_add(&profile->sides[adder->side].events[adder->events[sample->event]].unfocused,
	              amount);
	if (!is_focused(adder, sample))
		return OP_FILTER_FOCUS;
	add_own_time(adder, sample, amount);
	return OP_TAGS;
}

static void prepare(Adder *adder)
{
	const OpBlock *block = adder->block;
	OpStacks stacks = adder->model->profile.needs.stacks;

	adder->passes_state[FALSE] = op_spec_passes_name(adder->spec, OP_TAG_STATE, "sleeping");
	adder->passes_state[TRUE] = op_spec_passes_name(adder->spec, OP_TAG_STATE, "runnable");
	adder->images = g_new0(const OpProfileImage *, block->image_count);
	adder->image_matches = g_new(guint, block->image_count);
	for (guint i = 0; i < block->image_count; i++)
		adder->image_matches[i] = op_spec_match_image(adder->spec, block->images[i].path);
	adder->threads = g_new(ThreadState, block->thread_count);
	for (guint i = 0; i < block->thread_count; i++)
		adder->threads[i] = (ThreadState){ op_spec_test_thread(adder->spec, block->run.host,
			                                               &block->threads[i]),
			                           OP_ANY, OP_ANY };
	adder->chains = g_new0(OpChain, block->frame_count);
	if (stacks == OP_STACKS_WHOLE) {
		adder->nodes = g_new0(guint32, 2 * (gsize)block->node_count);
		adder->path = g_new(guint32, block->node_count);
	} else if (stacks == OP_STACKS_PAIRS) {
		adder->pending = g_new0(Pending, block->node_count);
	}
	if (adder->query->focus)
		find_focus(adder);
}

gboolean op_model_add_block(OpModel *model, OpSideIndex side, const OpBlock *block,
                            const GArray *spans, guint8 *selected, GError **error)
{
	const OpQuery *query = model->profile.query;
	g_auto(Adder) adder = { model, block, query, query->sides[side].spec, side };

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
	if (adder.pending)
		settle_arcs(&adder);
	return TRUE;
}
