/* Turns recorded images and frames into the model's, asking for each distinct address once. */
#include "pp/model.h"

typedef struct {
	const OpProfileImage *image;
	const char *name;
} ApplicationKey;

typedef struct {
	const void *identity; /* a symbol, or an interned name */
	guint32 image;
	guint32 is_inlined;
} FunctionKey;

static const char *const marker_names[OP_MARKERS] = { "[truncated]", "[sleeping]", "[runnable]" };

OpModel *op_model_new(const OpQuery *query, const OpNeeds *needs)
{
	OpModel *model = g_new0(OpModel, 1);
	OpProfile *profile = &model->profile;

	profile->query = query;
	profile->needs = *needs;
	profile->needs.inlines |= query->inlines && needs->grain != OP_GRAIN_IMAGE;
	if (query->focus || query->include_symbols || query->exclude_symbols) {
		profile->needs.grain = MAX(needs->grain, OP_GRAIN_FUNCTION);
		profile->needs.inlines |= query->inlines;
	}
	profile->side_count = query->side_count;
	for (guint side = 0; side < query->side_count; side++) {
		profile->sides[side].selection = &query->sides[side];
		profile->sides[side].runs = g_ptr_array_new_with_free_func(g_free);
	}
	model->strings = g_string_chunk_new(4096);
	model->images = g_ptr_array_new_with_free_func(g_free);
	model->applications = g_ptr_array_new_with_free_func(g_free);
	model->functions = g_ptr_array_new_with_free_func(g_free);
	model->programs = g_ptr_array_new();
	model->image_by_symbols = g_hash_table_new(NULL, NULL);
	model->application_keys = OP_SET(ApplicationKey, sizeof(ApplicationKey));
	model->function_keys = OP_SET(FunctionKey, sizeof(FunctionKey));
	model->frames = OP_SET(OpModelFrame, offsetof(OpModelFrame, chain));
	model->threads = OP_SET(OpProfileThread, sizeof(OpProfileThread));
	model->locations = OP_SET(OpLocation, offsetof(OpLocation, line) + sizeof(guint));
	model->arcs = OP_SET(OpArc, offsetof(OpArc, context) + sizeof(guint32));
	op_stack_tree_init(&model->stacks);
	model->contexts = OP_SET(OpContext, sizeof(OpContext));
	model->rows = OP_SET(OpRow, offsetof(OpRow, amount));
	model->chains = g_array_new(FALSE, FALSE, sizeof(guint32));
	model->source = g_array_new(FALSE, FALSE, sizeof(OpSourceFrame));
	return model;
}

void op_profile_free(OpProfile *profile)
{
	OpModel *model = (OpModel *)profile;

	if (!model)
		return;
	for (guint side = 0; side < profile->side_count; side++)
		g_ptr_array_unref(profile->sides[side].runs);
	if (model->symbolizers[OP_SIDE_OLD] != model->symbolizers[OP_SIDE_NEW])
		g_clear_pointer(&model->symbolizers[OP_SIDE_OLD], op_symbolizer_free);
	g_clear_pointer(&model->symbolizers[OP_SIDE_NEW], op_symbolizer_free);
	g_string_chunk_free(model->strings);
	g_ptr_array_unref(model->images);
	g_ptr_array_unref(model->applications);
	g_ptr_array_unref(model->functions);
	g_ptr_array_unref(model->programs);
	g_hash_table_unref(model->image_by_symbols);
	op_set_clear(&model->application_keys);
	op_set_clear(&model->function_keys);
	op_set_clear(&model->frames);
	op_set_clear(&model->threads);
	op_set_clear(&model->locations);
	op_set_clear(&model->arcs);
	op_stack_tree_clear(&model->stacks);
	op_set_clear(&model->contexts);
	op_set_clear(&model->rows);
	g_array_unref(model->chains);
	g_array_unref(model->source);
	g_free(model);
}

const char *op_model_string(OpModel *model, const char *text)
{
	return g_string_chunk_insert_const(model->strings, text ? text : "");
}

const OpProfileImage *op_model_find_image(OpModel *model, OpSideIndex side, const OpImageInfo *info)
{
	return g_hash_table_lookup(model->image_by_symbols,
	                           op_symbolizer_get(model->symbolizers[side], info));
}

