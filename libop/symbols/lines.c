#include "libop/symbols/lines.h"

#include <dwarf.h>

#include "libop/symbols/demangle.h"
#include "libop/symbols/dwarf-file.h"
#include "libop/symbols/ranges.h"

#define NO_SCOPE G_MAXUINT
#define MAX_DEPTH 1024
#define FEW_UNITS 128

/* A function, or one inlined call. */
typedef struct {
	Dwarf_Die die;
	guint caller; /* the scope that it was inlined into, or NO_SCOPE */
	/* Filled on first use: its own name, and the place of the call. */
	OpSourceFrame call;
	GArray *inlined; /* for a function that was hit: the ranges of the scopes inside it */
} Scope;

typedef struct {
	Dwarf_Die die;
	GArray *scopes;
	GArray *ranges; /* of functions; NULL until the unit is read */
	gboolean is_read_thoroughly;
	/* libdw mixes the lines of discarded functions with the true ones below this address. */
	guint64 discarded_end;
} Unit;

struct OpLines {
	OpDwarfFile file, shared;
	GArray *units;
	GArray *ranges;    /* of units */
	GHashTable *names; /* libdw's string -> the demangled name */
	GHashTable *paths; /* libdw's string -> the full path */
	GStringChunk *strings;
	OpDemangle demangle;
	gboolean has_code_at_zero;
	gboolean has_all_units;
};

/* Returns whether `die`, which belongs to `unit`, has any code. */
static gboolean add_ranges(const OpLines *lines, Unit *unit, GArray *ranges, Dwarf_Die *die,
                           gsize index)
{
	guint before = ranges->len;
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		OpRange range = { .start = start, .end = end, .index = index };

		/* Linkers move the functions that they discard to 0 or 1. */
		if (start <= 1 && !lines->has_code_at_zero)
			unit->discarded_end = MAX(unit->discarded_end, end);
		else if (start < end)
			g_array_append_val(ranges, range);
	}
	return ranges->len > before;
}

static void clear_scope(gpointer scope)
{
	g_clear_pointer(&((Scope *)scope)->inlined, g_array_unref);
}

static void clear_unit(gpointer data)
{
	Unit *unit = data;

	g_clear_pointer(&unit->scopes, g_array_unref);
	g_clear_pointer(&unit->ranges, g_array_unref);
}

static void add_unit(OpLines *lines, Dwarf_Die die)
{
	Unit unit = { die };

	if (die.addr && add_ranges(lines, &unit, lines->ranges, &die, lines->units->len))
		g_array_append_val(lines->units, unit);
}

static void list_all_units(OpLines *lines)
{
	Dwarf_CU *cu = NULL;

	g_array_set_size(lines->units, 0);
	g_array_set_size(lines->ranges, 0);
	for (Dwarf_Die die;
	     dwarf_get_units(lines->file.dwarf, cu, &cu, NULL, NULL, &die, NULL) == 0;)
		add_unit(lines, die);
	op_ranges_sort(lines->ranges);
	lines->has_all_units = TRUE;
}

/*
 * .debug_aranges spares a short report the reading of every unit. It is only a hint: Clang writes
 * none, and discarded functions are in it.
 */
static const OpRange *find_unit(OpLines *lines, guint64 address)
{
	const OpRange *range = op_ranges_find(lines->ranges, address);
	Dwarf_Die die;

	if (range || lines->has_all_units || !lines->file.dwarf)
		return range;
	if (lines->units->len < FEW_UNITS && dwarf_addrdie(lines->file.dwarf, address, &die)) {
		add_unit(lines, die);
		op_ranges_sort(lines->ranges);
	}
	if (!op_ranges_find(lines->ranges, address))
		list_all_units(lines);
	return op_ranges_find(lines->ranges, address);
}

