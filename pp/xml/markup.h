/* Attributes as OProfile writes them, each with the spaces before it. */
#pragma once

#include "pp/columns.h"
#include "pp/format.h"
#include "pp/print.h"

static inline void op_xml_attribute(GString *text, const char *name, const char *value)
{
	g_autofree char *harmless = op_text(value);
	g_autofree char *escaped = g_markup_escape_text(harmless, -1);

	g_string_append_printf(text, " %s=\"%s\"", name, escaped);
}

static inline void op_xml_begin_value(GString *text, const char *name)
{
	op_append(text, " ");
	op_append(text, name);
	op_append(text, "=\"");
}

static inline void op_xml_number(GString *text, const char *name, guint64 value)
{
	op_xml_begin_value(text, name);
	op_append_count(text, value);
	op_append(text, "\"");
}

static inline void op_xml_address(GString *text, const char *name, guint64 value)
{
	op_append(text, " ");
	op_xml_begin_value(text, name);
	op_append_hex(text, value, value > G_MAXUINT32 ? 16 : 8);
	op_append(text, "\"");
}

void op_xml_heading(GString *text, const OpColumns *columns, const OpView *view);
