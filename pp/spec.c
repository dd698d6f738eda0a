#include "pp/spec.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "libop/base/error.h"

typedef enum {
	VALUE_NAME,
	VALUE_PATH,
	VALUE_NUMBER,
	VALUE_STATE,
	VALUE_TIME,
} ValueKind;

static const struct {
	const char *name;
	ValueKind kind;
} tags[OP_TAGS] = {
	[OP_TAG_PATH] = { "", VALUE_PATH },
	[OP_TAG_IMAGE] = { "image:", VALUE_PATH },
	[OP_TAG_LIB_IMAGE] = { "lib-image:", VALUE_PATH },
	[OP_TAG_IMAGE_EXCLUDE] = { "image-exclude:", VALUE_PATH },
	[OP_TAG_LIB_IMAGE_EXCLUDE] = { "lib-image-exclude:", VALUE_PATH },
	[OP_TAG_SESSION] = { "session:", VALUE_NAME },
	[OP_TAG_SESSION_EXCLUDE] = { "session-exclude:", VALUE_NAME },
	[OP_TAG_ARCHIVE] = { "archive:", VALUE_NAME },
	[OP_TAG_EVENT] = { "event:", VALUE_NAME },
	[OP_TAG_COUNT] = { "count:", VALUE_NUMBER },
	[OP_TAG_UNIT_MASK] = { "unit-mask:", VALUE_NUMBER },
	[OP_TAG_CPU] = { "cpu:", VALUE_NUMBER },
	[OP_TAG_TGID] = { "tgid:", VALUE_NUMBER },
	[OP_TAG_TID] = { "tid:", VALUE_NUMBER },
	[OP_TAG_COMM] = { "comm:", VALUE_NAME },
	[OP_TAG_HOST] = { "host:", VALUE_NAME },
	[OP_TAG_STATE] = { "state:", VALUE_STATE },
	[OP_TAG_TIME] = { "time:", VALUE_TIME },
};

typedef struct {
	guint64 first, last;
} Range;

typedef struct {
	GPtrArray *typed;    /* NULL if the tag is absent */
	GPtrArray *patterns; /* as typed, and for paths their absolute forms */
	GArray *ranges;      /* Range */
} Values;

struct OpSpec {
	Values values[OP_TAGS];
	GArray *times; /* OpWhen */
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpSpec, op_spec_free)

void op_spec_free(OpSpec *spec)
{
	if (!spec)
		return;
	for (OpTag tag = 0; tag < OP_TAGS; tag++) {
		g_clear_pointer(&spec->values[tag].typed, g_ptr_array_unref);
		g_clear_pointer(&spec->values[tag].patterns, g_ptr_array_unref);
		g_clear_pointer(&spec->values[tag].ranges, g_array_unref);
	}
	g_array_unref(spec->times);
	g_free(spec);
}

GStrv op_split_list(const char *text)
{
	g_autoptr(GStrvBuilder) items = g_strv_builder_new();
	g_autoptr(GString) item = g_string_new(NULL);
	guint depth = 0;

	for (const char *at = text;; at++) {
		if (!*at || (*at == ',' && depth == 0)) {
			if (*g_strstrip(item->str))
				g_strv_builder_add(items, item->str);
			g_string_truncate(item, 0);
			if (!*at)
				return g_strv_builder_end(items);
			continue;
		}
		if (at[0] == '\\' && at[1] == ',')
			at++;
		else if (*at == '(' || (*at == '<' && !g_str_has_suffix(item->str, "operator") &&
		                        !g_str_has_suffix(item->str, "operator<")))
			depth++;
		else if ((*at == ')' || *at == '>') && depth > 0)
			depth--;
		g_string_append_c(item, *at);
	}
}

static gboolean parse_number(const char *text, guint64 *number)
{
	gboolean is_hex = g_ascii_strncasecmp(text, "0x", 2) == 0;

	return g_ascii_string_to_unsigned(text + (is_hex ? 2 : 0), is_hex ? 16 : 10, 0, G_MAXUINT64,
	                                  number, NULL);
}

