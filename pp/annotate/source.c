/* Source files with the samples of each line. */
#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "pp/annotate/annotate.h"
#include "pp/output.h"

#define NOTABLE_PERCENT 10

/* Something to show on a line: samples, or the total of a function that begins there. */
typedef struct {
	guint line;
	const OpLocation *location;
	const OpFunction *function;
} Note;

typedef struct {
	const char *path;
	GArray *notes;
	OpAmount total[];
} File;

static void free_file(gpointer data)
{
	File *file = data;

	g_array_unref(file->notes);
	g_free(file);
}

static File *add_note(const OpAnnotation *annotation, GHashTable *files, const char *path,
                      Note note)
{
	File *file = g_hash_table_lookup(files, path);

	if (!file) {
		file = g_malloc0(sizeof(File) +
		                 annotation->profile->event_count * sizeof(OpAmount));
		file->path = path;
		file->notes = g_array_new(FALSE, FALSE, sizeof(Note));
		g_hash_table_insert(files, (gpointer)path, file);
	}
	g_array_append_val(file->notes, note);
	return file;
}

static GHashTable *group_by_file(const OpAnnotation *annotation)
{
	GHashTable *files = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_file);

	for (guint i = 0; i < annotation->locations->len; i++) {
		const OpLocation *location = annotation->locations->pdata[i];

		if (!location->file)
			continue;

		File *file = add_note(annotation, files, location->file,
		                      (Note){ location->line, location });

		op_amounts_add(annotation, file->total,
		               op_amounts_towards_file(annotation, location));
	}
	for (guint i = 0; i < annotation->functions->len; i++) {
		const OpFunction *function = annotation->functions->pdata[i];
		OpSourceFrame start = op_function_source(function);

		if (start.file)
			add_note(annotation, files, start.file,
			         (Note){ start.line, NULL, function });
	}
	return files;
}

static int compare_notes(gconstpointer first, gconstpointer second)
{
	const Note *a = first, *b = second;

	return (a->line > b->line) - (a->line < b->line);
}

static int compare_files(gconstpointer first, gconstpointer second, gpointer annotation)
{
	const File *a = first, *b = second;

	return op_amounts_compare(annotation, a->total, b->total) ?: strcmp(a->path, b->path);
}

/* Appends line `number` with its notes, which begin at `*next` if it has any. */
static void append_line(OpAnnotation *annotation, const File *file, guint *next, guint number,
                        const char *code)
{
	const Note *notes = (const Note *)file->notes->data;
	OpAmount sum[OP_MAX_PROFILE_EVENTS];
	guint first = *next;

	memset(sum, 0, annotation->profile->event_count * sizeof(*sum));
	for (; *next < file->notes->len && notes[*next].line == number; ++*next) {
		if (notes[*next].location)
			op_amounts_add(annotation, sum,
			               op_amounts_at(annotation, notes[*next].location));
	}
	op_annotate_margin(annotation, sum);
	if (code)
		op_annotate_code(annotation, code);
	else if (number)
		g_string_append_printf(annotation->text, "/* line %u */", number);
	else
		g_string_append(annotation->text, "/* <credited to line zero> */");
	for (guint i = first; i < *next; i++) {
		if (notes[i].function)
			op_annotate_total(annotation, notes[i].function);
	}
	g_string_append_c(annotation->text, '\n');
}

/* Samples on lines that the file lacks follow its last line, so that none is left out. */
static void append_lines(OpAnnotation *annotation, const File *file, const OpSourceFile *source)
{
	const Note *notes = (const Note *)file->notes->data;
	guint next = 0, zero = 0;

	g_array_sort(file->notes, compare_notes);
	while (next < file->notes->len && notes[next].line == 0)
		next++;
	for (guint i = 0; source && i < source->lines->len; i++)
		append_line(annotation, file, &next, i + 1, source->lines->pdata[i]);
	while (next < file->notes->len)
		append_line(annotation, file, &next, notes[next].line, NULL);
	if (notes[0].line == 0)
		append_line(annotation, file, &zero, 0, NULL);
}

static void append_file_total(OpAnnotation *annotation, const File *file)
{
	g_string_append(annotation->text, "/* \n * Total samples for file : \"");
	op_annotate_name(annotation, file->path);
	g_string_append(annotation->text, "\"\n * \n * ");
	op_annotate_counts(annotation, file->total);
	g_string_append(annotation->text, "\n */\n\n\n");
}

