#include "libop/samples/columns.h"

#include "libop/samples/encode.h"

/* What has been seen under a frame. */
typedef struct {
	guint64 offset; /* of the latest callee, or at first of the frame itself */
	guint32 image;
	guint32 count;
} Callees;

void op_sample_columns_init(OpSampleColumns *columns)
{
	*columns = (OpSampleColumns){ 0 };
	for (guint i = 0; i < OP_COLUMNS; i++)
		columns->data[i] = g_string_new(NULL);
	columns->callees = g_array_new(FALSE, TRUE, sizeof(Callees));
	columns->image_offsets = g_array_new(FALSE, TRUE, sizeof(guint64));
	op_sample_columns_empty(columns);
}

void op_sample_columns_clear(OpSampleColumns *columns)
{
	for (guint i = 0; i < OP_COLUMNS; i++)
		g_string_free(columns->data[i], TRUE);
	for (guint i = 0; i < OP_RECENT_STACKS; i++)
		g_free(columns->recent[i].levels);
	op_table_clear(&columns->frames);
	op_table_clear(&columns->nodes);
	op_table_clear(&columns->steps);
	g_array_unref(columns->callees);
	g_array_unref(columns->image_offsets);
}

void op_sample_columns_empty(OpSampleColumns *columns)
{
	for (guint i = 0; i < OP_COLUMNS; i++)
		g_string_truncate(columns->data[i], 0);
	for (guint i = 0; i < OP_RECENT_STACKS; i++)
		columns->recent[i].count = 0;
	op_table_empty(&columns->frames);
	op_table_empty(&columns->nodes);
	op_table_empty(&columns->steps);
	g_array_set_size(columns->callees, 0);
	g_array_set_size(columns->callees, 1);
	g_array_set_size(columns->image_offsets, 0);
	memset(columns->lanes, 0, sizeof(columns->lanes));
	columns->previous_time = 0;
	columns->sample_count = 0;
	columns->counted = 0;
	columns->first_time = G_MAXUINT64;
	columns->last_time = 0;
}

static void put_wide(OpSampleColumns *columns, OpSampleColumn column, guint64 number)
{
	op_put_number(columns->data[column], number >> 8);
	g_string_append_c(columns->data[column + 1], number & 0xff);
}

static void put_new_frame(OpSampleColumns *columns, const Callees *near, const OpStackLevel *level)
{
	Callees own = { level->offset, level->image, 0 };
	gboolean same_image = near->image == level->image;

	if (level->image >= columns->image_offsets->len)
		g_array_set_size(columns->image_offsets, level->image + 1);
	guint64 *last = &g_array_index(columns->image_offsets, guint64, level->image);
	op_put_number(columns->data[OP_COLUMN_IMAGE], same_image ? 0 : level->image + 1);
	put_wide(columns, OP_COLUMN_OFFSET,
	         op_zigzag(level->offset - (same_image ? near->offset : *last)));
	*last = level->offset;
	g_array_append_val(columns->callees, own);
}

static void put_step(OpSampleColumns *columns, guint32 caller, const OpStackLevel *level)
{
	guint32 *step = op_table_claim(&columns->steps, caller, level->frame);
	guint32 frames_known = columns->callees->len;
	GString *out = columns->data[OP_COLUMN_STEP];

	if (*step) {
		op_put_number(out, *step);
		return;
	}
	if (level->frame == frames_known) {
		op_put_number(out, OP_STEP_NEW_FRAME);
		put_new_frame(columns, &g_array_index(columns->callees, Callees, caller), level);
	} else {
		op_put_number(out, OP_STEP_OLD_FRAME);
		put_wide(columns, OP_COLUMN_FRAME, frames_known - level->frame);
	}
	Callees *callees = &g_array_index(columns->callees, Callees, caller);
	*step = OP_STEP_CALLEE + callees->count;
	*callees = (Callees){ level->offset, level->image, callees->count + 1 };
}

/* A thread's outer frames seldom change between samples, and need no look-up if they did not. */
static guint shared_depth(const OpRecentStack *recent, const OpFrame *frames, guint count)
{
	guint depth = 0;

	for (; depth < MIN(count, recent->count); depth++) {
		const OpFrame *frame = &frames[count - 1 - depth];

		if (frame->offset != recent->levels[depth].offset ||
		    frame->image != recent->levels[depth].image)
			break;
	}
	return depth;
}

static void put_stack(OpSampleColumns *columns, OpRecentStack *recent, const OpFrame *frames,
                      guint count)
{
	guint32 nodes_before = columns->nodes.count;
	guint depth = shared_depth(recent, frames, count);
	OpStackLevel caller = depth ? recent->levels[depth - 1] : (OpStackLevel){ 0 };
	guint32 anchor = caller.node;

	if (count > recent->capacity) {
		recent->capacity = count;
		recent->levels = g_renew(OpStackLevel, recent->levels, count);
	}
	for (; depth < count; depth++) {
		const OpFrame *next = &frames[count - 1 - depth];
		guint32 *frame = op_table_claim(&columns->frames, next->offset, next->image);

		if (!*frame)
			*frame = columns->frames.count;
		guint32 *node = op_table_claim(&columns->nodes, caller.node, *frame);
		OpStackLevel level = { next->offset, next->image, *frame, *node };
		if (*node) {
			anchor = *node;
		} else {
			level.node = *node = columns->nodes.count;
			put_step(columns, caller.frame, &level);
		}
		caller = recent->levels[depth] = level;
	}
	recent->count = count;
	op_put_number(columns->data[OP_COLUMN_GROWTH], columns->nodes.count - nodes_before);
	put_wide(columns, OP_COLUMN_ANCHOR, anchor ? nodes_before + 1 - anchor : 0);
}

static void put_time_and_period(OpSampleColumns *columns, const OpSample *sample)
{
	guint lane = op_format_lane(sample);
	guint64 time = sample->time / 1000;
	guint64 base = columns->lanes[lane].time ?: columns->previous_time;

	op_put_number(columns->data[OP_COLUMN_TIME], op_zigzag(time - base));
	op_put_number(columns->data[OP_COLUMN_PERIOD],
	              op_zigzag(sample->period - columns->lanes[lane].period));
	columns->previous_time = columns->lanes[lane].time = time;
	columns->lanes[lane].period = sample->period;
	columns->first_time = MIN(columns->first_time, time * 1000);
	columns->last_time = MAX(columns->last_time, time * 1000);
}

void op_sample_columns_add(OpSampleColumns *columns, const OpSample *sample, const OpFrame *frames,
                           guint count)
{
	GString *kind = columns->data[OP_COLUMN_KIND];

	op_put_number(kind, count > OP_MAX_STACK_FRAMES ? OPW_END_DEPTH_LIMIT : sample->end);
	op_put_number(kind, sample->flags);
	op_put_number(kind, sample->event);
	op_put_number(kind, sample->cpu);
	op_put_number(kind, sample->thread);
	op_put_number(kind, sample->count);
	put_time_and_period(columns, sample);
	put_stack(columns, &columns->recent[sample->thread % OP_RECENT_STACKS], frames,
	          MIN(count, OP_MAX_STACK_FRAMES));
	columns->sample_count++;
	if (!(sample->flags & OP_SAMPLE_ARC_ONLY))
		columns->counted += sample->count;
}