static gboolean add_range(Values *values, OpTag tag, const char *text, GError **error)
{
	g_auto(GStrv) ends = g_strsplit(text, "-", 2);
	Range range = { 0, G_MAXUINT64 };

	if (g_ascii_strcasecmp(text, "all") != 0 &&
	    (!parse_number(ends[0], &range.first) ||
	     !parse_number(ends[1] ? ends[1] : ends[0], &range.last) || range.first > range.last))
		return op_fail(error, "%s takes numbers or ranges such as 2-5, not \"%s\".",
		               tags[tag].name, text);
	g_array_append_val(values->ranges, range);
	return TRUE;
}

/* Sessions hold the paths that the kernel gave: absolute, and with links followed. */
static void add_absolute_paths(Values *values, const char *text, const char *root)
{
	char *real = realpath(text, NULL);
	g_autofree char *real_root = root ? realpath(root, NULL) : NULL;

	if (strchr(text, '/'))
		g_ptr_array_add(values->patterns, g_canonicalize_filename(text, NULL));
	if (!real)
		return;
	g_ptr_array_add(values->patterns, real);
	if (real_root && g_str_has_prefix(real, real_root) && real[strlen(real_root)] == '/')
		g_ptr_array_add(values->patterns, g_strdup(real + strlen(real_root)));
}

static gboolean add_value(OpSpec *spec, OpTag tag, const char *text, const char *root,
                          GError **error)
{
	Values *values = &spec->values[tag];
	OpWhen when;

	if (!values->typed) {
		values->typed = g_ptr_array_new_null_terminated(1, g_free, TRUE);
		values->patterns = g_ptr_array_new_with_free_func(g_free);
		values->ranges = g_array_new(FALSE, FALSE, sizeof(Range));
	}
	g_ptr_array_add(values->typed, g_strdup(text));
	g_ptr_array_add(values->patterns, g_strdup(text));
	switch (tags[tag].kind) {
	case VALUE_PATH:
		add_absolute_paths(values, text, root);
		break;
	case VALUE_NUMBER:
		return add_range(values, tag, text, error);
	case VALUE_STATE:
		if (g_ascii_strcasecmp(text, "sleeping") && g_ascii_strcasecmp(text, "runnable"))
			return op_fail(error, "state: takes sleeping or runnable, not \"%s\".",
			               text);
		break;
	case VALUE_TIME:
		if (!op_when_parse(text, &when, error))
			return FALSE;
		g_array_append_val(spec->times, when);
		break;
	case VALUE_NAME:
		break;
	}
	return TRUE;
}

static gboolean fail_on_tag(const char *word, GError **error)
{
	g_autoptr(GString) known = g_string_new(NULL);

	for (OpTag tag = OP_TAG_IMAGE; tag < OP_TAGS; tag++)
		g_string_append_printf(known, " %s", tags[tag].name);
	return op_fail(error, "\"%s\" has no known tag. The tags are%s", word, known->str);
}

static gboolean add_term(OpSpec *spec, const char *word, const char *root, GError **error)
{
	for (OpTag tag = OP_TAG_IMAGE; tag < OP_TAGS; tag++) {
		gsize length = strlen(tags[tag].name);

		if (g_ascii_strncasecmp(word, tags[tag].name, length) != 0)
			continue;

		g_auto(GStrv) items = op_split_list(word + length);
		if (!*items)
			return op_fail(error, "%s needs a value, with no space after the colon.",
			               tags[tag].name);
		for (GStrv item = items; *item; item++) {
			if (!add_value(spec, tag, *item, root, error))
				return FALSE;
		}
		return TRUE;
	}

	gsize letters = strspn(word, G_CSET_a_2_z G_CSET_A_2_Z "-_");
	if (word[letters] == ':' && !g_file_test(word, G_FILE_TEST_EXISTS))
		return fail_on_tag(word, error);
	return add_value(spec, OP_TAG_PATH, word, root, error);
}

