/* The profile as JSON: tables that refer to one another by index. */
#include <math.h>
#include <yajl/yajl_gen.h>

#include "pp/format.h"
#include "pp/output.h"
#include "pp/print.h"

#define LAYOUT_VERSION 1
#define CHUNK (64 * 1024)

typedef struct {
	const OpProfile *profile;
	const OpView *view;
	yajl_gen json;
	FILE *out;
	GString *text; /* not yet written */
	GString *scratch;
	/* By function, then by event. */
	guint64 *self;
	guint64 *total;
} Writer;

typedef void WriteItem(Writer *writer, guint index);

static void print(void *text, const char *piece, size_t size)
{
	op_append_bytes(text, piece, size);
}

/* yajl's own integers go through sprintf, which is slow for millions of them. */
static void put_integer(Writer *writer, guint64 number)
{
	op_append_count(g_string_truncate(writer->scratch, 0), number);
	yajl_gen_number(writer->json, writer->scratch->str, writer->scratch->len);
}

static void put_key(Writer *writer, const char *key)
{
	yajl_gen_string(writer->json, (const guchar *)key, strlen(key));
}

static void put_text(Writer *writer, const char *key, const char *text)
{
	put_key(writer, key);
	if (!text) {
		yajl_gen_null(writer->json);
		return;
	}
	op_text_append(g_string_truncate(writer->scratch, 0), text, NULL);
	put_key(writer, writer->scratch->str);
}

static void put_number(Writer *writer, const char *key, guint64 number)
{
	put_key(writer, key);
	put_integer(writer, number);
}

/* An index or an id, which is null where the model has none. */
static void put_id(Writer *writer, const char *key, guint32 id)
{
	if (id == OP_ANY)
		put_text(writer, key, NULL);
	else
		put_number(writer, key, id);
}

static void put_flag(Writer *writer, const char *key, gboolean flag)
{
	put_key(writer, key);
	yajl_gen_bool(writer->json, flag);
}

static void put_amount(Writer *writer, OpAmount amount)
{
	put_number(writer, "count", amount.count);
	put_number(writer, "weight", llround(amount.weight));
}

static void put_counts(Writer *writer, const char *key, const guint64 *counts, guint function)
{
	guint events = writer->profile->event_count;

	put_key(writer, key);
	yajl_gen_array_open(writer->json);
	for (guint i = 0; i < events; i++)
		put_integer(writer, counts[(gsize)function * events + i]);
	yajl_gen_array_close(writer->json);
}

static void put_table(Writer *writer, const char *key, guint count, WriteItem *write_item)
{
	put_key(writer, key);
	yajl_gen_array_open(writer->json);
	for (guint i = 0; i < count; i++) {
		yajl_gen_map_open(writer->json);
		write_item(writer, i);
		yajl_gen_map_close(writer->json);
		if (writer->text->len >= CHUNK)
			op_flush_text(writer->text, writer->out);
	}
	yajl_gen_array_close(writer->json);
}

static void put_event(Writer *writer, guint index)
{
	const OpEventInfo *event = &writer->profile->events[index];

	put_text(writer, "name", event->name);
	put_number(writer, "unit_mask", event->unit_mask);
	put_text(writer, "unit",
	         event->unit == OP_UNIT_NANOSECONDS         ? "nanoseconds"
	         : event->unit == OP_UNIT_WAIT_MICROSECONDS ? "microseconds"
	                                                    : "events");
	put_amount(writer, writer->profile->sides[OP_SIDE_NEW].events[index].amount);
}

static void put_image(Writer *writer, guint index)
{
	const OpProfileImage *image = writer->profile->images[index];
	const OpIdentity *identity = &image->info.identity;
	g_autofree char *build_id =
		identity->kind == OP_IDENTITY_BUILD_ID ? op_identity_to_string(identity) : NULL;

	put_text(writer, "path", image->info.path);
	put_text(writer, "build_id", build_id);
	put_flag(writer, "kernel", image->is_kernel);
}

static void put_program(Writer *writer, guint index)
{
	const OpApplication *application = writer->profile->applications[index];

	put_text(writer, "name", application->name);
	put_number(writer, "image", application->image->index);
}

static void put_thread(Writer *writer, guint index)
{
	const OpProfileThread *thread = &writer->profile->threads[index];

	put_text(writer, "host", thread->host);
	put_text(writer, "comm", thread->comm);
	put_id(writer, "pid", thread->pid);
	put_id(writer, "tid", thread->tid);
}

