/*
 * opreport --tree: the stacks as a tree, from the programs down or from the sampled functions up.
 *
 * The whole tree can have millions of branches, of which few pass the threshold. So a first pass
 * adds each stack's weight to a counter for the hash of each of its prefixes. A counter is never
 * below its branch's weight, and the second pass builds only the branches whose counters pass.
 */
#include "pp/format.h"
#include "pp/output.h"
#include "pp/print.h"
#include "pp/set.h"

#define DEFAULT_THRESHOLD 0.5
#define COUNTERS (1 << 18)
#define HOT_PERCENT 5
#define COUNT_WIDTH 10

#define BOLD "\033[1m"
#define DIM "\033[2m"
#define RED "\033[31m"
#define YELLOW "\033[33m"
#define PLAIN "\033[0m"

/* An item is a function's index, or this plus an application's. */
#define PROGRAM 0x80000000U

typedef struct {
	guint32 parent;
	guint32 item;
	OpAmount total;
	double self;
	guint32 child; /* the first; as this and the next are 0 for none, branch 0 is the root */
	guint32 sibling;
	gboolean is_recursive;
} Branch;

typedef struct {
	guint32 item;
	gboolean is_recursive;
} Step;

typedef struct {
	const OpProfile *profile;
	const OpView *view;
	guint8 *focused; /* for each function, with --focus */
	guint32 *items;  /* for each location */
	Step *path;      /* from the root of the tree on */
	guint path_size;
	guint length;
	guint self_at; /* the step that was sampled */
	double *counters;
	OpSet branches;
	OpAmount whole;
	double least; /* weight */
} Tree;

static inline void push_step(Tree *tree, guint32 item)
{
	if (tree->length > 0 && tree->path[tree->length - 1].item == item) {
		tree->path[tree->length - 1].is_recursive = TRUE;
		return;
	}
	if (tree->length == tree->path_size) {
		tree->path_size = 2 * tree->path_size + 64;
		tree->path = g_renew(Step, tree->path, tree->path_size);
	}
	tree->path[tree->length++] = (Step){ item };
}

/* Returns the first step of the path; with --focus, the tree is rooted at the first match. */
static guint trace_row(Tree *tree, const OpRow *row)
{
	const OpProfile *profile = tree->profile;
	guint first = 0;

	tree->length = 0;
	for (guint32 node = row->node; node != OP_NO_NODE; node = profile->nodes[node].parent)
		push_step(tree, tree->items[profile->nodes[node].location]);
	if (!tree->view->inverted) {
		if (!tree->focused)
			push_step(tree, PROGRAM | profile->contexts[row->context].application);
		for (guint i = 0, j = tree->length - 1; i < j; i++, j--) {
			Step step = tree->path[i];

			tree->path[i] = tree->path[j];
			tree->path[j] = step;
		}
	}
	tree->self_at = tree->view->inverted ? 0 : tree->length - 1;
	while (tree->focused && first < tree->length && !tree->focused[tree->path[first].item])
		first++;
	return first;
}

static void count_prefixes(Tree *tree, const OpRow *row)
{
	guint64 hash = 1;

	for (guint i = trace_row(tree, row); i < tree->length; i++) {
		hash = op_hash_step(hash, tree->path[i].item);
		tree->counters[hash % COUNTERS] += row->amount.weight;
	}
}

static Branch *branch_at(const Tree *tree, guint32 index)
{
	return OP_ITEM(&tree->branches, Branch, index);
}

static void add_branches(Tree *tree, const OpRow *row)
{
	guint64 hash = 1;
	guint32 index = 0;

	for (guint i = trace_row(tree, row); i < tree->length; i++) {
		hash = op_hash_step(hash, tree->path[i].item);
		if (tree->counters[hash % COUNTERS] < tree->least)
			return;
		index = op_set_intern(&tree->branches, &(Branch){ index, tree->path[i].item });

		Branch *branch = branch_at(tree, index);
		op_amount_add(&branch->total, row->amount);
		branch->self += i == tree->self_at ? row->amount.weight : 0;
		branch->is_recursive |= tree->path[i].is_recursive;
	}
}

