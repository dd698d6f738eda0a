#include "libop/samples/decode.h"

/* What has been seen under a frame: a stretch of the pool, which moves when it doubles. */
typedef struct {
	guint32 start;
	guint32 count;
} Callees;

/* Room that is kept from block to block. */
struct OpBlockDecoder {
	GArray *images, *names, *threads, *samples, *frames, *nodes;
	GArray *depths, *callees, *pool, *image_offsets;
};

typedef struct {
	OpBytes columns[OP_COLUMNS];
	OpFrame *frames;
	OpNode *nodes;
	guint16 *depths;        /* by node */
	Callees *callees;       /* by frame plus 1, so that OP_NO_NODE is the first */
	guint32 *pool;          /* frames */
	guint64 *image_offsets; /* by image: the offset of its last new frame */
	guint32 frame_count, node_count, node_limit, pool_used, image_count;
} Stacks;

#define NEW_ARRAY(type) g_array_new(FALSE, FALSE, sizeof(type))

OpBlockDecoder *op_block_decoder_new(void)
{
	OpBlockDecoder *decoder = g_new(OpBlockDecoder, 1);

	*decoder = (OpBlockDecoder){
		.images = NEW_ARRAY(OpImageInfo),
		.names = NEW_ARRAY(OpImageName),
		.threads = NEW_ARRAY(OpThread),
		.samples = NEW_ARRAY(OpSample),
		.frames = NEW_ARRAY(OpFrame),
		.nodes = NEW_ARRAY(OpNode),
		.depths = NEW_ARRAY(guint16),
		.callees = NEW_ARRAY(Callees),
		.pool = NEW_ARRAY(guint32),
		.image_offsets = NEW_ARRAY(guint64),
	};
	return decoder;
}

void op_block_decoder_free(OpBlockDecoder *decoder)
{
	GArray *arrays[] = { decoder->images,       decoder->names,   decoder->threads,
		             decoder->samples,      decoder->frames,  decoder->nodes,
		             decoder->depths,       decoder->callees, decoder->pool,
		             decoder->image_offsets };

	for (gsize i = 0; i < G_N_ELEMENTS(arrays); i++)
		g_array_unref(arrays[i]);
	g_free(decoder);
}

static void *room(GArray *array, guint count)
{
	return g_array_set_size(array, MAX(count, 1))->data;
}

static inline guint64 number(OpBytes *bytes)
{
	return G_LIKELY(bytes->at < bytes->end && *bytes->at < 0x80) ? *bytes->at++
	                                                             : op_bytes_uleb(bytes);
}

/* A number out of range counts as an overrun. */
static inline guint32 number_below(OpBytes *bytes, guint64 limit)
{
	guint64 value = number(bytes);

	if (G_LIKELY(value < limit))
		return value;
	bytes->overrun = TRUE;
	return 0;
}

/* Each entry takes a byte at least. */
static guint32 entry_count(OpBytes *bytes)
{
	return number_below(bytes, MIN(op_bytes_left(bytes), OP_MAX_BLOCK_ENTRIES + 1));
}

static void get_event(OpBytes *bytes, OpEventInfo *event)
{
	event->name = op_bytes_string(bytes);
	event->description = op_bytes_string(bytes);
	event->unit_mask_description = op_bytes_string(bytes);
	event->unit_mask = number(bytes);
	event->count = number(bytes);
	event->frequency = number(bytes);
	guint flags = number(bytes);
	event->kernel = (flags & OP_EVENT_KERNEL) != 0;
	event->user = (flags & OP_EVENT_USER) != 0;
	event->is_timer = (flags & OP_EVENT_TIMER) != 0;
	event->unit = number_below(bytes, OP_UNIT_WAIT_MICROSECONDS + 1);
	event->counter = number(bytes);
	event->perf_type = number(bytes);
	event->perf_config = number(bytes);
}

static void get_run(OpBytes *bytes, OpRunInfo *run)
{
	run->host = op_bytes_string(bytes);
	run->arch = op_bytes_string(bytes);
	run->kernel_release = op_bytes_string(bytes);
	run->cpu_type = op_bytes_string(bytes);
	run->cpu_name = op_bytes_string(bytes);
	run->capture = op_bytes_string(bytes);
	run->capture_reason = op_bytes_string(bytes);
	run->scope = op_bytes_string(bytes);
	run->vmlinux = op_bytes_string(bytes);
	run->cpu_khz = number(bytes);
	run->separate = number(bytes);
	run->event_count = number_below(bytes, OPW_MAX_EVENTS + 1);
	for (guint i = 0; i < run->event_count; i++)
		get_event(bytes, &run->events[i]);
}