static void put_function(Writer *writer, guint index)
{
	const OpFunction *function = writer->profile->functions[index];
	const OpSymbol *symbol = function->is_inlined ? NULL : function->symbol;
	/* As text, because many readers hold numbers in doubles. */
	g_autofree char *address =
		symbol ? g_strdup_printf("0x%" G_GINT64_MODIFIER "x", symbol->address) : NULL;

	put_text(writer, "name", function->name);
	put_text(writer, "linkage_name", symbol && symbol->is_named ? symbol->linkage_name : NULL);
	put_number(writer, "image", function->image->index);
	put_text(writer, "address", address);
	put_flag(writer, "inlined", function->is_inlined);
	if (writer->view->debug_info) {
		OpSourceFrame start = op_function_source(function);

		put_text(writer, "file", start.file);
		put_id(writer, "line", start.file ? start.line : OP_ANY);
	}
	put_counts(writer, "self", writer->self, index);
	put_counts(writer, "total", writer->total, index);
}

static void put_frame(Writer *writer, guint index)
{
	guint32 parent = writer->profile->nodes[index].parent;

	put_number(writer, "function", op_node_function(writer->profile, index)->index);
	put_id(writer, "caller", parent == OP_NO_NODE ? OP_ANY : parent);
}

static void put_sample(Writer *writer, guint index)
{
	const OpRow *row = &writer->profile->rows[index];
	const OpContext *context = &writer->profile->contexts[row->context];

	put_number(writer, "frame", row->node);
	put_number(writer, "event", context->event);
	put_number(writer, "program", context->application);
	put_id(writer, "thread", context->thread);
	put_amount(writer, row->amount);
}

static void put_health(Writer *writer)
{
	const OpHealth *health = &writer->profile->sides[OP_SIDE_NEW].health;

	put_key(writer, "health");
	yajl_gen_map_open(writer->json);
	put_number(writer, "samples", health->samples);
	put_number(writer, "lost", health->lost);
	put_number(writer, "truncated", health->truncated);
	yajl_gen_map_close(writer->json);
}

/* A function that is in a stack several times counts once. */
static void add_up(Writer *writer)
{
	const OpProfile *profile = writer->profile;
	g_autofree guint *last_row = g_new0(guint, profile->function_count);

	for (guint i = 0; i < profile->row_count; i++) {
		const OpRow *row = op_profile_row_with_stack(profile, i);
		guint event = profile->contexts[row->context].event;

		for (guint32 node = row->node; node != OP_NO_NODE;
		     node = profile->nodes[node].parent) {
			gsize function = op_node_function(profile, node)->index;
			gsize cell = function * profile->event_count + event;

			if (node == row->node)
				writer->self[cell] += row->amount.count;
			if (last_row[function] != i + 1)
				writer->total[cell] += row->amount.count;
			last_row[function] = i + 1;
		}
	}
}

static gboolean write_json(const OpProfile *profile, const OpView *view, FILE *out,
                           GError **error G_GNUC_UNUSED)
{
	const OpSide *side = &profile->sides[OP_SIDE_NEW];
	gsize cells = (gsize)profile->function_count * profile->event_count;
	g_autofree guint64 *self = g_new0(guint64, cells);
	g_autofree guint64 *total = g_new0(guint64, cells);
	g_autoptr(GString) scratch = g_string_new(NULL);
	g_autoptr(GString) text = g_string_new(NULL);
	Writer writer = { profile, view, yajl_gen_alloc(NULL), out, text, scratch, self, total };

	add_up(&writer);
	yajl_gen_config(writer.json, yajl_gen_print_callback, print, text);
	yajl_gen_map_open(writer.json);
	put_number(&writer, "version", LAYOUT_VERSION);
	put_number(&writer, "start_us", side->start / 1000);
	put_number(&writer, "end_us", side->end / 1000);
	put_health(&writer);
	put_table(&writer, "events", profile->event_count, put_event);
	put_table(&writer, "images", profile->image_count, put_image);
	put_table(&writer, "programs", profile->application_count, put_program);
	put_table(&writer, "threads", profile->thread_count, put_thread);
	put_table(&writer, "functions", profile->function_count, put_function);
	put_table(&writer, "frames", profile->node_count, put_frame);
	put_table(&writer, "samples", profile->row_count, put_sample);
	yajl_gen_map_close(writer.json);
	yajl_gen_free(writer.json);
	op_flush_text(g_string_append_c(text, '\n'), out);
	return TRUE;
}

const OpFormat op_format_json = {
	.name = "json",
	.needs = { OP_STACKS_WHOLE, OP_GRAIN_FUNCTION, .threads = TRUE },
	.write = write_json,
};
