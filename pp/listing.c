#include "pp/listing.h"

/* The cells of entry N are those that `cells` has from `starts[N]` up to `starts[N + 1]`. */
typedef struct {
	guint32 *starts;
	guint32 *cells;
} Lists;

struct OpListing {
	const OpProfile *profile;
	const OpColumns *columns;
	const OpView *view;
	gboolean by_thread;
	OpSet groups;    /* OpGroup */
	OpSet entries;   /* OpCell: a group and a function */
	OpSet arcs;      /* OpCell: two entries */
	OpSet addresses; /* OpCell: an entry and a location */
	Lists lists[OP_RELATIONS];
	GHashTable *applications; /* in a differential, the first image of each base name */
	OpSourceFrame *places;    /* for each function, once asked for */
};

void op_listing_adjust_needs(const OpView *view, OpNeeds *needs)
{
	needs->stacks = view->call_graph ? OP_STACKS_PAIRS : OP_STACKS_NONE;
	needs->grain = view->details ? OP_GRAIN_ADDRESS : OP_GRAIN_FUNCTION;
	needs->lines = view->details && view->debug_info;
	needs->as_separated = TRUE;
}

/* The two sides of a differential are usually two builds, so their rows match by name. */
static const OpProfileImage *match_application(OpListing *listing, const OpProfileImage *image)
{
	if (listing->profile->side_count == 1)
		return image;
	if (!g_hash_table_contains(listing->applications, image->base_name))
		g_hash_table_insert(listing->applications, (char *)image->base_name, (void *)image);
	return g_hash_table_lookup(listing->applications, image->base_name);
}

static guint32 group_of(OpListing *listing, const OpContext *context, const OpFunction *function)
{
	const OpProfile *profile = listing->profile;
	OpGroup group = {
		match_application(listing, op_owning_image(profile, context, function))->index,
		OP_ANY, OP_ANY
	};

	if (listing->by_thread) {
		group.pid = profile->threads[context->thread].pid;
		group.tid = profile->query->merge & OP_MERGE_TID
		                    ? group.pid
		                    : profile->threads[context->thread].tid;
	}
	return op_set_intern(&listing->groups, &group);
}

static guint32 entry_of(OpListing *listing, const OpContext *context, guint32 node)
{
	const OpFunction *function = op_node_function(listing->profile, node);

	return op_cells_find(&listing->entries, group_of(listing, context, function),
	                     function->peer);
}

static void add_row(OpListing *listing, const OpRow *row)
{
	const OpProfile *profile = listing->profile;
	const OpContext *context = &profile->contexts[row->context];
	const OpProfileNode *node = &profile->nodes[row->node];
	const OpFunction *function = op_node_function(profile, row->node);

	if (context->is_arc) {
		guint32 caller = entry_of(listing, context, node->parent);

		op_cells_add(&listing->arcs, caller, entry_of(listing, context, row->node),
		             listing->columns, row);
		return;
	}

	guint32 entry = op_cells_add(&listing->entries, group_of(listing, context, function),
	                             function->peer, listing->columns, row);
	if (listing->view->details)
		op_cells_add(&listing->addresses, entry, node->location, listing->columns, row);
}

static const OpSet *cells_of(const OpListing *listing, OpRelation relation)
{
	return relation == OP_RELATION_ADDRESSES ? &listing->addresses : &listing->arcs;
}

static guint32 entry_that_lists(const OpCell *cell, OpRelation relation)
{
	return relation == OP_RELATION_CALLERS ? cell->item : cell->owner;
}

static void list_cells(OpListing *listing, OpRelation relation)
{
	const OpSet *cells = cells_of(listing, relation);
	Lists *lists = &listing->lists[relation];

	lists->starts = g_new0(guint32, listing->entries.count + 1);
	lists->cells = g_new(guint32, cells->count);
	for (guint i = 0; i < cells->count; i++)
		lists->starts[entry_that_lists(op_set_at(cells, i), relation)]++;
	for (guint i = 0; i < listing->entries.count; i++)
		lists->starts[i + 1] += lists->starts[i];
	for (guint i = 0; i < cells->count; i++)
		lists->cells[--lists->starts[entry_that_lists(op_set_at(cells, i), relation)]] = i;
}

OpListing *op_listing_new(const OpColumns *columns, const OpView *view, gboolean by_thread)
{
	const OpProfile *profile = columns->profile;
	OpListing *listing = g_new(OpListing, 1);

	*listing = (OpListing){ .profile = profile,
		                .columns = columns,
		                .view = view,
		                .by_thread = by_thread,
		                .groups = OP_SET(OpGroup, sizeof(OpGroup)),
		                .entries = op_cells_new(columns),
		                .arcs = op_cells_new(columns),
		                .addresses = op_cells_new(columns),
		                .applications = g_hash_table_new(g_str_hash, g_str_equal),
		                .places = g_new0(OpSourceFrame, profile->function_count) };
	for (guint i = 0; i < profile->row_count; i++)
		add_row(listing, &profile->rows[i]);
	for (OpRelation relation = 0; relation < OP_RELATIONS; relation++)
		list_cells(listing, relation);
	return listing;
}

void op_listing_free(OpListing *listing)
{
	if (!listing)
		return;
	op_set_clear(&listing->groups);
	op_set_clear(&listing->entries);
	op_set_clear(&listing->arcs);
	op_set_clear(&listing->addresses);
	for (OpRelation relation = 0; relation < OP_RELATIONS; relation++) {
		g_free(listing->lists[relation].starts);
		g_free(listing->lists[relation].cells);
	}
	g_hash_table_unref(listing->applications);
	g_free(listing->places);
	g_free(listing);
}

