/*
 * pprof's format. Protocol buffers that follow one another read as one message, so each part is
 * written as soon as it is known, as a Profile of its own.
 */
#include <math.h>
#include <zlib.h>

#include "libop/base/error.h"
#include "libop/base/text.h"
#include "pp/format.h"
#include "pp/pprof.pb-c.h"

#define CHUNK (64 * 1024)
#define GZIP_WINDOW_BITS (15 + 16)
#define MAX_LABELS 5

/* pprof knows no file for a line but that of its function, so each pair is a function. */
typedef struct {
	const OpFunction *function;
	const char *file;
	guint id;
} FunctionKey;

/* A location with the calls that were inlined at it. */
typedef struct {
	guint32 id; /* 0 until it is written */
	guint32 depth;
} Written;

typedef struct {
	Pprof__Label items[MAX_LABELS];
	Pprof__Label *pointers[MAX_LABELS];
	guint count;
} Labels;

typedef struct {
	const OpProfile *profile;
	FILE *out;
	z_stream gzip;
	GByteArray *pending;
	GHashTable *strings;   /* raw text -> its index plus one */
	GHashTable *functions; /* FunctionKey */
	Written *locations;    /* by the innermost OpLocation */
	guint location_count;
	/* Neighbouring rows mostly share their context. */
	const OpContext *labelled;
	Labels labels;
} Writer;

static void compress_pending(Writer *writer, int flush)
{
	guint8 packed[CHUNK];

	writer->gzip.next_in = writer->pending->data;
	writer->gzip.avail_in = writer->pending->len;
	do {
		writer->gzip.next_out = packed;
		writer->gzip.avail_out = sizeof(packed);
		deflate(&writer->gzip, flush);
		fwrite(packed, 1, sizeof(packed) - writer->gzip.avail_out, writer->out);
	} while (writer->gzip.avail_out == 0);
	g_byte_array_set_size(writer->pending, 0);
}

static void put(Writer *writer, Pprof__Profile part)
{
	guint used = writer->pending->len;

	part.base.descriptor = &pprof__profile__descriptor;
	g_byte_array_set_size(writer->pending, used + pprof__profile__get_packed_size(&part));
	pprof__profile__pack(&part, writer->pending->data + used);
	if (writer->pending->len >= CHUNK)
		compress_pending(writer, Z_NO_FLUSH);
}

static gint64 string_index(Writer *writer, const char *raw)
{
	guint known = GPOINTER_TO_UINT(g_hash_table_lookup(writer->strings, raw ? raw : ""));

	if (known)
		return known - 1;

	g_autofree char *text = op_text(raw);
	guint index = g_hash_table_size(writer->strings);

	put(writer, (Pprof__Profile){ .n_strings = 1, .strings = &text });
	g_hash_table_insert(writer->strings, g_strdup(raw), GUINT_TO_POINTER(index + 1));
	return index;
}

static Pprof__ValueType value_type(Writer *writer, const char *type, const char *unit)
{
	Pprof__ValueType value = PPROF__VALUE_TYPE__INIT;

	value.type = string_index(writer, type);
	value.unit = string_index(writer, unit);
	return value;
}

/* What an event's weights measure. Fleet stores know CPU time by the name "cpu". */
static Pprof__ValueType weight_type(Writer *writer, const OpEventInfo *event)
{
	switch (event->unit) {
	case OP_UNIT_NANOSECONDS:
		return value_type(writer, "cpu", "nanoseconds");
	case OP_UNIT_WAIT_MICROSECONDS:
		return value_type(writer, "wait", "microseconds");
	default:
		return value_type(writer, event->name, "count");
	}
}

/* Each event has two values: the count that other reports show, and the weight. */
static void put_sample_types(Writer *writer)
{
	const OpProfile *profile = writer->profile;

	for (guint i = 0; i < profile->event_count; i++) {
		const OpEventInfo *event = &profile->events[i];
		gboolean is_wait = event->unit == OP_UNIT_WAIT_MICROSECONDS;
		g_autofree char *counted = i || is_wait ? g_strconcat(event->name, "_samples", NULL)
		                                        : g_strdup("samples");
		Pprof__ValueType count =
			value_type(writer, counted, is_wait ? "microseconds" : "count");
		Pprof__ValueType weight = weight_type(writer, event);

		put(writer,
		    (Pprof__Profile){ .n_sample_types = 2,
		                      .sample_types = (Pprof__ValueType *[]){ &count, &weight } });
	}
}

