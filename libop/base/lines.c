#include "libop/base/lines.h"

#include <string.h>
#include <sys/stat.h>

#include "libop/base/error.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

char *op_lines_skip_mark(char *text)
{
	return text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
}

GPtrArray *op_lines_split(char *text, gsize size)
{
	GPtrArray *lines = g_ptr_array_new();
	char *start = op_lines_skip_mark(text), *end = text + size;

	for (char *at = start; at < end; at++) {
		if (*at != '\n' && *at != '\r')
			continue;

		gboolean is_pair = at[0] == '\r' && at[1] == '\n';

		*at = '\0';
		at += is_pair;
		g_ptr_array_add(lines, start);
		start = at + 1;
	}
	if (start < end)
		g_ptr_array_add(lines, start);
	return lines;
}

static char *read_text(const char *path, gsize max_bytes, GError **error)
{
	g_autofree char *text = NULL;
	struct stat status;
	gsize size;

	if (stat(path, &status) < 0)
		op_fail(error, "there is no file %s", path);
	else if (!S_ISREG(status.st_mode))
		op_fail(error, "%s is not a regular file.", path);
	else if ((guint64)status.st_size > max_bytes)
		op_fail(error, "%s is larger than the limit of %zu KiB.", path, max_bytes >> 10);
	else if (!g_file_get_contents(path, &text, &size, error))
		return NULL;
	else if (strlen(text) != size)
		op_fail(error, "%s holds NUL bytes. Save it as UTF-8 text.", path);
	else
		return g_steal_pointer(&text);
	return NULL;
}

GStrv op_lines_read(const char *path, gsize max_bytes, GError **error)
{
	g_autofree char *text = read_text(path, max_bytes, error);
	g_autoptr(GStrvBuilder) lines = g_strv_builder_new();

	if (!text)
		return NULL;
	g_autoptr(GPtrArray) starts = op_lines_split(text, strlen(text));

	for (guint i = 0; i < starts->len; i++)
		g_strv_builder_add(lines, g_strstrip(starts->pdata[i]));
	return g_strv_builder_end(lines);
}
