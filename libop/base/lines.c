#include "libop/base/lines.h"

#include <string.h>
#include <sys/stat.h>

#include "libop/base/error.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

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
	char *rest = text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);

	while (*rest) {
		char *line = rest;
		char *end = line + strcspn(line, "\r\n");

		rest = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
		*end = '\0';
		g_strv_builder_add(lines, g_strstrip(line));
	}
	return g_strv_builder_end(lines);
}