static void get_image(OpBytes *bytes, OpImageInfo *image)
{
	*image = (OpImageInfo){ .kind = number_below(bytes, OP_IMAGE_UNKNOWN_KERNEL + 1) };
	image->identity.kind = number_below(bytes, OP_IDENTITY_MTIME + 1);
	image->identity.size = number_below(bytes, OP_IDENTITY_MAX + 1);
	const guint8 *identity = op_bytes_take(bytes, image->identity.size);
	if (!bytes->overrun)
		memcpy(image->identity.bytes, identity, image->identity.size);
	image->path = op_bytes_string(bytes);
}

gboolean op_decode_catalog(OpBlockDecoder *decoder, OpBytes bytes, OpBlock *block)
{
	*block = (OpBlock){ 0 };
	get_run(&bytes, &block->run);

	block->image_count = entry_count(&bytes);
	OpImageInfo *images = room(decoder->images, block->image_count);
	for (guint i = 0; i < block->image_count; i++)
		get_image(&bytes, &images[i]);
	block->images = images;

	block->name_count = entry_count(&bytes);
	OpImageName *names = room(decoder->names, block->name_count);
	for (guint i = 0; i < block->name_count; i++) {
		names[i].image = number_below(&bytes, block->image_count);
		names[i].name.offset = number(&bytes);
		names[i].name.size = number(&bytes);
		names[i].name.name = op_bytes_string(&bytes);
	}
	block->names = names;
	return !bytes.overrun;
}

static void get_tally(OpBytes *bytes, OpTally *tally, guint event_count)
{
	guint causes = number_below(bytes, OP_LOSSES + 1);

	for (guint i = 0; i < causes; i++)
		tally->lost[i] = number(bytes);
	tally->throttles = number(bytes);
	tally->untracked_tasks = number(bytes);
	for (guint i = 0; i < event_count; i++) {
		tally->totals[i].value = number(bytes);
		tally->totals[i].enabled = number(bytes);
		tally->totals[i].running = number(bytes);
	}
}

static void get_threads(OpBlockDecoder *decoder, OpBytes *bytes, OpBlock *block)
{
	block->thread_count = entry_count(bytes);
	OpThread *threads = room(decoder->threads, block->thread_count);
	for (guint i = 0; i < block->thread_count; i++) {
		threads[i].pid = number(bytes);
		threads[i].tid = threads[i].pid + op_unzigzag(number(bytes));
		threads[i].application = number_below(bytes, block->image_count);
		threads[i].comm = op_bytes_string(bytes);
	}
	block->threads = threads;
}

static inline guint64 get_wide(Stacks *stacks, OpSampleColumn column)
{
	return number(&stacks->columns[column]) << 8 |
	       op_bytes_uint(&stacks->columns[column + 1], 1);
}

static guint32 get_new_frame(Stacks *stacks, guint32 caller)
{
	const Callees *seen = &stacks->callees[caller + 1];
	guint32 nearest = seen->count ? stacks->pool[seen->start + seen->count - 1] : caller;
	OpFrame frame = nearest == OP_NO_NODE ? (OpFrame){ 0 } : stacks->frames[nearest];
	guint32 image = number_below(&stacks->columns[OP_COLUMN_IMAGE], stacks->image_count + 1);

	if (image)
		frame = (OpFrame){ stacks->image_offsets[image - 1], image - 1 };
	frame.offset += op_unzigzag(get_wide(stacks, OP_COLUMN_OFFSET));
	stacks->image_offsets[frame.image] = frame.offset;
	stacks->frames[stacks->frame_count] = frame;
	stacks->callees[stacks->frame_count + 1] = (Callees){ 0 };
	return stacks->frame_count++;
}

static void add_callee(Stacks *stacks, Callees *seen, guint32 frame)
{
	if ((seen->count & (seen->count - 1)) == 0) {
		memcpy(&stacks->pool[stacks->pool_used], &stacks->pool[seen->start],
		       seen->count * sizeof(guint32));
		seen->start = stacks->pool_used;
		stacks->pool_used += MAX(2 * seen->count, 1);
	}
	stacks->pool[seen->start + seen->count++] = frame;
}

/* Returns the frame under the frame `caller`, or OP_NO_NODE if the step is malformed. */
static inline guint32 get_step(Stacks *stacks, guint32 caller)
{
	guint64 step = number(&stacks->columns[OP_COLUMN_STEP]);
	Callees *seen = &stacks->callees[caller + 1];
	guint32 frame;

	if (step >= OP_STEP_CALLEE) {
		step -= OP_STEP_CALLEE;
		return step < seen->count ? stacks->pool[seen->start + step] : OP_NO_NODE;
	}
	if (step == OP_STEP_NEW_FRAME) {
		frame = get_new_frame(stacks, caller);
	} else {
		guint64 distance = get_wide(stacks, OP_COLUMN_FRAME);

		if (distance == 0 || distance > stacks->frame_count)
			return OP_NO_NODE;
		frame = stacks->frame_count - distance;
	}
	add_callee(stacks, seen, frame);
	return frame;
}

