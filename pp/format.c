#include "pp/format.h"

#include "libop/base/error.h"

static const OpFormat *const formats[] = {
	&op_format_folded, &op_format_html, &op_format_pprof, &op_format_callgrind, &op_format_json,
};

const OpFormat *op_format_find(const char *name, GError **error)
{
	g_autoptr(GString) names = g_string_new("text, xml");

	for (gsize i = 0; i < G_N_ELEMENTS(formats); i++) {
		if (g_ascii_strcasecmp(name, formats[i]->name) == 0)
			return formats[i];
		g_string_append_printf(names, ", %s", formats[i]->name);
	}
	op_fail(error, "There is no format \"%s\". Choose from: %s.", name, names->str);
	return NULL;
}
