#include "libop/symbols/alias.h"

#include "libop/symbols/symtab.h"

/* The C library's relics, which are as short as the names that replaced them, or shorter. */
static gboolean is_relic(const char *name)
{
	static const char *const relics[] = { "bcmp", "drem", "gamma", "index", "rindex", NULL };

	return g_strv_contains(relics, name);
}

static gboolean is_mangled(const char *name)
{
	return g_str_has_prefix(name, "_Z") || g_str_has_prefix(name, "_R");
}

/* Lower is better known. */
static guint64 obscurity(const OpRange *symbol)
{
	const char *name = symbol->name;
	/* The C library's internal aliases are the function's own name after this prefix. */
	gboolean is_internal = g_str_has_prefix(name, "__GI_");
	guint64 underscores = is_mangled(name) ? 0 : is_internal ? 3 : MIN(strspn(name, "_"), 3);
	guint64 is_local = (symbol->flags & OP_SYMBOL_LOCAL) != 0;

	return underscores << 34 | is_local << 33 | (guint64)is_relic(name) << 32 |
	       (guint32)strlen(name);
}

const OpRange *op_best_alias(const GArray *symbols, const OpRange *last)
{
	const OpRange *best = last;

	for (const OpRange *alias = last; alias > op_ranges_at(symbols, 0);) {
		alias--;
		if (alias->start != last->start || alias->end != last->end)
			break;
		if (obscurity(alias) != obscurity(best) ? obscurity(alias) < obscurity(best)
		                                        : strcmp(alias->name, best->name) < 0)
			best = alias;
	}
	return best;
}
