#include "libop/symbols/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

/* The C++ demangler's stack grows with the name, and its output can grow exponentially. */
#define MAX_MANGLED 8192
#define MAX_DEMANGLED 65536
#define MAX_NESTING 64

typedef int Demangler(const char *name, int options, demangle_callbackref emit, void *sink);

typedef struct {
	GString *text;
	jmp_buf too_long;
} Sink;

static void emit(const char *piece, size_t size, void *data)
{
	Sink *sink = data;

	if (sink->text->len + size > MAX_DEMANGLED)
		longjmp(sink->too_long, 1);
	g_string_append_len(sink->text, piece, size);
}

static gboolean run(Demangler *demangler, const char *name, int options, GString *text)
{
	Sink sink = { .text = g_string_truncate(text, 0) };

	if (setjmp(sink.too_long))
		return FALSE;
	return demangler(name, options | DMGL_PARAMS | DMGL_ANSI, emit, &sink);
}

/* Returns the end of the template argument that begins at `at`, or NULL. */
static const char *argument_end(const char *at)
{
	for (int depth = 0; *at && depth < MAX_NESTING; at++) {
		if (depth == 0 && (*at == ',' || *at == '>'))
			return at;
		depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
	}
	return NULL;
}

/* Whether `at` is ", " and one of the policies that containers have by default. */
static gboolean is_default_argument(const char *at)
{
	static const char *const policies[] = { "allocator<", "char_traits<", "less<",
		                                "hash<",      "equal_to<",    "default_delete<" };

	if (!g_str_has_prefix(at, ", "))
		return FALSE;
	for (gsize i = 0; i < G_N_ELEMENTS(policies); i++) {
		if (g_str_has_prefix(at + 2, policies[i]))
			return TRUE;
	}
	return FALSE;
}

static void drop_namespaces(GString *text)
{
	static const char *const prefixes[] = { "std::__cxx11::", "std::__1::", "std::" };
	char *to = text->str;

	for (const char *at = text->str; *at;) {
		char before = to > text->str ? to[-1] : ' ';
		gboolean begins_name =
			*at == 's' && !g_ascii_isalnum(before) && !strchr("_:", before);
		gsize skip = 0;

		for (gsize i = 0; begins_name && !skip && i < G_N_ELEMENTS(prefixes); i++)
			skip = g_str_has_prefix(at, prefixes[i]) ? strlen(prefixes[i]) : 0;
		if (skip)
			at += skip;
		else
			*to++ = *at++;
	}
	g_string_truncate(text, to - text->str);
}

/* Only those that end a list go, so that no other argument seems to take their place. */
static void drop_default_arguments(GString *text)
{
	char *to = text->str;

	for (const char *at = text->str; *at;) {
		const char *end = at;

		while (end && is_default_argument(end))
			end = argument_end(end + 2);
		if (end && end > at && *end == '>')
			at = end;
		else
			*to++ = *at++;
	}
	g_string_truncate(text, to - text->str);
}

static void shorten(GString *text)
{
	static const char *const typedefs[] = { "string",        "string_view",   "stringstream",
		                                "istringstream", "ostringstream", "stringbuf",
		                                "istream",       "ostream",       "iostream",
		                                "ifstream",      "ofstream",      "fstream",
		                                "filebuf",       "streambuf",     "ios" };

	drop_namespaces(text);
	drop_default_arguments(text);
	g_string_replace(text, "[abi:cxx11]", "", 0);
	for (gsize i = 0; i < G_N_ELEMENTS(typedefs) && strstr(text->str, "basic_"); i++) {
		g_autofree char *full = g_strdup_printf("basic_%s<char>", typedefs[i]);

		g_string_replace(text, full, typedefs[i], 0);
	}
	g_string_replace(text, " >", ">", 0);
}

const char *op_demangle(GStringChunk *strings, const char *name, OpDemangle style)
{
	if (style == OP_DEMANGLE_NONE || name[0] != '_' || (name[1] != 'Z' && name[1] != 'R') ||
	    strlen(name) > MAX_MANGLED)
		return name;

	const char *suffix = strchrnul(name, '@');
	g_autofree char *mangled = g_strndup(name, suffix - name);
	g_autoptr(GString) text = g_string_sized_new(256);

	/* Rust first, because its older names are valid C++ names too. */
	if (!run(rust_demangle_callback, mangled, 0, text)) {
		if (!run(cplus_demangle_v3_callback, mangled, DMGL_NO_RECURSE_LIMIT, text))
			return name;
		if (style == OP_DEMANGLE_SMART)
			shorten(text);
	}
	return g_string_chunk_insert(strings, g_string_append(text, suffix)->str);
}
