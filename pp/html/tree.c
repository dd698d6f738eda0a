/*
 * The page's call tree. The profile's own is shared by all programs and keeps the two sides of a
 * differential apart, so it is split by program and merged by function on the way out.
 *
 * Most frames of deep stacks have one callee and no samples of their own, so a node of the page is
 * a run of frames that ends where that stops. Frames go out in preorder, one number each. A
 * function calls few others, so a frame names its function by its place among its caller's callees
 * so far.
 */
#include <stdlib.h>
#include <string.h>

#include "pp/html/encode.h"

/* As profile.js has them. */
enum kind {
	KIND_PROGRAM,
	KIND_OWN,
	KIND_LIBRARY,
	KIND_KERNEL,
	KIND_GENERATED,
	KIND_MARKER
};
enum {
	HAS_SIBLING = 1,
	HAS_CHILD = 2,
	RUNS_ON = 4,
	FLAG_BITS = 3
};

enum state {
	STATE_UNREACHED, /* also once it is written, for the next program */
	STATE_CALLER,
	STATE_SAMPLED
};

typedef struct {
	const char *name;
	const char *image;
	enum kind kind;
	gboolean is_inlined;
	guint32 *number; /* where its place in the page's list is kept */
} Entry;

typedef struct {
	guint32 function;
	guint32 node;
} Child;

typedef struct {
	const OpProfile *profile;
	OpPageData *data;
	guint32 *function_numbers;
	guint32 *program_numbers; /* by application */
	guint32 entry_count;
	GHashTable **callees; /* by function: the callee's number to its place, from 1 */

	/* By node of the profile, for the program in hand. One more node stands for the program. */
	guint32 *first_child;
	guint32 *link;   /* its next sibling; once it is written, its number in the page */
	guint8 *states;  /* enum state */
	GArray *pending; /* Child: the siblings at each level of the descent */
	guint32 written;
} Encoder;

static enum kind kind_of(const OpFunction *function, const gboolean *is_program)
{
	if (function->is_marker)
		return KIND_MARKER;
	if (function->image->is_kernel)
		return KIND_KERNEL;
	if (function->image->info.kind != OP_IMAGE_FILE)
		return KIND_GENERATED;
	return is_program[function->image->index] ? KIND_OWN : KIND_LIBRARY;
}

static guint32 peer_of(const OpProfile *profile, guint32 function)
{
	return profile->side_count > 1 ? profile->functions[function]->peer : function;
}

static int compare_entries(gconstpointer first, gconstpointer second)
{
	const Entry *a = first, *b = second;
	int order = (b->kind == KIND_PROGRAM) - (a->kind == KIND_PROGRAM);

	return order ? order : strcmp(a->name, b->name);
}

/* Programs first, each part by name: the order in which the graph draws siblings. */
static GArray *list_entries(const Encoder *encoder)
{
	const OpProfile *profile = encoder->profile;
	g_autofree gboolean *is_program = g_new0(gboolean, profile->image_count);
	GArray *entries = g_array_new(FALSE, FALSE, sizeof(Entry));

	for (guint i = 0; i < profile->application_count; i++) {
		const OpApplication *application = profile->applications[i];
		Entry entry = { application->name, "", KIND_PROGRAM, FALSE,
			        &encoder->program_numbers[i] };

		is_program[application->image->index] = TRUE;
		g_array_append_val(entries, entry);
	}
	for (guint i = 0; i < profile->function_count; i++) {
		const OpFunction *function = profile->functions[i];
		Entry entry = { function->name,
			        function->is_marker ? "" : function->image->base_name,
			        kind_of(function, is_program), function->is_inlined,
			        &encoder->function_numbers[i] };

		if (peer_of(profile, i) == i)
			g_array_append_val(entries, entry);
	}
	g_array_sort(entries, compare_entries);
	return entries;
}

/* Number 0 is the root's. Programs of one name share a number. */
static void encode_functions(Encoder *encoder)
{
	g_autoptr(GArray) entries = list_entries(encoder);
	guint32 count = 0;

	for (guint i = 0; i < entries->len; i++) {
		const Entry *entry = &g_array_index(entries, Entry, i);

		if (!i || entry->kind != KIND_PROGRAM || compare_entries(entry - 1, entry)) {
			op_page_number(encoder->data, 1 + (entry->kind << 1 | !!entry->is_inlined));
			op_page_text(encoder->data, entry->name);
			op_page_text(encoder->data, entry->image);
			count++;
		}
		*entry->number = count;
	}
	op_page_number(encoder->data, 0);
	encoder->entry_count = count + 1;
	for (guint i = 0; i < encoder->profile->function_count; i++)
		encoder->function_numbers[i] =
			encoder->function_numbers[peer_of(encoder->profile, i)];
}

/* Returns the number of the page's node, if the frame is its last. */
static guint32 encode_frame(Encoder *encoder, guint32 caller, guint32 function, guint flags)
{
	if (!encoder->callees[caller])
		encoder->callees[caller] = g_hash_table_new(NULL, NULL);

	GHashTable *known = encoder->callees[caller];
	guint place = GPOINTER_TO_UINT(g_hash_table_lookup(known, GUINT_TO_POINTER(function)));
	op_page_number(encoder->data, (guint64)place << FLAG_BITS | flags);
	if (!place) {
		op_page_number(encoder->data, function);
		g_hash_table_insert(known, GUINT_TO_POINTER(function),
		                    GUINT_TO_POINTER(g_hash_table_size(known) + 1));
	}
	return encoder->written += flags != RUNS_ON;
}

static int compare_children(const void *a, const void *b)
{
	return (int)((const Child *)a)->function - (int)((const Child *)b)->function;
}