const OpProfileImage *op_model_image(OpModel *model, OpSideIndex side, const OpImageInfo *info)
{
	OpSymbols *symbols = op_symbolizer_get(model->symbolizers[side], info);
	OpProfileImage *image = g_hash_table_lookup(model->image_by_symbols, symbols);

	if (image)
		return image;
	image = g_new0(OpProfileImage, 1);
	image->index = model->images->len;
	image->info = *info;
	image->info.path = op_model_string(model, info->path);
	image->symbols = symbols;
	image->is_kernel = info->kind == OP_IMAGE_KERNEL || info->kind == OP_IMAGE_MODULE ||
	                   info->kind == OP_IMAGE_UNKNOWN_KERNEL;

	const char *slash = strrchr(image->info.path, '/');
	image->base_name = slash && slash[1] ? op_model_string(model, slash + 1) : image->info.path;
	g_ptr_array_add(model->images, image);
	g_hash_table_insert(model->image_by_symbols, symbols, image);
	return image;
}

guint32 op_model_application(OpModel *model, const OpProfileImage *image, const char *comm)
{
	gboolean by_comm = image->info.kind != OP_IMAGE_FILE && *comm;
	ApplicationKey key = { image, by_comm ? op_model_string(model, comm) : image->base_name };
	guint32 index = op_set_intern(&model->application_keys, &key);

	if (index == model->applications->len) {
		OpApplication application = { index, key.name, image };

		g_ptr_array_add(model->applications, g_memdup2(&application, sizeof(application)));
	}
	return index;
}

static OpModelFunction *intern_function(OpModel *model, const OpFunction *function)
{
	const OpQuery *query = model->profile.query;
	gboolean by_name = model->profile.needs.by_name;
	FunctionKey key = { function->symbol,
		            by_name ? (guint32)function->image->is_kernel : function->image->index,
		            function->is_inlined | function->is_marker << 1 };

	if (by_name || function->is_inlined || !function->symbol)
		key.identity = op_model_string(model, function->name);

	guint32 index = op_set_intern(&model->function_keys, &key);
	if (index == model->functions->len) {
		OpModelFunction *added = g_new0(OpModelFunction, 1);

		added->public = *function;
		added->public.name = function->is_inlined ? key.identity : function->name;
		added->public.index = added->public.peer = index;
		added->is_wanted = op_query_wants_symbol(query, function->name);
		added->is_focused =
			query->focus && g_regex_match(query->focus, function->name, 0, NULL);
		g_ptr_array_add(model->functions, added);
	}
	return model->functions->pdata[index];
}

static guint32 intern_location(OpModel *model, const OpFunction *function, guint64 offset,
                               guint64 address, const OpSourceFrame *place)
{
	OpModelFunction *owner = intern_function(model, function);
	OpLocation location;

	if (function->is_inlined && place &&
	    (!owner->first_place.file || place->line < owner->first_place.line))
		owner->first_place = *place;

	/* On 32-bit machines the key has padding. */
	memset(&location, 0, sizeof(location));
	location.function = &owner->public;
	if (model->profile.needs.grain == OP_GRAIN_ADDRESS) {
		location.offset = offset;
		location.address = address;
		location.file = place && model->profile.needs.lines ? place->file : NULL;
		location.line = location.file ? place->line : 0;
	} else if (location.function->symbol) {
		location.address = location.function->symbol->address;
	}
	return op_set_intern(&model->locations, &location);
}

static void append_chain(OpModel *model, const OpProfileImage *image, guint64 offset)
{
	const OpNeeds *needs = &model->profile.needs;
	OpFunction function = { .name = image->base_name, .image = image };
	guint64 address = 0;

	g_array_set_size(model->source, 0);
	if (needs->grain != OP_GRAIN_IMAGE) {
		function.symbol = op_symbols_lookup(image->symbols, offset);
		function.name = function.symbol->name;
		address = op_symbols_address(image->symbols, offset);
		if (needs->inlines || needs->lines)
			op_symbols_source(image->symbols, address, model->source);
	}

	const OpSourceFrame *places = (const OpSourceFrame *)model->source->data;
	guint inlined = needs->inlines && model->source->len ? model->source->len - 1 : 0;
	for (guint i = inlined + 1; i-- > 0;) {
		const OpSourceFrame *place = model->source->len ? &places[i] : NULL;

		if (i < inlined) {
			function.name = places[i].function;
			function.is_inlined = TRUE;
		}

		guint32 location = intern_location(model, &function, offset, address, place);
		g_array_append_val(model->chains, location);
	}
}

