/* The parser of OProfile's `events` and `unit_masks` files. */
#include <linux/perf_event.h>
#include <string.h>

#include "libop/base/error.h"
#include "libop/base/lines.h"
#include "libop/events/files.h"

#define BLANKS " \t"
#define NO_BREAK_SPACE "\xc2\xa0"
#define MAX_INCLUDES 64

typedef struct {
	OpCpu *cpu;
	const char *directory;
	GHashTable *files_read;
	GHashTable *event_names;
	GHashTable *mask_sets; /* by name */
	OpMaskSet *open_set;   /* the one that entries are added to */
} Parser;

typedef gboolean (*LineParser)(Parser *parser, char *line, GError **error);

/* Cuts the next word off `*rest`. Returns NULL at the end of the line. */
static char *next_word(char **rest)
{
	char *word = *rest;
	char *end = word + strcspn(word, BLANKS);

	*rest = end + strspn(end, BLANKS);
	*end = '\0';
	return *word ? word : NULL;
}

/* Puts the value of each TAG:VALUE at its tag's index, up to a lone ':' or the end of the line. */
static gboolean read_tags(char **rest, const char *const *tags, char **values, GError **error)
{
	while (**rest && **rest != ':') {
		char *word = next_word(rest);
		char *colon = strchr(word, ':');
		guint i = 0;

		if (!colon)
			return op_fail(error, "\"%s\" is not of the form TAG:VALUE", word);
		*colon = '\0';
		while (tags[i] && g_ascii_strcasecmp(tags[i], word))
			i++;
		if (!tags[i])
			return op_fail(error, "unknown tag \"%s\"", word);
		if (values[i])
			return op_fail(error, "the tag \"%s\" is repeated", word);
		values[i] = colon[1] ? colon + 1 : next_word(rest);
		if (!values[i])
			return op_fail(error, "the tag \"%s\" has no value", word);
	}
	return TRUE;
}

static gboolean require_tags(const char *const *tags, char **values, guint count, GError **error)
{
	for (guint i = 0; i < count; i++) {
		if (!values[i])
			return op_fail(error, "the tag \"%s\" is missing", tags[i]);
	}
	return TRUE;
}

static gboolean read_number(const char *text, guint base, guint64 maximum, guint64 *number,
                            GError **error)
{
	gsize prefix = base == 16 && !g_ascii_strncasecmp(text, "0x", 2) ? 2 : 0;

	if (!g_ascii_string_to_unsigned(text + prefix, base, 0, maximum, number, NULL))
		return op_fail(error, "\"%s\" is not a %s number up to %" G_GUINT64_FORMAT, text,
		               base == 16 ? "hexadecimal" : "decimal", maximum);
	return TRUE;
}

static gboolean read_counters(OpCpu *cpu, char *list, guint32 *counters, GError **error)
{
	guint64 counter;

	*counters = !list || !g_ascii_strcasecmp(list, "cpuid") ? OP_ANY_COUNTER : 0;
	while (*counters != OP_ANY_COUNTER && list) {
		if (!read_number(strsep(&list, ","), 10, OP_MAX_COUNTERS - 1, &counter, error))
			return FALSE;
		*counters |= 1U << counter;
		cpu->counter_count = MAX(cpu->counter_count, counter + 1);
	}
	return TRUE;
}

static gboolean find_masks(Parser *parser, const char *name, const OpMaskSet **masks,
                           GError **error)
{
	OpUnitMask chosen;

	if (!g_ascii_strcasecmp(name, "zero"))
		return TRUE;
	*masks = g_hash_table_lookup(parser->mask_sets, name);
	if (!*masks)
		return op_fail(error, "unit_masks defines no mask \"%s\"", name);
	if (!op_mask_set_choose(*masks, (*masks)->default_mask, &chosen))
		return op_fail(error, "the default of the mask \"%s\" is not among its entries",
		               name);
	return TRUE;
}

static gboolean parse_event(Parser *parser, char *line, GError **error)
{
	enum {
		CODE,
		NAME,
		MASKS,
		MINIMUM,
		COUNTERS,
		EXTENSION,
		FILTER,
		TAGS
	};
	static const char *const tags[] = { "event",    "name", "um",     "minimum",
		                            "counters", "ext",  "filter", NULL };
	OpCpu *cpu = parser->cpu;
	OpEventType event = { .perf_type = PERF_TYPE_RAW };
	char *values[TAGS] = { NULL };

	if (!read_tags(&line, tags, values, error) ||
	    !require_tags(tags, values, COUNTERS, error) ||
	    !read_number(values[CODE], 16, G_MAXUINT64, &event.code, error) ||
	    !read_number(values[MINIMUM], 10, G_MAXUINT32, &event.minimum, error) ||
	    !read_counters(cpu, values[COUNTERS], &event.counters, error) ||
	    !find_masks(parser, values[MASKS], &event.masks, error))
		return FALSE;
	if (strpbrk(values[NAME], "./:,"))
		return op_fail(error, "the name \"%s\" holds one of . / : ,", values[NAME]);
	if (!g_hash_table_add(parser->event_names, op_event_name_key(values[NAME])))
		return op_fail(error, "the event %s is defined twice", values[NAME]);

	event.name = op_cpu_keep(cpu, values[NAME]);
	event.description = op_cpu_keep(cpu, *line ? g_strchug(line + 1) : "");
	event.extension = values[EXTENSION] ? op_cpu_keep(cpu, values[EXTENSION]) : NULL;
	op_cpu_add_event(cpu, &event);
	return TRUE;
}