static Child *pending_at(const Encoder *encoder, guint index)
{
	return &g_array_index(encoder->pending, Child, index);
}

static void push_children(Encoder *encoder, guint32 parent)
{
	encoder->states[parent] = STATE_UNREACHED;
	for (guint32 node = encoder->first_child[parent]; node != OP_NO_NODE;
	     node = encoder->link[node]) {
		Child child = {
			encoder->function_numbers[op_node_function(encoder->profile, node)->index],
			node
		};

		g_array_append_val(encoder->pending, child);
	}
}

static gboolean has_one_function(const Encoder *encoder, guint first)
{
	for (guint i = first + 1; i < encoder->pending->len; i++) {
		if (pending_at(encoder, i)->function != pending_at(encoder, first)->function)
			return FALSE;
	}
	return TRUE;
}

/*
 * Writes the pending nodes from `first` on, those of one function as one, with all below them.
 * Where they continue a run, `run_flags` says whether that has a sibling.
 */
static void encode_siblings(Encoder *encoder, guint32 caller, guint first, guint run_flags)
{
	guint last = encoder->pending->len;

	if (last - first > 1)
		qsort(pending_at(encoder, first), last - first, sizeof(Child), compare_children);
	for (guint start = first, end = first; start < last; start = end) {
		guint32 function = pending_at(encoder, start)->function;
		gboolean has_rows = FALSE;

		for (; end < last && pending_at(encoder, end)->function == function; end++) {
			guint32 node = pending_at(encoder, end)->node;

			has_rows |= encoder->states[node] == STATE_SAMPLED;
			push_children(encoder, node);
		}

		guint flags = (end < last ? HAS_SIBLING : run_flags) |
		              (encoder->pending->len > last ? HAS_CHILD : 0);
		gboolean runs_on = !has_rows && has_one_function(encoder, last);
		guint32 number = encode_frame(encoder, caller, function, runs_on ? RUNS_ON : flags);
		for (guint i = start; i < end; i++)
			encoder->link[pending_at(encoder, i)->node] = number;
		encode_siblings(encoder, function, last, runs_on ? flags & HAS_SIBLING : 0);
	}
	g_array_set_size(encoder->pending, first);
}

/* Links `node` and its callers into the program's tree, as far as they are new to it. */
static void reach(Encoder *encoder, guint32 node)
{
	guint32 child = OP_NO_NODE;

	for (;;) {
		gboolean is_new = encoder->states[node] == STATE_UNREACHED;

		if (is_new) {
			encoder->states[node] = STATE_CALLER;
			encoder->first_child[node] = OP_NO_NODE;
		}
		if (child == OP_NO_NODE) {
			encoder->states[node] = STATE_SAMPLED;
		} else {
			encoder->link[child] = encoder->first_child[node];
			encoder->first_child[node] = child;
		}
		if (!is_new || node == encoder->profile->node_count)
			return;
		child = node;
		node = MIN(encoder->profile->nodes[node].parent, encoder->profile->node_count);
	}
}

/* While a program waits its turn, `row_nodes` chains its rows, by index plus 1. */
static void encode_programs(Encoder *encoder, guint32 *row_nodes)
{
	const OpProfile *profile = encoder->profile;
	g_autofree guint32 *chains = g_new0(guint32, profile->application_count + 1);
	guint32 last_program = 0;

	for (guint32 row = 0; row < profile->row_count; row++) {
		const OpContext *context = &profile->contexts[profile->rows[row].context];
		guint32 program = encoder->program_numbers[context->application];

		if (context->is_arc)
			continue;
		row_nodes[row] = chains[program];
		chains[program] = row + 1;
		last_program = MAX(last_program, program);
	}
	op_page_number(encoder->data, last_program ? HAS_CHILD : 0);
	for (guint32 program = 1; program <= last_program; program++) {
		if (!chains[program])
			continue;
		for (guint32 row = chains[program]; row; row = row_nodes[row - 1])
			reach(encoder, profile->rows[row - 1].node);
		encode_frame(encoder, 0, program,
		             HAS_CHILD | (program < last_program ? HAS_SIBLING : 0));
		push_children(encoder, profile->node_count);
		encode_siblings(encoder, program, 0, 0);
		for (guint32 row = chains[program], next; row; row = next) {
			next = row_nodes[row - 1];
			row_nodes[row - 1] = encoder->link[profile->rows[row - 1].node];
		}
	}
}

guint32 *op_page_encode_tree(OpPageData *data, const OpProfile *profile)
{
	g_autofree guint32 *function_numbers = g_new(guint32, profile->function_count);
	g_autofree guint32 *program_numbers = g_new(guint32, profile->application_count);
	g_autofree guint32 *first_child = g_new(guint32, profile->node_count + 1);
	g_autofree guint32 *link = g_new(guint32, profile->node_count + 1);
	g_autofree guint8 *states = g_new0(guint8, profile->node_count + 1);
	g_autoptr(GArray) pending = g_array_new(FALSE, FALSE, sizeof(Child));
	Encoder encoder = { profile,
		            data,
		            function_numbers,
		            program_numbers,
		            .first_child = first_child,
		            .link = link,
		            .states = states,
		            .pending = pending };
	guint32 *row_nodes = g_new0(guint32, profile->row_count);

	encode_functions(&encoder);
	encoder.callees = g_new0(GHashTable *, encoder.entry_count);
	encode_programs(&encoder, row_nodes);
	for (guint32 i = 0; i < encoder.entry_count; i++)
		g_clear_pointer(&encoder.callees[i], g_hash_table_unref);
	g_free(encoder.callees);
	return row_nodes;
}