/* The debug information is not trusted: its ".." cannot lead out of the folder. */
static char *output_path(const OpAnnotation *annotation, const File *file)
{
	g_autofree char *inside = g_canonicalize_filename(file->path, "/");

	return g_build_filename(annotation->options->output_dir, inside, NULL);
}

/* Whether `path` holds something other than an earlier listing. */
static gboolean is_foreign_file(const char *path)
{
	g_autofree char *contents = NULL;

	if (!g_file_test(path, G_FILE_TEST_EXISTS))
		return FALSE;
	return !g_file_test(path, G_FILE_TEST_IS_REGULAR) ||
	       !g_file_get_contents(path, &contents, NULL, NULL) ||
	       !strstr(contents, "\n/* \n * Total samples for file : ");
}

static gboolean write_own_file(OpAnnotation *annotation, const File *file,
                               const OpSourceFile *source, GError **error)
{
	g_autofree char *path = output_path(annotation, file);
	g_autofree char *folder = g_path_get_dirname(path);

	if (is_foreign_file(path))
		return op_fail(error,
		               "%s exists and is not a listing. Choose another --output-dir.",
		               path);
	if (g_mkdir_with_parents(folder, 0777) < 0)
		return op_fail_errno(error, "Cannot create %s", folder);

	g_autoptr(OpOutput) output = op_output_open(path, error);

	if (!output)
		return FALSE;
	append_lines(annotation, file, source);
	append_file_total(annotation, file);
	op_annotate_header(annotation);
	op_flush_text(annotation->text, op_output_stream(output));
	return op_output_commit(output, error);
}

static GList *choose_files(OpAnnotation *annotation, GHashTable *files)
{
	g_autoptr(GList) all = g_hash_table_get_values(files);
	GList *chosen = NULL;

	for (GList *link = all; link; link = link->next) {
		File *file = link->data;

		if (op_source_is_wanted(annotation, file->path) &&
		    op_amounts_reach_threshold(annotation, file->total))
			chosen = g_list_prepend(chosen, file);
	}
	return g_list_sort_with_data(chosen, compare_files, annotation);
}

/* The C library's debug files must not hide that the busy program has none. */
static void warn_of_unlisted(const OpAnnotation *annotation)
{
	const OpProfile *profile = annotation->profile;
	g_autofree OpAmount *unlisted = g_new0(OpAmount, profile->image_count);

	for (const OpRow *row = profile->rows; row < profile->rows + profile->row_count; row++) {
		const OpLocation *location =
			&profile->locations[profile->nodes[row->node].location];

		if (!location->file && profile->contexts[row->context].event == 0)
			op_amount_add(&unlisted[location->function->image->index], row->amount);
	}
	for (guint i = 0; i < profile->image_count; i++) {
		double share =
			op_percent(unlisted[i], profile->sides[OP_SIDE_NEW].events[0].amount);

		if (share >= NOTABLE_PERCENT && profile->images[i]->info.kind == OP_IMAGE_FILE)
			op_cli_warn(
				"%.0f%% of the samples are in code of %s that has no source lines.",
				share, profile->images[i]->info.path);
	}
}

gboolean op_annotate_source(OpAnnotation *annotation, FILE *out, GError **error)
{
	g_autoptr(GHashTable) files = group_by_file(annotation);
	g_autoptr(GList) chosen = choose_files(annotation, files);
	gboolean is_one_listing = !annotation->options->output_dir;
	guint written = 0;

	if (!g_hash_table_size(files))
		return op_fail(error,
		               "No debug information is available for the sampled code. Build "
		               "with -g, install its debug files, or use --assembly.");
	if (!chosen)
		return op_fail(
			error,
			"No source file passes --include-file, --exclude-file and --threshold.");
	warn_of_unlisted(annotation);
	if (is_one_listing)
		op_annotate_header(annotation);
	for (GList *link = chosen; link; link = link->next) {
		const File *file = link->data;
		const OpSourceFile *source = op_source_read(annotation, file->path);

		if (is_one_listing) {
			append_file_total(annotation, file);
			append_lines(annotation, file, source);
			op_flush_text(annotation->text, out);
		} else if (source && !write_own_file(annotation, file, source, error)) {
			return FALSE;
		}
		written += is_one_listing || source;
	}
	return written || op_fail(error, "None of the source files was found. See --search-dirs.");
}