static void visit_rows(Tree *tree, guint event, void (*visit)(Tree *, const OpRow *))
{
	const OpProfile *profile = tree->profile;

	for (guint i = 0; i < profile->row_count; i++) {
		const OpRow *row = op_profile_row_with_stack(profile, i);

		if (profile->contexts[row->context].event == event)
			visit(tree, row);
	}
}

static const char *name_of(const Tree *tree, const Branch *branch)
{
	return branch->item & PROGRAM ? tree->profile->applications[branch->item & ~PROGRAM]->name
	                              : tree->profile->functions[branch->item]->name;
}

static int compare_branches(const void *a, const void *b, void *data)
{
	const Tree *tree = data;
	const Branch *first = branch_at(tree, *(const guint32 *)a);
	const Branch *second = branch_at(tree, *(const guint32 *)b);

	if (first->total.weight != second->total.weight)
		return first->total.weight < second->total.weight ? -1 : 1;
	return strcmp(name_of(tree, second), name_of(tree, first));
}

/* Linking from the lightest on leaves each list of children with its heaviest first. */
static void link_branches(Tree *tree)
{
	g_autoptr(GArray) order = g_array_new(FALSE, FALSE, sizeof(guint32));

	op_set_seal(&tree->branches);
	for (guint32 i = 1; i < tree->branches.count; i++) {
		if (branch_at(tree, i)->total.weight >= tree->least)
			g_array_append_val(order, i);
	}
	g_array_sort_with_data(order, compare_branches, tree);
	for (guint i = 0; i < order->len; i++) {
		guint32 index = g_array_index(order, guint32, i);
		Branch *branch = branch_at(tree, index);

		branch->sibling = branch_at(tree, branch->parent)->child;
		branch_at(tree, branch->parent)->child = index;
	}
}

static void append_styled(const Tree *tree, GString *text, const char *style, const char *words)
{
	gboolean is_styled = tree->view->colour && *style;

	g_string_append(text, is_styled ? style : "");
	op_text_append(text, words, NULL);
	g_string_append(text, is_styled ? PLAIN : "");
}

static void append_share(const Tree *tree, GString *text, double weight, const char *hot_style)
{
	double percent = op_percent((OpAmount){ 0, weight }, tree->whole);
	char words[32];

	g_snprintf(words, sizeof(words), "%6.2f%% ", percent);
	append_styled(tree, text,
	              percent >= HOT_PERCENT ? hot_style
	              : percent > 0          ? ""
	                                     : DIM,
	              words);
}

/* A terminal cannot indent sixty levels: there, the indentation starts again with a number. */
static void append_indentation(const Tree *tree, GString *text, guint depth)
{
	guint levels = MAX(tree->view->columns / 8, 1);

	if (!tree->view->columns) {
		g_string_append_printf(text, "%*s", 2 * depth, "");
		return;
	}
	g_string_append(text, tree->view->colour ? DIM : "");
	if (depth >= levels)
		g_string_append_printf(text, "+%u ", depth - depth % levels);
	for (guint i = 0; i < depth % levels; i++)
		g_string_append(text, "| ");
	g_string_append(text, tree->view->colour ? PLAIN : "");
}

static void append_function(const Tree *tree, GString *text, const Branch *branch)
{
	const OpFunction *function = tree->profile->functions[branch->item];
	const Branch *parent = branch_at(tree, branch->parent);
	const OpProfileImage *outer =
		branch->parent == 0 ? NULL
		: parent->item & PROGRAM
			? tree->profile->applications[parent->item & ~PROGRAM]->image
			: tree->profile->functions[parent->item]->image;
	g_autoptr(GString) notes = g_string_new(function->is_inlined ? " [inlined]" : "");

	append_styled(tree, text, function->is_marker ? YELLOW : "", function->name);
	g_string_append(notes, branch->is_recursive ? " [recursive]" : "");
	if (function->image != outer && !function->is_marker)
		g_string_append_printf(notes, "  in %s",
		                       op_image_label(function->image, tree->view));
	if (tree->view->debug_info) {
		OpSourceFrame place = op_function_source(function);

		if (place.file)
			g_string_append_printf(notes, "  at %s:%u",
			                       op_file_label(place.file, tree->view), place.line);
	}
	append_styled(tree, text, notes->len ? DIM : "", notes->str);
}