/* Braces may touch the terms inside them. */
static GStrv split_braces(const char *const *words)
{
	g_autoptr(GStrvBuilder) tokens = g_strv_builder_new();

	for (; *words; words++) {
		g_autofree char *copy = g_strdup(*words);
		char *rest = copy + strspn(copy, "{} ");
		gboolean closes = g_str_has_suffix(g_strchomp(rest), "}");

		for (const char *at = copy; at < rest; at++) {
			if (*at != ' ')
				g_strv_builder_add(tokens, *at == '{' ? "{" : "}");
		}
		if (closes)
			rest[strlen(rest) - 1] = '\0';
		if (*g_strchomp(rest))
			g_strv_builder_add(tokens, rest);
		if (closes)
			g_strv_builder_add(tokens, "}");
	}
	return g_strv_builder_end(tokens);
}

/* Returns the number of sides, or 0. */
static guint count_sides(char *const *tokens, GError **error)
{
	guint opened = 0, closed = 0;

	for (; *tokens && opened - closed <= 1; tokens++) {
		if (g_str_equal(*tokens, "{") && ++opened == 1 && g_strcmp0(tokens[1], "}") == 0)
			return op_fail(error, "The first { } of a differential must not be empty.");
		closed += g_str_equal(*tokens, "}");
	}
	if (opened != closed || (opened != 0 && opened != 2))
		return op_fail(error, "A differential is written as: { OLD TERMS } { NEW TERMS }");
	return opened ? 2 : 1;
}

/* Takes the terms outside braces and those in the `wanted`th pair. */
static OpSpec *parse_side(char *const *tokens, guint wanted, const char *root, GError **error)
{
	g_autoptr(OpSpec) spec = g_new0(OpSpec, 1);
	guint opened = 0;
	gboolean inside = FALSE;

	spec->times = g_array_new(FALSE, FALSE, sizeof(OpWhen));
	for (; *tokens; tokens++) {
		if (g_str_equal(*tokens, "{") || g_str_equal(*tokens, "}")) {
			inside = **tokens == '{';
			opened += inside;
		} else if ((!inside || opened == wanted) && !add_term(spec, *tokens, root, error)) {
			return NULL;
		}
	}
	return g_steal_pointer(&spec);
}

guint op_spec_parse(const char *const *words, const char *root, OpSpec *specs[OP_SIDES],
                    GError **error)
{
	g_auto(GStrv) tokens = split_braces(words);
	guint sides = count_sides(tokens, error);
	g_autoptr(OpSpec) new = sides ? parse_side(tokens, 2, root, error) : NULL;

	specs[OP_SIDE_OLD] = new &&sides == 2 ? parse_side(tokens, 1, root, error) : NULL;
	if (!new || (sides == 2 && !specs[OP_SIDE_OLD]))
		return 0;
	specs[OP_SIDE_NEW] = g_steal_pointer(&new);
	return sides;
}

const char *const *op_spec_values(const OpSpec *spec, OpTag tag)
{
	const GPtrArray *typed = spec->values[tag].typed;

	return typed ? (const char *const *)typed->pdata : NULL;
}

char *op_spec_describe(const OpSpec *spec, OpTag tag)
{
	g_autofree char *list = g_strjoinv(",", (GStrv)op_spec_values(spec, tag));

	return g_strconcat(tags[tag].name, list, NULL);
}

/* A name such as "[vdso]" is also a glob that does not match itself. */
static gboolean matches(const OpSpec *spec, OpTag tag, const char *name)
{
	const GPtrArray *patterns = spec->values[tag].patterns;
	int flags = tag == OP_TAG_EVENT || tag == OP_TAG_STATE ? FNM_CASEFOLD : 0;

	for (guint i = 0; patterns && i < patterns->len; i++) {
		if (g_str_equal(patterns->pdata[i], name) ||
		    fnmatch(patterns->pdata[i], name, flags) == 0)
			return TRUE;
	}
	return FALSE;
}

gboolean op_spec_passes_name(const OpSpec *spec, OpTag tag, const char *name)
{
	if (tag == OP_TAG_SESSION_EXCLUDE)
		return !matches(spec, tag, name);
	return !spec->values[tag].typed || matches(spec, tag, name);
}