OpLines *op_lines_new(const OpImage *image, const OpImage *shared, GStringChunk *strings,
                      OpDemangle demangle)
{
	OpLines *lines = g_new(OpLines, 1);
	GElf_Shdr text;

	*lines = (OpLines){
		.units = g_array_new(FALSE, FALSE, sizeof(Unit)),
		.ranges = op_ranges_new(),
		.names = g_hash_table_new(NULL, NULL),
		.paths = g_hash_table_new(NULL, NULL),
		.strings = strings,
		.demangle = demangle,
		.has_code_at_zero = op_image_section(image, ".text", &text) && !text.sh_addr,
	};
	g_array_set_clear_func(lines->units, clear_unit);
	/* A module's DWARF means nothing before it is relocated. */
	if (op_image_header(image)->e_type == ET_REL || !op_dwarf_file_open(&lines->file, image))
		return lines;
	if (shared && op_dwarf_file_open(&lines->shared, shared))
		dwarf_setalt(lines->file.dwarf, lines->shared.dwarf);
	return lines;
}

void op_lines_free(OpLines *lines)
{
	if (!lines)
		return;
	g_array_unref(lines->units);
	g_array_unref(lines->ranges);
	g_hash_table_unref(lines->names);
	g_hash_table_unref(lines->paths);
	op_dwarf_file_clear(&lines->file);
	op_dwarf_file_clear(&lines->shared);
	g_free(lines);
}

static gboolean add_scope(OpLines *lines, Unit *unit, GArray *ranges, Dwarf_Die *die, guint caller)
{
	Scope scope = { *die, caller };

	return add_ranges(lines, unit, ranges, die, unit->scopes->len) &&
	       g_array_append_val(unit->scopes, scope);
}

static void read_calls(OpLines *lines, Unit *unit, GArray *ranges, Dwarf_Die *parent, guint caller,
                       guint depth)
{
	Dwarf_Die die;

	if (depth > MAX_DEPTH || dwarf_child(parent, &die) != 0)
		return;
	do {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_inlined_subroutine &&
		    add_scope(lines, unit, ranges, &die, caller))
			read_calls(lines, unit, ranges, &die, unit->scopes->len - 1, depth + 1);
		else if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
		         tag == DW_TAG_catch_block)
			read_calls(lines, unit, ranges, &die, caller, depth + 1);
	} while (dwarf_siblingof(&die, &die) == 0);
}

static void read_functions(OpLines *lines, Unit *unit, Dwarf_Die *parent, guint depth)
{
	Dwarf_Die die;

	if (depth > MAX_DEPTH || dwarf_child(parent, &die) != 0)
		return;
	do {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_subprogram)
			add_scope(lines, unit, unit->ranges, &die, NO_SCOPE);
		if (tag == DW_TAG_namespace || tag == DW_TAG_module || unit->is_read_thoroughly)
			read_functions(lines, unit, &die, depth + 1);
	} while (dwarf_siblingof(&die, &die) == 0);
}

static void read_unit(OpLines *lines, Unit *unit, gboolean thoroughly)
{
	Dwarf_Die split = { 0 };
	guint8 type = 0;

	clear_unit(unit);
	unit->scopes = g_array_new(FALSE, FALSE, sizeof(Scope));
	g_array_set_clear_func(unit->scopes, clear_scope);
	unit->ranges = op_ranges_new();
	unit->is_read_thoroughly = thoroughly;
	dwarf_cu_info(unit->die.cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
	read_functions(lines, unit, type == DW_UT_skeleton && split.addr ? &split : &unit->die, 0);
	op_ranges_sort(unit->ranges);
}

/* Most of a unit describes types. Only lambdas and their like make it worth looking in there. */
static const OpRange *find_function(OpLines *lines, Unit *unit, guint64 address)
{
	if (!unit->ranges)
		read_unit(lines, unit, FALSE);
	if (!unit->is_read_thoroughly && !op_ranges_find(unit->ranges, address))
		read_unit(lines, unit, TRUE);
	return op_ranges_find(unit->ranges, address);
}

/* Returns the innermost scope at `address`, or NO_SCOPE. */
static guint find_scope(OpLines *lines, Unit *unit, guint64 address)
{
	const OpRange *function = find_function(lines, unit, address);

	if (!function)
		return NO_SCOPE;

	/* A copy, because the array moves as it grows. */
	Scope scope = g_array_index(unit->scopes, Scope, function->index);

	if (!scope.inlined) {
		scope.inlined = op_ranges_new();
		read_calls(lines, unit, scope.inlined, &scope.die, function->index, 0);
		op_ranges_sort(scope.inlined);
		g_array_index(unit->scopes, Scope, function->index) = scope;
	}
	return (op_ranges_find(scope.inlined, address) ?: function)->index;
}

static const char *string_attribute(Dwarf_Die *die, guint name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_attribute(Dwarf_Die *die, guint name, Dwarf_Word otherwise)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) == 0 ? value : otherwise;
}