static void append_branch(const Tree *tree, GString *text, const Branch *branch, guint depth)
{
	append_share(tree, text, branch->total.weight, BOLD);
	if (tree->view->inverted && depth > 0)
		g_string_append(text, "        ");
	else
		append_share(tree, text, branch->self, RED);
	g_string_append_printf(text, "%*" G_GUINT64_FORMAT "  ", COUNT_WIDTH, branch->total.count);
	append_indentation(tree, text, depth);
	if (branch->item & PROGRAM)
		append_styled(tree, text, BOLD, name_of(tree, branch));
	else
		append_function(tree, text, branch);
	op_fit_line(text, tree->view->columns);
	g_string_append_c(text, '\n');
}

static void write_branches(const Tree *tree, GString *text, FILE *out)
{
	guint32 index = branch_at(tree, 0)->child;
	guint depth = 0;

	while (index != 0) {
		const Branch *branch = branch_at(tree, index);

		append_branch(tree, text, branch, depth);
		op_flush_text(text, out);
		if (branch->child) {
			index = branch->child;
			depth++;
			continue;
		}
		for (; !branch->sibling && branch->parent; depth--)
			branch = branch_at(tree, branch->parent);
		index = branch->sibling;
	}
}

static void write_event(Tree *tree, guint event, GString *text, FILE *out)
{
	const OpProfile *profile = tree->profile;
	const OpQuery *query = profile->query;
	const OpEventTotal *total = &profile->sides[OP_SIDE_NEW].events[event];
	gboolean is_wait = profile->events[event].unit == OP_UNIT_WAIT_MICROSECONDS;

	if (!tree->view->no_header) {
		op_profile_describe_event(profile, event, NULL, text);
		g_string_append_printf(text, "%7s %7s %*s  %s\n", "total", "self", COUNT_WIDTH,
		                       is_wait ? "usecs" : "samples",
		                       tree->view->inverted ? "function, then its callers"
		                                            : "function");
	}
	op_flush_text(text, out);

	tree->whole = total->unfocused;
	tree->least = query->has_threshold ? query->threshold / 100 * total->unfocused.weight
	                                   : DEFAULT_THRESHOLD / 100 * total->amount.weight;
	tree->branches = OP_SET(Branch, offsetof(Branch, total));
	op_set_intern(&tree->branches, &(Branch){ OP_NO_NODE, OP_ANY });
	tree->counters = g_new0(double, COUNTERS);
	if (tree->least > 0)
		visit_rows(tree, event, count_prefixes);
	visit_rows(tree, event, add_branches);
	link_branches(tree);
	write_branches(tree, text, out);
	g_free(tree->counters);
	op_set_clear(&tree->branches);
}

static gboolean write_tree(const OpProfile *profile, const OpView *view, FILE *out,
                           GError **error G_GNUC_UNUSED)
{
	const GRegex *focus = profile->query->focus;
	g_autofree guint8 *focused = focus ? g_new(guint8, profile->function_count) : NULL;
	g_autoptr(GString) text = g_string_new(NULL);
	g_autofree guint32 *items = g_new(guint32, profile->location_count);
	Tree tree = { profile, view, focused, items };

	for (guint i = 0; i < profile->location_count; i++)
		items[i] = profile->locations[i].function->index;
	for (guint i = 0; focused && i < profile->function_count; i++)
		focused[i] = g_regex_match(focus, profile->functions[i]->name, 0, NULL);
	if (!view->no_header)
		op_profile_describe_cpu(profile, text);
	for (guint event = 0; event < profile->event_count; event++) {
		g_string_append(text, event > 0 ? "\n" : "");
		write_event(&tree, event, text, out);
	}
	g_free(tree.path);
	return TRUE;
}

const OpFormat op_format_tree = {
	.name = "--tree",
	.needs = { .stacks = OP_STACKS_WHOLE, .grain = OP_GRAIN_FUNCTION },
	.write = write_tree,
};