gboolean op_spec_passes_number(const OpSpec *spec, OpTag tag, guint64 number)
{
	const GArray *ranges = spec->values[tag].ranges;

	for (guint i = 0; ranges && i < ranges->len; i++) {
		const Range *range = &g_array_index(ranges, Range, i);

		if (range->first <= number && number <= range->last)
			return TRUE;
	}
	return !ranges;
}

guint op_spec_match_image(const OpSpec *spec, const char *path)
{
	const char *slash = strrchr(path, '/');
	guint found = 0;

	for (OpTag tag = OP_TAG_PATH; tag <= OP_TAG_LIB_IMAGE_EXCLUDE; tag++) {
		if (matches(spec, tag, path) || (slash && matches(spec, tag, slash + 1)))
			found |= 1U << tag;
	}
	return found;
}

OpTag op_spec_test_images(const OpSpec *spec, guint application_matches, guint image_matches)
{
	guint either = application_matches | image_matches;

	if (spec->values[OP_TAG_PATH].typed && !(either & 1U << OP_TAG_PATH))
		return OP_TAG_PATH;
	if (spec->values[OP_TAG_IMAGE].typed && !(application_matches & 1U << OP_TAG_IMAGE))
		return OP_TAG_IMAGE;
	if (spec->values[OP_TAG_LIB_IMAGE].typed && !(image_matches & 1U << OP_TAG_LIB_IMAGE))
		return OP_TAG_LIB_IMAGE;
	if (either & 1U << OP_TAG_IMAGE_EXCLUDE)
		return OP_TAG_IMAGE_EXCLUDE;
	return image_matches & 1U << OP_TAG_LIB_IMAGE_EXCLUDE ? OP_TAG_LIB_IMAGE_EXCLUDE : OP_TAGS;
}

OpTag op_spec_test_event(const OpSpec *spec, const OpEventInfo *event)
{
	/* perf spells PAGE_FAULTS as page-faults. */
	g_autofree char *dashed = g_strdelimit(g_strdup(event->name), "_", '-');

	if (!op_spec_passes_name(spec, OP_TAG_EVENT, event->name) &&
	    !op_spec_passes_name(spec, OP_TAG_EVENT, dashed))
		return OP_TAG_EVENT;
	if (!op_spec_passes_number(spec, OP_TAG_COUNT, event->count))
		return OP_TAG_COUNT;
	if (!op_spec_passes_number(spec, OP_TAG_UNIT_MASK, event->unit_mask))
		return OP_TAG_UNIT_MASK;
	if (spec->values[OP_TAG_STATE].typed && event->unit != OP_UNIT_WAIT_MICROSECONDS)
		return OP_TAG_STATE;
	return OP_TAGS;
}

OpTag op_spec_test_thread(const OpSpec *spec, const char *host, const OpThread *thread)
{
	if (!op_spec_passes_name(spec, OP_TAG_HOST, host))
		return OP_TAG_HOST;
	if (!op_spec_passes_number(spec, OP_TAG_TGID, thread->pid))
		return OP_TAG_TGID;
	if (!op_spec_passes_number(spec, OP_TAG_TID, thread->tid))
		return OP_TAG_TID;
	return op_spec_passes_name(spec, OP_TAG_COMM, thread->comm) ? OP_TAGS : OP_TAG_COMM;
}

gboolean op_spec_resolve_time(const OpSpec *spec, OpTimeSpan session, GArray *spans, GError **error)
{
	g_array_set_size(spans, MAX(spec->times->len, 1));
	g_array_index(spans, OpTimeSpan, 0) = (OpTimeSpan){ 0, G_MAXUINT64 };
	for (guint i = 0; i < spec->times->len; i++) {
		if (!op_when_resolve(&g_array_index(spec->times, OpWhen, i), session,
		                     &g_array_index(spans, OpTimeSpan, i), error))
			return FALSE;
	}
	return TRUE;
}