static const char *full_path(OpLines *lines, Unit *unit, const char *name)
{
	if (!name)
		return NULL;

	const char *path = g_hash_table_lookup(lines->paths, name);

	if (path)
		return path;

	const char *folder = string_attribute(&unit->die, DW_AT_comp_dir);
	/* libdw has put the folder in front already if the file lies right in it. */
	gboolean is_whole = name[0] == '/' || !folder || g_str_has_prefix(name, folder);
	g_autofree char *joined = g_build_filename(is_whole ? "" : folder, name, NULL);
	g_autofree char *tidy = joined[0] == '/' ? g_canonicalize_filename(joined, NULL) : NULL;

	/* Equal paths give the same pointer. */
	path = g_string_chunk_insert_const(lines->strings, tidy ? tidy : joined);
	g_hash_table_insert(lines->paths, (gpointer)name, (gpointer)path);
	return path;
}

static const char *function_name(OpLines *lines, Dwarf_Die *die)
{
	const char *name = string_attribute(die, DW_AT_linkage_name);

	if (!name)
		name = string_attribute(die, DW_AT_MIPS_linkage_name);
	/* In C, a linkage name is an assembler label such as __GI_memcpy. */
	if (!name || !(g_str_has_prefix(name, "_Z") || g_str_has_prefix(name, "_R")))
		name = string_attribute(die, DW_AT_name) ?: name;
	if (!name)
		return "[unknown]";

	const char *demangled = g_hash_table_lookup(lines->names, name);

	if (!demangled) {
		demangled = op_demangle(lines->strings, name, lines->demangle);
		g_hash_table_insert(lines->names, (gpointer)name, (gpointer)demangled);
	}
	return demangled;
}

static void describe_call(OpLines *lines, Unit *unit, Scope *scope)
{
	Dwarf_Word file = number_attribute(&scope->die, DW_AT_call_file, G_MAXSIZE);
	Dwarf_Files *files;

	scope->call.function = function_name(lines, &scope->die);
	scope->call.line = number_attribute(&scope->die, DW_AT_call_line, 0);
	if (dwarf_getsrcfiles(&unit->die, &files, NULL) == 0)
		scope->call.file = full_path(lines, unit, dwarf_filesrc(files, file, NULL, NULL));
}

void op_lines_find(OpLines *lines, guint64 address, GArray *frames)
{
	const OpRange *range = find_unit(lines, address);
	OpSourceFrame frame = { 0 };
	int number;

	if (!range)
		return;

	Unit *unit = &g_array_index(lines->units, Unit, range->index);
	guint index = find_scope(lines, unit, address);
	Dwarf_Line *line =
		address >= unit->discarded_end ? dwarf_getsrc_die(&unit->die, address) : NULL;

	if (line && dwarf_lineno(line, &number) == 0) {
		frame.file = full_path(lines, unit, dwarf_linesrc(line, NULL, NULL));
		frame.line = number;
	}
	if (index == NO_SCOPE && frame.file)
		g_array_append_val(frames, frame);
	while (index != NO_SCOPE) {
		Scope *scope = &g_array_index(unit->scopes, Scope, index);

		if (!scope->call.function)
			describe_call(lines, unit, scope);
		frame.function = scope->call.function;
		g_array_append_val(frames, frame);
		frame = scope->call;
		index = scope->caller;
	}
}
