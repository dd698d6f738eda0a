/* The sampled functions as objdump lists them, with the samples of each instruction. */
#include "libop/base/cli.h"
#include "libop/base/error.h"
#include "libop/base/text.h"
#include "pp/annotate/annotate.h"
#include "pp/output.h"

#define CONTEXT_LINES 5

typedef struct {
	OpAnnotation *annotation;
	GHashTable *disassemblers;   /* OpProfileImage -> its own, or NULL if it has no file */
	const OpProfileImage *image; /* of the last function */
	GString *instruction;
	GArray *frames;

	/* Of the function that is being listed. */
	GPtrArray *sampled; /* OpLocation *, by address */
	guint next;
	OpSourceFrame shown;
	guint last_line; /* the furthest that was shown of shown.file */
} Listing;

static int compare_addresses(gconstpointer first, gconstpointer second)
{
	const OpLocation *a = *(const OpLocation *const *)first,
			 *b = *(const OpLocation *const *)second;

	return (a->address > b->address) - (a->address < b->address);
}

static OpDisassembler *get_disassembler(Listing *listing, const OpProfileImage *image)
{
	gpointer disassembler = NULL;

	if (g_hash_table_lookup_extended(listing->disassemblers, image, NULL, &disassembler))
		return disassembler;
	disassembler =
		op_disassembler_new(image->symbols, &listing->annotation->options->disassembly);
	if (!disassembler && image->info.kind != OP_IMAGE_FILE)
		op_cli_warn("the code of %s is not at hand, so only its addresses are listed.",
		            image->info.path);
	if (disassembler && !op_disassembler_knows_machine(disassembler))
		op_cli_warn("libopcodes does not know the machine of %s, so its code is listed as "
		            "numbers.",
		            image->info.path);
	g_hash_table_insert(listing->disassemblers, (gpointer)image, disassembler);
	return disassembler;
}

static void append_plain_line(OpAnnotation *annotation, const char *line)
{
	op_annotate_margin(annotation, NULL);
	op_annotate_code(annotation, line);
	g_string_append_c(annotation->text, '\n');
}

static void append_source(Listing *listing, guint64 address)
{
	OpAnnotation *annotation = listing->annotation;

	op_symbols_source(listing->image->symbols, address, listing->frames);
	if (!listing->frames->len)
		return;

	OpSourceFrame place = g_array_index(listing->frames, OpSourceFrame, 0);

	if (!place.file || !place.line ||
	    (place.file == listing->shown.file && place.line == listing->shown.line) ||
	    !op_source_is_wanted(annotation, place.file))
		return;

	const OpSourceFile *source = op_source_read(annotation, place.file);
	guint first = place.line;

	/* Lines without code of their own come with the next one that has some. */
	if (place.file != listing->shown.file)
		listing->last_line = place.line;
	if (place.line > listing->last_line)
		first -= MIN(place.line - listing->last_line - 1, CONTEXT_LINES);
	listing->last_line = MAX(listing->last_line, place.line);
	listing->shown = place;
	if (!source || place.line > source->lines->len) {
		g_autofree char *where = g_strdup_printf("%s:%u", place.file, place.line);

		append_plain_line(annotation, where);
		return;
	}
	for (guint line = first; line <= place.line; line++)
		append_plain_line(annotation, source->lines->pdata[line - 1]);
}

/* Gives the line every sample that is not yet listed and lies before its end. */
static void append_instruction(Listing *listing, guint64 address, guint size)
{
	OpAnnotation *annotation = listing->annotation;
	OpAmount sum[OP_MAX_PROFILE_EVENTS];

	memset(sum, 0, annotation->profile->event_count * sizeof(*sum));
	for (; listing->next < listing->sampled->len; listing->next++) {
		const OpLocation *location = listing->sampled->pdata[listing->next];

		if (location->address > address + size - 1)
			break;
		op_amounts_add(annotation, sum, op_amounts_at(annotation, location));
	}
	if (annotation->options->source)
		append_source(listing, address);
	op_annotate_margin(annotation, sum);
	g_string_append_printf(annotation->text, "%8" G_GINT64_MODIFIER "x:\t", address);
	op_annotate_code(annotation, listing->instruction->str);
	g_string_append_c(annotation->text, '\n');
}