OpChain op_model_chain(OpModel *model, const OpProfileImage *image, guint64 offset)
{
	OpModelFrame key = op_model_frame_key(model, image, offset);
	guint32 index = op_set_intern(&model->frames, &key);
	OpChain *chain = &OP_ITEM(&model->frames, OpModelFrame, index)->chain;

	if (chain->length == 0) {
		chain->first = model->chains->len;
		append_chain(model, image, offset);
		chain->length = model->chains->len - chain->first;
		if (chain->length == 1) {
			chain->first = g_array_index(model->chains, guint32, chain->first);
			g_array_set_size(model->chains, model->chains->len - 1);
		}
	}
	return *chain;
}

static const OpProfileImage *marker_image(OpModel *model)
{
	if (!model->marker_image) {
		OpProfileImage image = { .index = model->images->len,
			                 .info = { .kind = OP_IMAGE_UNKNOWN, .path = "" },
			                 .base_name = "" };

		model->marker_image = g_memdup2(&image, sizeof(image));
		g_ptr_array_add(model->images, model->marker_image);
	}
	return model->marker_image;
}

guint32 op_model_marker(OpModel *model, OpMarker marker)
{
	if (!model->markers[marker]) {
		OpFunction function = { .name = marker_names[marker],
			                .image = marker_image(model),
			                .is_marker = TRUE };

		model->markers[marker] = 1 + intern_location(model, &function, 0, 0, NULL);
	}
	return model->markers[marker] - 1;
}

/* Each of the set's items ends with its amount. */
static void add_batch(OpSet *set, const void *items, guint *count)
{
	gsize amount_at = set->item_size - sizeof(OpAmount);
	guint32 indexes[OP_BATCH];

	op_set_find_batch(set, items, *count, indexes);
	for (guint i = 0; i < *count; i++) {
		const char *item = (const char *)items + (gsize)i * set->item_size;
		guint32 index = indexes[i] == OP_NOT_FOUND ? op_set_intern(set, item) : indexes[i];

		op_amount_add(G_STRUCT_MEMBER_P(op_set_at(set, index), amount_at),
		              G_STRUCT_MEMBER(OpAmount, item, amount_at));
	}
	*count = 0;
}

void op_model_add_row(OpModel *model, guint32 node, guint32 context, OpAmount amount)
{
	model->waiting_rows[model->waiting_row_count++] = (OpRow){ node, context, amount };
	if (model->waiting_row_count == OP_BATCH)
		add_batch(&model->rows, model->waiting_rows, &model->waiting_row_count);
}

void op_model_add_arc(OpModel *model, guint32 caller, guint32 callee, guint32 context,
                      OpAmount amount)
{
	model->waiting_arcs[model->waiting_arc_count++] =
		(OpArc){ caller, callee, context, amount };
	if (model->waiting_arc_count == OP_BATCH)
		add_batch(&model->arcs, model->waiting_arcs, &model->waiting_arc_count);
}

void op_model_flush(OpModel *model)
{
	add_batch(&model->rows, model->waiting_rows, &model->waiting_row_count);
	add_batch(&model->arcs, model->waiting_arcs, &model->waiting_arc_count);
}

OpSourceFrame op_function_source(const OpFunction *function)
{
	g_autoptr(GArray) places = g_array_new(FALSE, FALSE, sizeof(OpSourceFrame));

	if (function->is_inlined)
		return ((const OpModelFunction *)function)->first_place;
	if (function->symbol)
		op_symbols_source(function->image->symbols, function->symbol->address, places);
	if (places->len == 0)
		return (OpSourceFrame){ function->name };
	return g_array_index(places, OpSourceFrame, places->len - 1);
}
