/* What is worked out once the last block has been added. */
#include <math.h>

#include "pp/model.h"

static void turn_arcs_into_rows(OpModel *model)
{
	for (guint i = 0; i < model->arcs.count; i++) {
		const OpArc *arc = op_set_at(&model->arcs, i);
		guint32 caller = op_stack_tree_child(&model->stacks, OP_NO_NODE, arc->caller);

		op_model_add_row(model, op_stack_tree_child(&model->stacks, caller, arc->callee),
		                 arc->context, arc->amount);
	}
	op_set_clear(&model->arcs);
}

static void find_peers(OpModel *model)
{
	typedef struct {
		const char *name, *image;
		guint32 is_inlined;
		guint32 first;
	} Peer;
	g_auto(OpSet) peers = OP_SET(Peer, offsetof(Peer, first));

	for (guint i = 0; i < model->functions->len; i++) {
		OpFunction *function = model->functions->pdata[i];
		Peer key = { op_model_string(model, function->name), function->image->base_name,
			     function->is_inlined };
		guint known = peers.count;
		guint32 index = op_set_intern(&peers, &key);

		if (index == known)
			OP_ITEM(&peers, Peer, index)->first = i;
		function->peer = OP_ITEM(&peers, Peer, index)->first;
	}
}

static gboolean is_partial(const OpModel *model, OpSideIndex side)
{
	const guint whole_events = 1U << OP_TAGS | 1U << OP_TAG_EVENT | 1U << OP_TAG_COUNT |
	                           1U << OP_TAG_UNIT_MASK | 1U << OP_FILTER_OTHER_EVENT;

	for (guint filter = 0; filter < OP_FILTERS; filter++) {
		if (model->rejected[side][filter] && !(whole_events & 1U << filter))
			return TRUE;
	}
	return op_spec_values(model->profile.query->sides[side].spec, OP_TAG_TIME) != NULL;
}

static void *publish(OpSet *set, guint *count)
{
	op_set_seal(set);
	*count = set->count;
	return set->items;
}

void op_model_finish(OpModel *model)
{
	OpProfile *profile = &model->profile;

	op_model_flush(model);
	turn_arcs_into_rows(model);
	op_model_flush(model);
	op_stack_tree_seal(&model->stacks);
	op_set_clear(&model->frames);
	op_set_clear(&model->function_keys);
	profile->images = (const OpProfileImage *const *)model->images->pdata;
	profile->image_count = model->images->len;
	profile->applications = (const OpApplication *const *)model->applications->pdata;
	profile->application_count = model->applications->len;
	profile->functions = (const OpFunction *const *)model->functions->pdata;
	profile->function_count = model->functions->len;
	profile->threads = publish(&model->threads, &profile->thread_count);
	profile->locations = publish(&model->locations, &profile->location_count);
	profile->nodes = model->stacks.nodes;
	profile->node_count = model->stacks.count;
	profile->contexts = publish(&model->contexts, &profile->context_count);
	profile->rows = publish(&model->rows, &profile->row_count);
	for (guint side = 0; side < profile->side_count; side++)
		profile->sides[side].health.is_partial = is_partial(model, side);
	if (profile->side_count > 1)
		find_peers(model);
}

guint64 op_profile_event_count(const OpProfile *profile, guint event)
{
	const OpEventInfo *info = &profile->events[event];
	const OpEventTotal *total = &profile->sides[OP_SIDE_NEW].events[event];

	if (info->count || info->is_timer || !total->amount.count)
		return info->count;
	return MIN(round(total->periods / total->amount.count), 0x1p63);
}
