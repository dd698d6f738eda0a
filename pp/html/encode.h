/*
 * The page's data, which profile.js reads back in the same order: a stream of text, one harmless
 * string a line, and a stream of LEB128 numbers. Nothing is sampled down or left out.
 */
#pragma once

#include "libop/base/text.h"
#include "libop/samples/encode.h"
#include "pp/profile.h"

typedef struct {
	GString *text;
	GString *numbers;
} OpPageData;

static inline void op_page_text(OpPageData *data, const char *text)
{
	op_text_append(data->text, text, NULL);
	g_string_append_c(data->text, '\n');
}

static inline void op_page_number(OpPageData *data, guint64 number)
{
	op_put_number(data->numbers, number);
}

/*
 * Writes the functions and the call tree: a root, under it the programs, under each its stacks.
 * Returns the number in that tree of each row's node, or 0 for a row that is only an arc.
 */
guint32 *op_page_encode_tree(OpPageData *data, const OpProfile *profile);