/* The bits are those of x86's event select register; `pebs` asks for nothing that we sample. */
static gboolean read_extra(char *list, guint32 *extra, GError **error)
{
	while (list && *list) {
		const char *word = strsep(&list, ",");
		guint64 threshold;

		if (g_str_equal(word, "edge")) {
			*extra |= 1U << 18;
		} else if (g_str_equal(word, "any")) {
			*extra |= 1U << 21;
		} else if (g_str_equal(word, "inv")) {
			*extra |= 1U << 23;
		} else if (g_str_has_prefix(word, "cmask=")) {
			if (!read_number(word + strlen("cmask="), 16, 0xff, &threshold, error))
				return FALSE;
			*extra |= threshold << 24;
		} else if (!g_str_equal(word, "pebs")) {
			return op_fail(error, "unknown extra \"%s\"", word);
		}
	}
	return TRUE;
}

static gboolean parse_mask_entry(Parser *parser, char *line, GError **error)
{
	OpUnitMask entry = { 0 };
	guint64 value;

	if (!parser->open_set)
		return op_fail(error, "an entry comes before the name: line of its mask");
	if (!read_number(next_word(&line), 16, G_MAXUINT32, &value, error))
		return FALSE;
	entry.value = value;
	if (!g_ascii_strncasecmp(line, "extra:", strlen("extra:"))) {
		if (!read_extra(next_word(&line) + strlen("extra:"), &entry.extra, error))
			return FALSE;
		if (!*line)
			return op_fail(error, "extra: is not followed by a name");
		entry.name = op_cpu_keep(parser->cpu, next_word(&line));
	}
	entry.description = op_cpu_keep(parser->cpu, line);
	g_array_append_val(parser->open_set->entries, entry);
	return TRUE;
}

static gboolean parse_mask(Parser *parser, char *line, GError **error)
{
	enum {
		NAME,
		KIND,
		DEFAULT,
		TAGS
	};
	static const char *const tags[] = { "name", "type", "default", NULL };
	char *values[TAGS] = { NULL };

	if (g_ascii_isdigit(*line))
		return parse_mask_entry(parser, line, error);
	if (!read_tags(&line, tags, values, error) || !require_tags(tags, values, TAGS, error))
		return FALSE;
	if (g_hash_table_contains(parser->mask_sets, values[NAME]))
		return op_fail(error, "the mask \"%s\" is defined twice", values[NAME]);

	for (guint kind = 0; kind < G_N_ELEMENTS(op_mask_kind_names); kind++) {
		if (g_ascii_strcasecmp(values[KIND], op_mask_kind_names[kind]))
			continue;
		parser->open_set = op_cpu_add_masks(parser->cpu, kind);
		parser->open_set->default_mask = op_cpu_keep(parser->cpu, values[DEFAULT]);
		g_hash_table_insert(parser->mask_sets, g_strdup(values[NAME]), parser->open_set);
		return TRUE;
	}
	return op_fail(error, "the type \"%s\" is not mandatory, exclusive or bitmask",
	               values[KIND]);
}

/* Lines that were copied from a manual may have them. */
static char *blank_no_break_spaces(char *line)
{
	for (char *at = line; (at = strstr(at, NO_BREAK_SPACE));)
		at[0] = at[1] = ' ';
	return g_strstrip(line);
}

static gboolean parse_file(Parser *parser, const char *type, const char *name, LineParser parse,
                           GError **error)
{
	g_autofree char *path = g_build_filename(parser->directory, type, name, NULL);

	if (!g_hash_table_add(parser->files_read, g_strdup(path)))
		return TRUE;
	if (g_hash_table_size(parser->files_read) > MAX_INCLUDES)
		return op_fail(error, "more than %d files are included", MAX_INCLUDES);
	g_auto(GStrv) lines = op_lines_read(path, OP_MAX_EVENT_FILE_BYTES, error);

	for (guint i = 0; lines && lines[i]; i++) {
		char *line = blank_no_break_spaces(lines[i]);

		if (!*line || *line == '#')
			continue;
		if (g_ascii_strncasecmp(line, "include:", strlen("include:"))
		            ? parse(parser, line, error)
		            : parse_file(parser, g_strchug(line + strlen("include:")), name, parse,
		                         error))
			continue;
		g_prefix_error(error, "%s:%u: ", path, i + 1);
		return FALSE;
	}
	return lines != NULL;
}

gboolean op_cpu_read_lists(OpCpu *cpu, const char *directory, GError **error)
{
	g_autoptr(GHashTable) files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) masks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	Parser parser = { cpu, directory, files, names, masks };

	if (!parse_file(&parser, cpu->type, "unit_masks", parse_mask, error) ||
	    !parse_file(&parser, cpu->type, "events", parse_event, error))
		return FALSE;
	if (!cpu->events->len)
		return op_fail(error, "%s/%s/events defines no event", directory, cpu->type);
	if (!cpu->counter_count)
		cpu->counter_count = OP_MAX_COUNTERS;
	return TRUE;
}