guint op_listing_entry_count(const OpListing *listing)
{
	return listing->entries.count;
}

guint op_listing_group_count(const OpListing *listing)
{
	return listing->groups.count;
}

static gboolean is_vanished(const OpColumns *columns, const OpAmount *amounts)
{
	for (guint i = 0; i < columns->count; i++) {
		if (amounts[i].weight > 0)
			return FALSE;
	}
	return columns->profile->side_count > 1;
}

static OpLine line_of(OpListing *listing, guint32 entry, const OpAmount *amounts)
{
	const OpCell *cell = op_set_at(&listing->entries, entry);
	const OpFunction *function = listing->profile->functions[cell->item];
	const OpGroup *group = op_set_at(&listing->groups, cell->owner);
	const OpProfileImage *application = listing->profile->images[group->application];
	OpSourceFrame *place = &listing->places[function->index];

	if ((listing->view->debug_info || listing->view->sorts_by_source) && !place->function)
		*place = op_function_source(function);
	return (OpLine){ .entry = entry,
		         .group = group,
		         .application = application,
		         .image = function->is_marker ? application : function->image,
		         .function = function,
		         .amounts = amounts,
		         .address = function->symbol ? function->symbol->address : 0,
		         .file = place->file,
		         .line = place->line,
		         .is_vanished = is_vanished(listing->columns, amounts) };
}

static int compare_numbers(guint64 a, guint64 b)
{
	return (a > b) - (a < b);
}

static int compare_by_key(const OpListing *listing, OpSortKey key, const OpLine *a, const OpLine *b)
{
	const OpView *view = listing->view;
	guint old = listing->columns->count;

	switch (key) {
	case OP_SORT_SAMPLE:
		return op_columns_compare(listing->columns, a->amounts + (a->is_vanished ? old : 0),
		                          b->amounts + (b->is_vanished ? old : 0));
	case OP_SORT_IMAGE:
		return strcmp(op_image_label(a->image, view), op_image_label(b->image, view));
	case OP_SORT_APP_NAME:
		return strcmp(op_image_label(a->application, view),
		              op_image_label(b->application, view));
	case OP_SORT_SYMBOL:
		return strcmp(a->function->name, b->function->name);
	case OP_SORT_DEBUG:
		return g_strcmp0(a->file, b->file) ? g_strcmp0(a->file, b->file)
		                                   : compare_numbers(a->line, b->line);
	default:
		return compare_numbers(a->address, b->address);
	}
}

static int compare_as_asked(const void *a, const void *b, void *data)
{
	const OpListing *listing = data;
	int order = 0;

	for (guint i = 0; order == 0 && i < OP_SORT_KEYS; i++)
		order = compare_by_key(listing, listing->view->sort[i], a, b);
	return listing->view->reverse_sort ? -order : order;
}

static int compare_callees(const void *a, const void *b, void *listing)
{
	int order = 0;

	for (OpSortKey key = 0; order == 0 && key < OP_SORT_KEYS; key++)
		order = compare_by_key(listing, key, a, b);
	return order;
}

static int compare_callers(const void *a, const void *b, void *listing)
{
	int order = compare_by_key(listing, OP_SORT_SAMPLE, b, a);

	return order ? order : compare_callees(a, b, listing);
}

static int compare_addresses(const void *a, const void *b, void *listing)
{
	return compare_by_key(listing, OP_SORT_VMA, a, b);
}

GArray *op_listing_lines(OpListing *listing)
{
	const OpProfile *profile = listing->profile;
	GArray *lines = g_array_new(FALSE, FALSE, sizeof(OpLine));

	for (guint32 entry = 0; entry < listing->entries.count; entry++) {
		const OpCell *cell = op_set_at(&listing->entries, entry);

		if (op_columns_pass(listing->columns, cell->amounts, listing->columns->totals) &&
		    op_query_wants_symbol(profile->query, profile->functions[cell->item]->name)) {
			OpLine line = line_of(listing, entry, cell->amounts);

			g_array_append_val(lines, line);
		}
	}
	g_array_sort_with_data(lines, compare_as_asked, listing);
	return lines;
}

void op_listing_related(OpListing *listing, const OpLine *line, OpRelation relation, GArray *lines)
{
	static const GCompareDataFunc orders[OP_RELATIONS] = { compare_callers, compare_callees,
		                                               compare_addresses };
	const Lists *lists = &listing->lists[relation];

	g_array_set_size(lines, 0);
	for (guint32 i = lists->starts[line->entry]; i < lists->starts[line->entry + 1]; i++) {
		const OpCell *cell = op_set_at(cells_of(listing, relation), lists->cells[i]);
		OpLine related =
			line_of(listing, relation == OP_RELATION_CALLEES ? cell->item : cell->owner,
		                cell->amounts);

		if (relation == OP_RELATION_ADDRESSES) {
			const OpLocation *location = &listing->profile->locations[cell->item];

			related.address = location->address;
			related.file = location->file;
			related.line = location->line;
		}
		g_array_append_val(lines, related);
	}
	if (relation == OP_RELATION_CALLEES) {
		OpLine self = *line;

		self.is_self = TRUE;
		g_array_append_val(lines, self);
	}
	g_array_sort_with_data(lines, orders[relation], listing);
}
