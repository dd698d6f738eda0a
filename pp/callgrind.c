/*
 * Callgrind's format. Its readers take a function's inclusive cost to be the sum of the calls to
 * it, so only the outermost call of each function in a stack carries the stack's cost.
 */
#include <stdlib.h>

#include "libop/base/text.h"
#include "pp/format.h"
#include "pp/output.h"
#include "pp/set.h"

#define NO_CALLEE G_MAXUINT32

/* The own cost of a place, or the cost of the calls from there to one function. */
typedef struct {
	guint32 caller;   /* a function; past the last, an application */
	guint32 location; /* unused for an application */
	guint32 callee;   /* a function, or NO_CALLEE */
	guint64 samples;  /* that passed here, which stand in for the number of calls */
	guint64 costs[];  /* by event */
} Cost;

typedef struct {
	const OpProfile *profile;
	OpSet costs;
	GString *text;
	GHashTable *files, *objects; /* name -> the number that stands for it */
	gboolean *is_function_named;
	const char *file; /* of the lines that are being written */
} Writer;

static int compare_costs(gconstpointer first, gconstpointer second)
{
	const Cost *a = first, *b = second;

	if (a->caller != b->caller)
		return a->caller < b->caller ? -1 : 1;
	if (a->location != b->location)
		return a->location < b->location ? -1 : 1;
	return (a->callee < b->callee) - (a->callee > b->callee);
}

static guint32 find_cost(Writer *writer, guint32 caller, guint32 location, guint32 callee)
{
	return op_set_intern(&writer->costs, &(Cost){ caller, location, callee });
}

static guint32 cost_at(Writer *writer, guint32 node, guint32 callee)
{
	return find_cost(writer, op_node_function(writer->profile, node)->index,
	                 writer->profile->nodes[node].location, callee);
}

/* `calls` remembers, by node, the cost of the call that leads to it: its index plus 1. */
static void add_row(Writer *writer, guint index, guint32 *calls, guint *entered, GArray *path)
{
	const OpProfile *profile = writer->profile;
	const OpRow *row = op_profile_row_with_stack(profile, index);
	const OpContext *context = &profile->contexts[row->context];
	Cost *own = op_set_at(&writer->costs, cost_at(writer, row->node, NO_CALLEE));

	own->costs[context->event] += row->amount.count;
	g_array_set_size(path, 0);
	for (guint32 node = row->node; node != OP_NO_NODE; node = profile->nodes[node].parent)
		g_array_append_val(path, node);
	for (guint i = path->len; i-- > 0;) {
		guint32 node = g_array_index(path, guint32, i);
		guint32 parent = profile->nodes[node].parent;
		guint32 callee = op_node_function(profile, node)->index;

		if (parent == OP_NO_NODE)
			calls[node] = 1 + find_cost(writer,
			                            profile->function_count + context->application,
			                            0, callee);
		else if (!calls[node])
			calls[node] = 1 + cost_at(writer, parent, callee);

		Cost *call = op_set_at(&writer->costs, calls[node] - 1);

		call->samples += row->amount.count;
		if (entered[callee] != index + 1)
			call->costs[context->event] += row->amount.count;
		entered[callee] = index + 1;
	}
}

static void add_rows(Writer *writer)
{
	g_autofree guint32 *calls = g_new0(guint32, writer->profile->node_count);
	g_autofree guint *entered = g_new0(guint, writer->profile->function_count);
	g_autoptr(GArray) path = g_array_new(FALSE, FALSE, sizeof(guint32));

	for (guint i = 0; i < writer->profile->row_count; i++)
		add_row(writer, i, calls, entered, path);
	op_set_seal(&writer->costs);
}

/* A name is spelled out only the first time that its number appears. */
static void append_name(Writer *writer, const char *key, guint number, const char *name)
{
	g_string_append_printf(writer->text, "%s=(%u)", key, number);
	if (name)
		op_text_append(g_string_append_c(writer->text, ' '), *name ? name : "???", NULL);
	g_string_append_c(writer->text, '\n');
}

static void append_path(Writer *writer, GHashTable *known, const char *key, const char *path)
{
	path = path ? path : "";

	guint number = GPOINTER_TO_UINT(g_hash_table_lookup(known, path));

	if (!number)
		g_hash_table_insert(known, (gpointer)path,
		                    GUINT_TO_POINTER(g_hash_table_size(known) + 1));
	append_name(writer, key, number ? number : g_hash_table_size(known), number ? NULL : path);
}

/* Writes a function's object, file and name under these three keys. Returns where it begins. */
static OpSourceFrame append_function(Writer *writer, guint32 index, const char *const keys[3])
{
	const OpFunction *function = writer->profile->functions[index];
	OpSourceFrame start = op_function_source(function);

	append_path(writer, writer->objects, keys[0], function->image->info.path);
	append_path(writer, writer->files, keys[1], start.file);
	append_name(writer, keys[2], index + 1,
	            writer->is_function_named[index] ? NULL : function->name);
	writer->is_function_named[index] = TRUE;
	return start;
}