static void put_header(Writer *writer)
{
	const OpSide *side = &writer->profile->sides[OP_SIDE_NEW];
	Pprof__ValueType first = weight_type(writer, &writer->profile->events[0]);
	const OpEventTotal *total = &side->events[0];
	g_autofree char *health =
		g_strdup_printf("samples: %" G_GUINT64_FORMAT ", lost: %" G_GUINT64_FORMAT
	                        ", truncated: %" G_GUINT64_FORMAT,
	                        side->health.samples, side->health.lost, side->health.truncated);
	gint64 comment = string_index(writer, health);

	put(writer, (Pprof__Profile){
			    .start_time = side->start,
			    .duration = side->end - side->start,
			    .period_type = &first,
			    .period = llround(total->amount.weight / MAX(total->samples, 1)),
			    .n_comments = 1,
			    .comments = &comment,
			    .default_sample_type = first.type,
		    });
}

static void put_mapping(Writer *writer, const OpProfileImage *image, Pprof__Mapping *mapping)
{
	const OpIdentity *identity = &image->info.identity;
	g_autofree char *build_id =
		identity->kind == OP_IDENTITY_BUILD_ID ? op_identity_to_string(identity) : NULL;

	mapping->base.descriptor = &pprof__mapping__descriptor;
	mapping->id = image->index + 1;
	mapping->path = string_index(writer, image->info.path);
	mapping->build_id = string_index(writer, build_id);
	/* Otherwise pprof would take names from whatever file has that path now. */
	mapping->has_functions = mapping->has_files = TRUE;
	mapping->has_lines = mapping->has_inlines = TRUE;
	put(writer, (Pprof__Profile){ .n_mappings = 1, .mappings = &mapping });
}

/* Each image is mapped, by whole pages, at the addresses that its own symbols have. */
static void put_mappings(Writer *writer)
{
	const OpProfile *profile = writer->profile;
	const OpProfileImage *program = profile->applications[0]->image;
	g_autofree Pprof__Mapping *mappings = g_new0(Pprof__Mapping, profile->image_count);
	const guint64 page_mask = 4095;

	for (guint i = 0; i < profile->location_count; i++) {
		const OpLocation *location = &profile->locations[i];
		const OpProfileImage *image = location->function->image;
		Pprof__Mapping *mapping = &mappings[image->index];

		if (!mapping->limit || location->address < mapping->start) {
			mapping->start = location->address & ~page_mask;
			if (image->info.kind == OP_IMAGE_FILE)
				mapping->offset = location->offset & ~page_mask;
		}
		mapping->limit = MAX(mapping->limit, (location->address | page_mask) + 1);
	}
	put_mapping(writer, program, &mappings[program->index]);
	for (guint i = 0; i < profile->image_count; i++) {
		if (profile->images[i] != program && profile->images[i]->symbols &&
		    mappings[i].limit)
			put_mapping(writer, profile->images[i], &mappings[i]);
	}
}

static guint function_hash(gconstpointer data)
{
	const FunctionKey *key = data;

	return key->function->index * 31 + g_direct_hash(key->file);
}

static gboolean function_equal(gconstpointer first, gconstpointer second)
{
	const FunctionKey *a = first, *b = second;

	return a->function == b->function && a->file == b->file;
}

static guint function_id(Writer *writer, const OpLocation *location)
{
	const OpFunction *function = location->function;
	FunctionKey key = { function, location->file, g_hash_table_size(writer->functions) + 1 };
	const FunctionKey *known = g_hash_table_lookup(writer->functions, &key);

	if (known)
		return known->id;
	g_hash_table_add(writer->functions, g_memdup2(&key, sizeof(key)));

	Pprof__Function entry = PPROF__FUNCTION__INIT;
	OpSourceFrame start = op_function_source(function);

	entry.id = key.id;
	entry.name = string_index(writer, function->name);
	/* pprof takes a name that equals its linkage name for C++, and cuts out the brackets. */
	if (function->symbol && !function->is_inlined &&
	    !strpbrk(function->symbol->linkage_name, "<(["))
		entry.linkage_name = string_index(writer, function->symbol->linkage_name);
	entry.file = string_index(writer, location->file);
	entry.first_line = start.file == location->file && !function->is_inlined ? start.line : 0;
	put(writer,
	    (Pprof__Profile){ .n_functions = 1, .functions = (Pprof__Function *[]){ &entry } });
	return key.id;
}

