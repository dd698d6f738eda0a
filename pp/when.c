#include "pp/when.h"

#include <math.h>
#include <string.h>

#include "libop/base/error.h"

#define SECOND G_GUINT64_CONSTANT(1000000000)
#define MAX_SECONDS 4e9 /* keeps the sum of two times within 64 bits */
#define MAX_LENGTH 80

static gboolean parse_duration(const char *text, guint64 *nanoseconds)
{
	static const struct {
		const char *suffix;
		double seconds;
	} units[] = { { "", 1 },   { "s", 1 },    { "ms", 1e-3 },
		      { "m", 60 }, { "h", 3600 }, { "d", 86400 } };
	gsize digits = strspn(text, "0123456789.");
	char *end;
	double value = g_ascii_strtod(text, &end);

	if (digits == 0 || end != text + digits)
		return FALSE;
	for (gsize i = 0; i < G_N_ELEMENTS(units); i++) {
		if (g_ascii_strcasecmp(end, units[i].suffix) == 0 &&
		    value * units[i].seconds <= MAX_SECONDS) {
			*nanoseconds = round(value * units[i].seconds * SECOND);
			return TRUE;
		}
	}
	return FALSE;
}

/* [YYYY-MM-DD(T| )]H:MM[:SS[.F]][Z]. A clock time is parsed as one on the epoch's first day. */
static gboolean parse_clock(const char *text, OpMoment *moment)
{
	g_auto(GStrv) parts = g_regex_split_simple(
		"^(?:(\\d{4}-\\d\\d-\\d\\d)[T ])?(\\d\\d?):(\\d\\d)(:\\d\\d(?:\\.\\d+)?|)(Z?)$",
		text, G_REGEX_CASELESS | G_REGEX_RAW, 0);

	if (g_strv_length(parts) < 6)
		return FALSE;

	gboolean is_dated = *parts[1] != '\0';
	if (!is_dated && *parts[5])
		return FALSE;

	g_autofree char *iso =
		g_strdup_printf("%sT%s%s:%s%s%s", is_dated ? parts[1] : "1970-01-01",
	                        parts[2][1] ? "" : "0", parts[2], parts[3],
	                        *parts[4] ? parts[4] : ":00", is_dated && !*parts[5] ? "" : "Z");
	g_autoptr(GTimeZone) local = g_time_zone_new_local();
	g_autoptr(GDateTime) date = g_date_time_new_from_iso8601(iso, local);
	if (!date || g_date_time_to_unix(date) < 0 || g_date_time_to_unix(date) > MAX_SECONDS)
		return FALSE;
	moment->kind = is_dated ? OP_MOMENT_DATED : OP_MOMENT_CLOCK;
	moment->nanoseconds = g_date_time_to_unix(date) * SECOND +
	                      g_date_time_get_microsecond(date) * G_GUINT64_CONSTANT(1000);
	return TRUE;
}

static gboolean parse_moment(const char *start, gsize length, OpMoment *moment)
{
	g_autofree char *text = g_strstrip(g_strndup(start, length));

	*moment = (OpMoment){ *text ? OP_MOMENT_AFTER_START : OP_MOMENT_OPEN };
	return !*text || parse_duration(text, &moment->nanoseconds) || parse_clock(text, moment);
}

static gboolean parse_range(const char *text, OpWhen *when)
{
	if (g_ascii_strncasecmp(text, "last-", strlen("last-")) == 0) {
		*when = (OpWhen){ .from.kind = OP_MOMENT_BEFORE_END };
		return parse_duration(text + strlen("last-"), &when->from.nanoseconds);
	}
	/* Dates hold dashes too. */
	for (const char *dash = strchr(text, '-'); dash; dash = strchr(dash + 1, '-')) {
		if (parse_moment(text, dash - text, &when->from) &&
		    parse_moment(dash + 1, strlen(dash + 1), &when->to))
			return when->from.kind == when->to.kind ||
			       when->from.kind == OP_MOMENT_OPEN || when->to.kind == OP_MOMENT_OPEN;
	}
	return FALSE;
}

gboolean op_when_parse(const char *text, OpWhen *when, GError **error)
{
	if (strlen(text) > MAX_LENGTH || !parse_range(text, when))
		return op_fail(
			error,
			"time:%.80s is not a range. Write both ends alike, as in time:2-4.5, "
			"time:14:30-14:35 or time:2030-01-31T14:30-, or write time:last-5m.",
			text);

	gboolean is_closed = when->from.kind != OP_MOMENT_OPEN && when->to.kind != OP_MOMENT_OPEN;
	gboolean wraps = when->from.kind == OP_MOMENT_CLOCK &&
	                 when->from.nanoseconds != when->to.nanoseconds;
	if (is_closed && !wraps && when->from.nanoseconds >= when->to.nanoseconds)
		return op_fail(error, "time:%s does not end after it begins.", text);
	return TRUE;
}

static guint64 clock_on_day(guint64 clock, guint64 start, int days_later)
{
	g_autoptr(GDateTime) first = g_date_time_new_from_unix_local(start / SECOND);
	g_autoptr(GDateTime) day = g_date_time_add_days(first, days_later);
	int seconds = clock / SECOND;
	g_autoptr(GDateTime) date = g_date_time_new_local(
		g_date_time_get_year(day), g_date_time_get_month(day),
		g_date_time_get_day_of_month(day), seconds / 3600, seconds / 60 % 60, seconds % 60);

	return MAX(g_date_time_to_unix(date), 0) * SECOND + clock % SECOND;
}

static guint64 place(OpMoment moment, OpTimeSpan session, int day, guint64 open)
{
	switch (moment.kind) {
	case OP_MOMENT_AFTER_START:
		return session.from + moment.nanoseconds;
	case OP_MOMENT_BEFORE_END:
		return session.to - MIN(moment.nanoseconds, session.to);
	case OP_MOMENT_CLOCK:
		return clock_on_day(moment.nanoseconds, session.from, day);
	case OP_MOMENT_DATED:
		return moment.nanoseconds;
	default:
		return open;
	}
}

static OpTimeSpan place_range(const OpWhen *when, OpTimeSpan session, int day)
{
	gboolean past_midnight = when->from.nanoseconds > when->to.nanoseconds;

	return (OpTimeSpan){ place(when->from, session, day, 0),
		             place(when->to, session, day + past_midnight, G_MAXUINT64) };
}

gboolean op_when_resolve(const OpWhen *when, OpTimeSpan session, OpTimeSpan *span, GError **error)
{
	guint fits = 0;

	*span = place_range(when, session, 0);
	if (when->from.kind != OP_MOMENT_CLOCK && when->to.kind != OP_MOMENT_CLOCK)
		return TRUE;
	for (int day = -1; day <= 2; day++) {
		OpTimeSpan range = place_range(when, session, day);
		guint64 first = when->from.kind == OP_MOMENT_OPEN ? range.to : range.from;
		guint64 last = when->to.kind == OP_MOMENT_OPEN ? range.from : range.to;

		if (first <= session.to && last >= session.from) {
			*span = range;
			fits++;
		}
	}
	if (fits > 1) {
		g_autofree char *start = op_time_to_string(session.from);

		return op_fail(error,
		               "The session has that clock time on several days. Add the date, as "
		               "in time:%s-.",
		               start);
	}
	return TRUE;
}

char *op_time_to_string(guint64 time)
{
	g_autoptr(GDateTime) date = g_date_time_new_from_unix_local(time / SECOND);

	return g_date_time_format(date, "%Y-%m-%dT%H:%M:%S");
}