static void begin_caller(Writer *writer, guint32 caller)
{
	const OpProfile *profile = writer->profile;

	g_string_append_c(writer->text, '\n');
	if (caller < profile->function_count) {
		writer->file =
			append_function(writer, caller, (const char *[]){ "ob", "fl", "fn" }).file;
		return;
	}

	const OpApplication *application = profile->applications[caller - profile->function_count];
	g_autofree char *name = g_strdup_printf("[program %s]", application->name);

	append_path(writer, writer->objects, "ob", application->image->info.path);
	append_path(writer, writer->files, "fl", NULL);
	append_name(writer, "fn", caller + 1, name);
	writer->file = NULL;
}

static void append_cost(Writer *writer, const Cost *cost)
{
	const OpProfile *profile = writer->profile;
	OpLocation place = { 0 };

	if (cost->caller < profile->function_count)
		place = profile->locations[cost->location];
	if (place.file && place.file != writer->file) {
		append_path(writer, writer->files, "fi", place.file);
		writer->file = place.file;
	}
	if (cost->callee != NO_CALLEE) {
		const OpSymbol *symbol = profile->functions[cost->callee]->symbol;
		OpSourceFrame start = append_function(writer, cost->callee,
		                                      (const char *[]){ "cob", "cfi", "cfn" });

		g_string_append_printf(
			writer->text, "calls=%" G_GUINT64_FORMAT " 0x%" G_GINT64_MODIFIER "x %u\n",
			MAX(cost->samples, 1), symbol ? symbol->address : 0, start.line);
	}
	g_string_append_printf(writer->text, "0x%" G_GINT64_MODIFIER "x %u", place.address,
	                       place.line);
	for (guint i = 0; i < profile->event_count; i++)
		g_string_append_printf(writer->text, " %" G_GUINT64_FORMAT, cost->costs[i]);
	g_string_append_c(writer->text, '\n');
}

static void append_header(GString *text, const OpProfile *profile)
{
	const OpSide *side = &profile->sides[OP_SIDE_NEW];
	const OpRunInfo *run = side->runs->pdata[0];
	g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	g_string_append(text, "# callgrind format\nversion: 1\ncreator: " PACKAGE_STRING "\ncmd: ");
	op_text_append(text, run->scope, NULL);
	g_string_append_printf(text,
	                       "\ndesc: Lost samples: %" G_GUINT64_FORMAT
	                       "\ndesc: Truncated stacks: %" G_GUINT64_FORMAT
	                       "\npositions: instr line\nevents:",
	                       side->health.lost, side->health.truncated);
	for (guint i = 0; i < profile->event_count; i++) {
		g_autofree char *word = g_strcanon(g_strdup(profile->events[i].name),
		                                   G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS, '_');

		g_string_append_printf(text, " %s", word);
		/* One event may be counted under two masks. */
		if (!g_hash_table_add(names, g_steal_pointer(&word)))
			g_string_append_printf(text, "_%u", i);
	}
	g_string_append(text, "\nsummary:");
	for (guint i = 0; i < profile->event_count; i++)
		g_string_append_printf(text, " %" G_GUINT64_FORMAT, side->events[i].amount.count);
	g_string_append_c(text, '\n');
}

static gboolean write_callgrind(const OpProfile *profile, const OpView *view G_GNUC_UNUSED,
                                FILE *out, GError **error G_GNUC_UNUSED)
{
	OpSet costs = { .item_size = sizeof(Cost) + profile->event_count * sizeof(guint64),
		        .key_size = offsetof(Cost, callee) + sizeof(guint32) };
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(GHashTable) files = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) objects = g_hash_table_new(g_str_hash, g_str_equal);
	g_autofree gboolean *is_named = g_new0(gboolean, profile->function_count);
	Writer writer = { profile, costs, text, files, objects, is_named };

	add_rows(&writer);
	if (writer.costs.count)
		qsort(writer.costs.items, writer.costs.count, costs.item_size, compare_costs);
	append_header(text, profile);
	for (guint i = 0; i < writer.costs.count; i++) {
		const Cost *cost = op_set_at(&writer.costs, i);

		if (!i || ((const Cost *)op_set_at(&writer.costs, i - 1))->caller != cost->caller)
			begin_caller(&writer, cost->caller);
		append_cost(&writer, cost);
		op_flush_text(text, out);
	}
	op_set_clear(&writer.costs);
	return TRUE;
}

const OpFormat op_format_callgrind = {
	.name = "callgrind",
	.needs = { OP_STACKS_WHOLE, OP_GRAIN_ADDRESS, .lines = TRUE },
	.write = write_callgrind,
};