/* Returns the innermost node, or OP_NO_NODE if the stack is malformed. */
static guint32 get_stack(Stacks *stacks)
{
	guint64 growth = number(&stacks->columns[OP_COLUMN_GROWTH]);
	guint64 distance = get_wide(stacks, OP_COLUMN_ANCHOR);

	if (distance > stacks->node_count || growth > stacks->node_limit - stacks->node_count)
		return OP_NO_NODE;
	guint32 node = distance ? stacks->node_count - distance : OP_NO_NODE;
	guint32 frame = distance ? stacks->nodes[node].frame : OP_NO_NODE;
	guint depth = distance ? stacks->depths[node] : 0;
	if (depth + growth > OP_MAX_STACK_FRAMES)
		return OP_NO_NODE;
	for (; growth > 0; growth--) {
		frame = get_step(stacks, frame);
		if (frame == OP_NO_NODE)
			return OP_NO_NODE;
		stacks->nodes[stacks->node_count] = (OpNode){ node, frame };
		node = stacks->node_count++;
		stacks->depths[node] = ++depth;
	}
	return node;
}

static void prepare_stacks(OpBlockDecoder *decoder, Stacks *stacks, guint image_count)
{
	stacks->image_count = image_count;
	stacks->frames = room(decoder->frames, stacks->node_limit);
	stacks->nodes = room(decoder->nodes, stacks->node_limit);
	stacks->depths = room(decoder->depths, stacks->node_limit);
	stacks->callees = room(decoder->callees, stacks->node_limit + 1);
	stacks->callees[0] = (Callees){ 0 };
	/* A list of N that has doubled its way up has used less than 4 N. */
	stacks->pool = room(decoder->pool, 4 * stacks->node_limit);
	stacks->image_offsets = room(decoder->image_offsets, image_count);
	memset(stacks->image_offsets, 0, image_count * sizeof(guint64));
}

static void get_kind(OpBytes *bytes, const OpBlock *block, OpSample *sample)
{
	sample->end = number_below(bytes, OPW_ENDS);
	sample->flags = number(bytes);
	sample->event = number_below(bytes, block->run.event_count);
	sample->cpu = number(bytes);
	sample->thread = number_below(bytes, block->thread_count);
	sample->count = number(bytes);
}

static gboolean get_samples(Stacks *stacks, const OpBlockHeader *header, const OpBlock *block,
                            OpSample *samples)
{
	guint64 times[OP_LANES] = { 0 };
	guint64 periods[OP_LANES] = { 0 };
	guint64 time = 0;
	guint64 counted = 0;

	for (OpSample *sample = samples; sample < samples + block->sample_count; sample++) {
		get_kind(&stacks->columns[OP_COLUMN_KIND], block, sample);
		if (stacks->columns[OP_COLUMN_KIND].overrun)
			return FALSE;
		guint lane = op_format_lane(sample);
		time = (times[lane] ?: time) +
		       op_unzigzag(number(&stacks->columns[OP_COLUMN_TIME]));
		times[lane] = time;
		periods[lane] += op_unzigzag(number(&stacks->columns[OP_COLUMN_PERIOD]));
		sample->time = time * 1000;
		sample->period = periods[lane];
		sample->stack = get_stack(stacks);
		if (sample->stack == OP_NO_NODE || sample->time < header->first_time ||
		    sample->time > header->last_time)
			return FALSE;
		if (!(sample->flags & OP_SAMPLE_ARC_ONLY))
			counted += sample->count;
	}
	return counted == header->samples;
}

gboolean op_decode_samples(OpBlockDecoder *decoder, OpBytes bytes, const OpBlockHeader *header,
                           OpBlock *block)
{
	Stacks stacks = { 0 };
	OpBytes *tables = &stacks.columns[OP_COLUMN_TABLES];
	guint64 sizes[OP_COLUMNS];

	for (guint i = 0; i < OP_COLUMNS; i++)
		sizes[i] = number(&bytes);
	for (guint i = 0; i < OP_COLUMNS; i++)
		stacks.columns[i] = op_bytes_slice(&bytes, sizes[i]);
	get_tally(tables, &block->tally, block->run.event_count);
	block->sample_count =
		number_below(tables, MIN(sizes[OP_COLUMN_TIME], OP_MAX_BLOCK_SAMPLES) + 1);
	stacks.node_limit =
		number_below(tables, MIN(sizes[OP_COLUMN_STEP], OP_MAX_BLOCK_NODES) + 1);
	get_threads(decoder, tables, block);
	if (bytes.overrun || tables->overrun)
		return FALSE;

	OpSample *samples = room(decoder->samples, block->sample_count);
	prepare_stacks(decoder, &stacks, block->image_count);
	if (!get_samples(&stacks, header, block, samples))
		return FALSE;
	for (guint i = 0; i < OP_COLUMNS; i++) {
		if (stacks.columns[i].overrun)
			return FALSE;
	}
	block->samples = samples;
	block->frames = stacks.frames;
	block->frame_count = stacks.frame_count;
	block->nodes = stacks.nodes;
	block->node_count = stacks.node_count;
	return TRUE;
}
