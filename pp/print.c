#include "pp/print.h"

#include <math.h>

#define DECIMALS 10000
#define LEAST_PLAIN 0.001

/* Fills `length` places from the right. */
static inline void fill_digits(char *places, guint length, guint64 number, guint base)
{
	for (; length-- > 0; number /= base)
		places[length] = "0123456789abcdef"[number % base];
}

void op_append_count(GString *out, guint64 count)
{
	guint length = 1;

	for (guint64 rest = count; rest >= 10; rest /= 10)
		length++;
	fill_digits(op_extend(out, length), length, count, 10);
}

void op_append_hex(GString *out, guint64 number, guint digits)
{
	guint length = MAX(digits, 1);

	while (length < 16 && number >> 4 * length)
		length++;
	fill_digits(op_extend(out, length), length, number, 16);
}

static void append_number(GString *out, double percent, gboolean with_sign)
{
	char text[64];

	if (percent == 0)
		g_strlcpy(text, "      0", sizeof(text));
	else if (fabs(percent) > LEAST_PLAIN)
		g_snprintf(text, sizeof(text), with_sign ? "%+7.4f" : "%7.4f", percent);
	else
		g_snprintf(text, sizeof(text), with_sign ? "%+7.1e" : "%7.1e", percent);
	op_append_bytes(out, text, strlen(text) - g_str_has_prefix(text, "100."));
}

/* The common case of append_number(). Near a tie, only printf() knows how to round. */
void op_append_percent(GString *out, double percent)
{
	double scaled = percent * DECIMALS + 0.5;
	guint32 units = percent > LEAST_PLAIN && percent < 99.999 ? scaled : 0;

	if (percent == 100) {
		op_append(out, "100.000");
	} else if (units && scaled - units > 1e-6 && scaled - units < 1 - 1e-6) {
		char *places = op_extend(out, strlen("12.3456"));

		fill_digits(places, 2, units / DECIMALS, 10);
		places[0] = places[0] == '0' ? ' ' : places[0];
		places[2] = '.';
		fill_digits(places + 3, 4, units % DECIMALS, 10);
	} else {
		append_number(out, percent, FALSE);
	}
}

void op_append_change(GString *out, double percent)
{
	append_number(out, percent, TRUE);
}

void op_fit_line(GString *line, guint columns)
{
	const guint tab_width = 8;
	gboolean has_colour = FALSE;
	gsize last_fit = 0;
	guint width = 0;

	for (const char *at = line->str; columns > 0 && *at; at = g_utf8_next_char(at)) {
		if (*at == '\033' && strchr(at, 'm')) {
			at = strchr(at, 'm');
			has_colour = TRUE;
			continue;
		}
		if (width < columns)
			last_fit = at - line->str;
		width += *at == '\t' ? tab_width : 1U + g_unichar_iswide(g_utf8_get_char(at));
		if (width > columns) {
			g_string_append(g_string_truncate(line, last_fit),
			                has_colour ? "~\033[0m" : "~");
			return;
		}
	}
}
