#include "libop/events/nearest.h"

#include <string.h>

#include "libop/events/cpu.h"

#define SUGGESTIONS 3
#define LONGEST_NAME 128

typedef struct {
	const char *name;
	guint distance;
} Candidate;

/* Levenshtein's distance, a row at a time. */
static guint edit_distance(const char *a, const char *b)
{
	gsize length = strlen(b);
	guint row[LONGEST_NAME + 1];

	for (gsize j = 0; j <= length; j++)
		row[j] = j;
	for (; *a; a++) {
		guint diagonal = row[0]++;

		for (gsize j = 1; j <= length; j++) {
			guint replaced = diagonal + (*a != b[j - 1]);

			diagonal = row[j];
			row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

static int compare_distances(gconstpointer a, gconstpointer b)
{
	return (int)((const Candidate *)a)->distance - (int)((const Candidate *)b)->distance;
}

char *op_suggest_names(const char *typed, const GPtrArray *names)
{
	g_autofree char *wanted = op_event_name_key(typed);
	g_autoptr(GArray) close = g_array_new(FALSE, FALSE, sizeof(Candidate));
	GString *text = g_string_new(NULL);
	gsize length = strlen(wanted);

	for (guint i = 0; i < names->len && length <= LONGEST_NAME; i++) {
		g_autofree char *key = op_event_name_key(names->pdata[i]);
		Candidate candidate = { names->pdata[i], edit_distance(key, wanted) };

		if (candidate.distance <= MAX(2, length / 3) || (length > 2 && strstr(key, wanted)))
			g_array_append_val(close, candidate);
	}
	g_array_sort(close, compare_distances);

	guint count = MIN(close->len, SUGGESTIONS);
	for (guint i = 0; i < count; i++) {
		g_string_append(text, !i ? " Did you mean " : i + 1 < count ? ", " : " or ");
		g_string_append(text, g_array_index(close, Candidate, i).name);
	}
	g_string_append(text, count ? "?" : "");
	return g_string_free(text, FALSE);
}