/* Writes the location of `node`, with a line for it and for each caller that it is inlined into. */
static Written put_location(Writer *writer, guint32 node)
{
	const OpProfile *profile = writer->profile;
	const OpLocation *location = &profile->locations[profile->nodes[node].location];
	const OpProfileImage *image = location->function->image;
	g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
	Pprof__Location entry = PPROF__LOCATION__INIT;

	entry.id = ++writer->location_count;
	entry.mapping_id = image->symbols ? image->index + 1 : 0;
	entry.address = location->address;
	do {
		Pprof__Line line = PPROF__LINE__INIT;

		location = &profile->locations[profile->nodes[node].location];
		line.function_id = function_id(writer, location);
		line.line = location->line;
		g_ptr_array_add(lines, g_memdup2(&line, sizeof(line)));
		node = profile->nodes[node].parent;
	} while (location->function->is_inlined && node != OP_NO_NODE);
	entry.n_lines = lines->len;
	entry.lines = (Pprof__Line **)lines->pdata;
	put(writer,
	    (Pprof__Profile){ .n_locations = 1, .locations = (Pprof__Location *[]){ &entry } });
	return (Written){ entry.id, lines->len };
}

static void list_locations(Writer *writer, guint32 node, GArray *ids)
{
	const OpProfileNode *nodes = writer->profile->nodes;

	g_array_set_size(ids, 0);
	while (node != OP_NO_NODE) {
		Written *written = &writer->locations[nodes[node].location];

		if (!written->id)
			*written = put_location(writer, node);
		g_array_append_vals(ids, &(guint64){ written->id }, 1);
		for (guint i = 0; i < written->depth && node != OP_NO_NODE; i++)
			node = nodes[node].parent;
	}
}

static void add_label(Writer *writer, const char *key, const char *text, guint32 number)
{
	Labels *labels = &writer->labels;
	Pprof__Label *label = &labels->items[labels->count];

	if (text ? !*text : !number || number == OP_ANY)
		return;
	pprof__label__init(label);
	label->key = string_index(writer, key);
	label->text = string_index(writer, text);
	label->number = number;
	labels->pointers[labels->count++] = label;
}

static void set_labels(Writer *writer, const OpContext *context)
{
	const OpProfileThread *thread = &writer->profile->threads[context->thread];

	writer->labelled = context;
	writer->labels.count = 0;
	add_label(writer, "program", writer->profile->applications[context->application]->name, 0);
	add_label(writer, "comm", thread->comm, 0);
	add_label(writer, "host", thread->host, 0);
	add_label(writer, "pid", NULL, thread->pid);
	add_label(writer, "tid", NULL, thread->tid);
}

static void put_sample(Writer *writer, const OpRow *row, GArray *ids)
{
	const OpProfile *profile = writer->profile;
	const OpContext *context = &profile->contexts[row->context];
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	gint64 values[2 * OP_MAX_PROFILE_EVENTS];

	list_locations(writer, row->node, ids);
	sample.n_location_ids = ids->len;
	sample.location_ids = (guint64 *)ids->data;

	sample.n_values = 2 * profile->event_count;
	sample.values = memset(values, 0, sample.n_values * sizeof(*values));
	values[2 * context->event] = row->amount.count;
	values[2 * context->event + 1] = llround(row->amount.weight);

	if (context != writer->labelled)
		set_labels(writer, context);
	sample.n_labels = writer->labels.count;
	sample.labels = writer->labels.pointers;
	put(writer, (Pprof__Profile){ .n_samples = 1, .samples = (Pprof__Sample *[]){ &sample } });
}

static gboolean write_pprof(const OpProfile *profile, const OpView *view G_GNUC_UNUSED, FILE *out,
                            GError **error)
{
	g_autoptr(GByteArray) pending = g_byte_array_new();
	g_autoptr(GHashTable) strings =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) functions =
		g_hash_table_new_full(function_hash, function_equal, g_free, NULL);
	g_autofree Written *locations = g_new0(Written, profile->location_count);
	g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(guint64));
	Writer writer = { profile, out, { 0 }, pending, strings, functions, locations };

	if (deflateInit2(&writer.gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
	                 Z_DEFAULT_STRATEGY) != Z_OK)
		return op_fail(error, "There is not enough memory to compress the profile.");
	string_index(&writer, "");
	put_sample_types(&writer);
	put_header(&writer);
	put_mappings(&writer);
	for (guint i = 0; i < profile->row_count; i++)
		put_sample(&writer, op_profile_row_with_stack(profile, i), ids);
	compress_pending(&writer, Z_FINISH);
	deflateEnd(&writer.gzip);
	return TRUE;
}

const OpFormat op_format_pprof = {
	.name = "pprof",
	.flags = OP_FORMAT_BINARY,
	.needs = { OP_STACKS_WHOLE, OP_GRAIN_ADDRESS, .inlines = TRUE, .lines = TRUE,
	           .threads = TRUE },
	.write = write_pprof,
};