static void append_label(Listing *listing, const OpFunction *function,
                         const OpDisassembler *disassembler)
{
	OpAnnotation *annotation = listing->annotation;
	const OpImage *file = op_symbols_image(function->image->symbols);
	gboolean is_narrow = file && op_image_header(file)->e_ident[EI_CLASS] == ELFCLASS32;

	if (function->image != listing->image) {
		g_autofree char *path = op_text(function->image->info.path);
		g_autofree char *title = g_strdup_printf(
			"%s:     file format %s", path,
			disassembler ? op_disassembler_format(disassembler) : "unknown");

		append_plain_line(annotation, "");
		append_plain_line(annotation, title);
	}
	listing->image = function->image;
	append_plain_line(annotation, "");
	g_string_append_printf(annotation->text, "%0*" G_GINT64_MODIFIER "x <", is_narrow ? 8 : 16,
	                       function->symbol->address);
	op_annotate_name(annotation, function->name);
	g_string_append(annotation->text, ">:");
	op_annotate_total(annotation, function);
	g_string_append_c(annotation->text, '\n');
}

static void append_function(Listing *listing, const OpFunction *function, GPtrArray *sampled)
{
	OpDisassembler *disassembler = get_disassembler(listing, function->image);
	const OpSymbol *symbol = function->symbol;
	guint size;

	g_ptr_array_sort(sampled, compare_addresses);
	listing->sampled = sampled;
	listing->next = 0;
	listing->shown = (OpSourceFrame){ 0 };
	append_label(listing, function, disassembler);
	for (guint64 at = 0; disassembler && at < MAX(symbol->size, 1); at += size) {
		size = op_disassemble(disassembler, symbol, symbol->address + at,
		                      listing->instruction);
		if (!size)
			break;
		append_instruction(listing, symbol->address + at, size);
	}
	g_string_assign(listing->instruction, "(no code)");
	while (listing->next < sampled->len)
		append_instruction(listing,
		                   ((const OpLocation *)sampled->pdata[listing->next])->address, 1);
}

/* Returns OpFunction -> its sampled locations. */
static GHashTable *group_by_function(const OpAnnotation *annotation)
{
	GHashTable *groups =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);

	for (guint i = 0; i < annotation->functions->len; i++)
		g_hash_table_insert(groups, annotation->functions->pdata[i], g_ptr_array_new());
	for (guint i = 0; i < annotation->locations->len; i++) {
		OpLocation *location = annotation->locations->pdata[i];

		g_ptr_array_add(g_hash_table_lookup(groups, location->function), location);
	}
	return groups;
}

gboolean op_annotate_assembly(OpAnnotation *annotation, FILE *out, GError **error)
{
	g_autoptr(GHashTable) groups = group_by_function(annotation);
	g_autoptr(GHashTable) disassemblers =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)op_disassembler_free);
	g_autoptr(GString) instruction = g_string_new(NULL);
	g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(OpSourceFrame));
	Listing listing = { annotation, disassemblers, NULL, instruction, frames };

	op_annotate_header(annotation);
	for (guint i = 0; i < annotation->functions->len; i++) {
		const OpFunction *function = annotation->functions->pdata[i];

		if (!op_amounts_reach_threshold(annotation, op_amounts_of(annotation, function)))
			continue;
		append_function(&listing, function, g_hash_table_lookup(groups, function));
		op_flush_text(annotation->text, out);
	}
	return listing.image || op_fail(error, "No function reaches the threshold of %g%%.",
	                                annotation->profile->query->threshold);
}
