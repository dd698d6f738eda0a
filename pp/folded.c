/* One line for each stack, as flame graph tools read them: `program;outermost;...;sampled N`. */
#include <stdlib.h>
#include <string.h>

#include "libop/base/text.h"
#include "pp/format.h"
#include "pp/set.h"

/* Rows that print alike must be one line, so they are sorted by this. */
typedef struct {
	guint32 program; /* the rank of its name */
	guint32 node;
	guint32 row;
} Stack;

typedef struct {
	guint32 start, length; /* in Folder.names */
} Name;

typedef struct {
	const OpProfile *profile;
	GString *names;
	Name *frames;        /* for each location */
	GPtrArray *programs; /* their names, sorted */
	char *line;          /* filled from its end, as a stack is followed outwards */
	gsize line_size;
} Folder;

static void name_frames(Folder *folder)
{
	const OpProfile *profile = folder->profile;

	for (guint i = 0; i < profile->location_count; i++) {
		const OpFunction *function = profile->locations[i].function;
		gsize start = folder->names->len;

		op_text_append(g_string_append_c(folder->names, ';'), function->name, ";");
		/* Flame graph tools know one suffix for a frame. */
		g_string_append(folder->names, function->is_inlined         ? "_[i]"
		                               : function->image->is_kernel ? "_[k]"
		                                                            : "");
		folder->frames[i] = (Name){ start, folder->names->len - start };
	}
}

static int compare_strings(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static int compare_stacks(const void *a, const void *b)
{
	const Stack *first = a, *second = b;

	if (first->program != second->program)
		return first->program < second->program ? -1 : 1;
	return (first->node > second->node) - (first->node < second->node);
}

static Stack *sort_stacks(Folder *folder)
{
	const OpProfile *profile = folder->profile;
	GPtrArray *programs = folder->programs;
	g_autofree guint32 *ranks = g_new(guint32, profile->application_count);
	Stack *stacks = g_new(Stack, profile->row_count);

	for (guint i = 0; i < profile->application_count; i++)
		g_ptr_array_add(programs, (char *)profile->applications[i]->name);
	g_ptr_array_sort(programs, compare_strings);
	/* Equal names take the same path through the search. */
	for (guint i = 0; i < profile->application_count; i++)
		ranks[i] = (void **)bsearch(&profile->applications[i]->name, programs->pdata,
		                            programs->len, sizeof(char *), compare_strings) -
		           programs->pdata;
	for (guint i = 0; i < profile->row_count; i++) {
		const OpRow *row = &profile->rows[i];

		stacks[i] =
			(Stack){ ranks[profile->contexts[row->context].application], row->node, i };
	}
	qsort(stacks, profile->row_count, sizeof(*stacks), compare_stacks);
	return stacks;
}

static void write_frames(Folder *folder, guint32 node, FILE *out)
{
	gsize length = 0;

	for (; node != OP_NO_NODE; node = folder->profile->nodes[node].parent) {
		Name name = folder->frames[folder->profile->nodes[node].location];

		if (length + name.length > folder->line_size) {
			gsize size = 2 * (length + name.length);

			folder->line = g_realloc(folder->line, size);
			memmove(folder->line + size - length,
			        folder->line + folder->line_size - length, length);
			folder->line_size = size;
		}
		length += name.length;
		memcpy(folder->line + folder->line_size - length, folder->names->str + name.start,
		       name.length);
	}
	fwrite(folder->line + folder->line_size - length, 1, length, out);
}

/* Returns how far it went. */
static guint prefetch_from(const OpProfile *profile, const Stack *stacks, guint first)
{
	guint count = MIN(profile->row_count - first, OP_BATCH);
	guint32 nodes[OP_BATCH];

	for (guint i = 0; i < count; i++) {
		nodes[i] = stacks[first + i].node;
		__builtin_prefetch(&profile->rows[stacks[first + i].row]);
	}
	op_profile_prefetch_stacks(profile, nodes, count);
	return first + count;
}

static gboolean passes_threshold(const OpProfile *profile, const OpAmount *sums)
{
	for (guint side = 0; side < profile->side_count; side++) {
		if (op_percent(sums[side], profile->sides[side].events[0].amount) >=
		    profile->query->threshold)
			return TRUE;
	}
	return FALSE;
}

static gboolean write_folded(const OpProfile *profile, const OpView *view G_GNUC_UNUSED, FILE *out,
                             GError **error G_GNUC_UNUSED)
{
	g_autoptr(GString) names = g_string_new(NULL);
	g_autoptr(GString) program = g_string_new(NULL);
	g_autofree Name *frames = g_new(Name, profile->location_count);
	g_autoptr(GPtrArray) programs = g_ptr_array_new();
	Folder folder = { profile, names, frames, programs, g_malloc(BUFSIZ), BUFSIZ };
	g_autofree Stack *stacks = sort_stacks(&folder);

	name_frames(&folder);
	for (guint first = 0, end = 0, fetched = 0; first < profile->row_count; first = end) {
		OpAmount sums[OP_SIDES] = { 0 };

		if (first >= fetched)
			fetched = prefetch_from(profile, stacks, first);
		for (;
		     end < profile->row_count && compare_stacks(&stacks[first], &stacks[end]) == 0;
		     end++) {
			const OpRow *row = &profile->rows[stacks[end].row];

			op_amount_add(&sums[profile->contexts[row->context].side], row->amount);
		}
		if (!passes_threshold(profile, sums))
			continue;
		op_text_append(g_string_truncate(program, 0),
		               programs->pdata[stacks[first].program], ";");
		fputs(program->str, out);
		write_frames(&folder, stacks[first].node, out);
		/* flamegraph.pl draws two counts as a differential. */
		for (guint side = profile->side_count; side-- > 0;)
			fprintf(out, " %" G_GUINT64_FORMAT, sums[side].count);
		putc('\n', out);
	}
	g_free(folder.line);
	return TRUE;
}

const OpFormat op_format_folded = {
	.name = "folded",
	.flags = OP_FORMAT_ONE_EVENT | OP_FORMAT_DIFFERENTIAL,
	.needs = { .stacks = OP_STACKS_WHOLE, .grain = OP_GRAIN_FUNCTION, .by_name = TRUE },
	.write = write_folded,
};
