#include "libop/track/kallsyms.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "libop/base/bytes.h"

#define TABLE_MAGIC 0x4b53594e

/* A table is this header, the entries in ascending order, one that marks the end, and the names. */
typedef struct {
	guint32 magic;
	guint32 size;
	guint32 count;
} Header;

typedef struct {
	guint32 offset;
	guint32 name;
} Entry;

typedef struct {
	guint64 base;
	guint64 size; /* 0 if unknown */
	GArray *entries;
	GString *names;
} Builder;

typedef struct {
	guint64 address;
	const char *name;
	const char *module; /* or NULL */
} Symbol;

/* Calls `func` for each function until it returns FALSE. Lines are "ADDRESS T NAME\t[MODULE]". */
static void read_functions(gboolean (*func)(void *data, const Symbol *symbol), void *data)
{
	FILE *file = fopen("/proc/kallsyms", "re");
	g_autofree char *line = NULL;
	size_t room = 0;

	if (!file)
		return;
	while (getline(&line, &room, file) > 0) {
		char *rest;
		Symbol symbol = { .address = strtoull(line, &rest, 16) };

		if (strnlen(rest, 4) < 4 || !strchr("tTwW", rest[1]))
			continue;
		rest += 3;
		symbol.name = strsep(&rest, "\t\n");
		if (rest && *rest++ == '[')
			symbol.module = strsep(&rest, "]");
		/* ARM marks the kinds of code with symbols such as $a. */
		if (*symbol.name != '$' && !func(data, &symbol))
			break;
	}
	fclose(file);
}

static Builder *builder_new(guint64 base)
{
	Builder *builder = g_new0(Builder, 1);

	builder->base = base;
	builder->entries = g_array_new(FALSE, FALSE, sizeof(Entry));
	builder->names = g_string_new(NULL);
	return builder;
}

/*
 * The linker's names for the ends of sections, such as _stext and __entry_text_start, and the
 * 32-bit name of a system call that serves both word sizes.
 */
static gboolean is_poor_alias(const char *name)
{
	return *name == '_' &&
	       (g_str_has_prefix(name, "__ia32_") || g_str_has_suffix(name, "text") ||
	        g_str_has_suffix(name, "_start") || g_str_has_suffix(name, "_end"));
}

static void builder_add(Builder *builder, const Symbol *symbol)
{
	Entry entry = { symbol->address - builder->base, builder->names->len };
	GArray *entries = builder->entries;
	Entry *last = entries->len ? &g_array_index(entries, Entry, entries->len - 1) : NULL;

	if (symbol->address - builder->base > G_MAXINT32)
		return;
	/* Those aside, the kernel lists the best of several aliases first. */
	if (!last || last->offset != entry.offset)
		g_array_append_val(entries, entry);
	else if (is_poor_alias(builder->names->str + last->name))
		*last = entry;
	else
		return;
	g_string_append_len(builder->names, symbol->name, strlen(symbol->name) + 1);
}

static int compare_entries(const void *a, const void *b)
{
	return (gint32)((const Entry *)a)->offset - (gint32)((const Entry *)b)->offset;
}

/* Frees the builder. Without a size, the last function ends with its page. */
static GBytes *builder_finish(Builder *builder)
{
	g_autoptr(GArray) entries = builder->entries;
	Entry end = { builder->size, builder->names->len };

	if (!builder->size && entries->len) {
		g_array_sort(entries, compare_entries);
		end.offset = (g_array_index(entries, Entry, entries->len - 1).offset |
		              (getpagesize() - 1)) +
		             1;
	}
	g_array_append_val(entries, end);
	g_string_append_c(builder->names, '\0');
	Header header = { TABLE_MAGIC,
		          sizeof(Header) + entries->len * sizeof(Entry) + builder->names->len,
		          entries->len - 1 };

	g_string_prepend_len(builder->names, entries->data, entries->len * sizeof(Entry));
	g_string_prepend_len(builder->names, (const char *)&header, sizeof(header));
	GBytes *table = g_string_free_to_bytes(builder->names);

	g_free(builder);
	return table;
}

static gboolean find_by_name(void *data, const Symbol *symbol)
{
	Symbol *wanted = data;
	gboolean is_it = strcmp(symbol->name, wanted->name) == 0;

	if (is_it)
		wanted->address = symbol->address;
	return !is_it;
}

guint64 op_kallsyms_address(const char *name)
{
	Symbol wanted = { .name = name };

	read_functions(find_by_name, &wanted);
	return wanted.address;
}

guint64 op_kallsyms_text_start(void)
{
	return op_kallsyms_address("_stext");
}

static gboolean find_build_id(OpIdentity *identity)
{
	g_autofree char *contents = NULL;
	gsize size = 0;

	g_file_get_contents("/sys/kernel/notes", &contents, &size, NULL);
	OpBytes notes = op_bytes(contents, size, G_BYTE_ORDER == G_BIG_ENDIAN);

	while (op_bytes_left(&notes)) {
		guint64 owner_size = op_bytes_uint(&notes, 4), id_size = op_bytes_uint(&notes, 4);
		guint type = op_bytes_uint(&notes, 4);
		OpBytes owner = op_bytes_slice(&notes, (owner_size + 3) / 4 * 4);
		const guint8 *id = op_bytes_take(&notes, (id_size + 3) / 4 * 4);

		if (id && type == NT_GNU_BUILD_ID && strcmp(op_bytes_string(&owner), "GNU") == 0) {
			*identity =
				(OpIdentity){ OP_IDENTITY_BUILD_ID, MIN(id_size, OP_IDENTITY_MAX) };
			memcpy(identity->bytes, id, identity->size);
			return TRUE;
		}
	}
	return FALSE;
}

OpIdentity op_kallsyms_identity(void)
{
	g_autofree char *version = NULL;
	gsize size = 0;
	OpIdentity identity;

	if (find_build_id(&identity))
		return identity;
	g_file_get_contents("/proc/version", &version, &size, NULL);
	return op_identity_of_bytes(version, size);
}

static gboolean add_kernel_function(void *data, const Symbol *symbol)
{
	Builder *builder = data;

	if (symbol->module || strcmp(symbol->name, "_etext") == 0 ||
	    strcmp(symbol->name, "_sinittext") == 0) {
		builder->size = symbol->module ? 0 : symbol->address - builder->base;
		return FALSE;
	}
	builder_add(builder, symbol);
	return TRUE;
}

static GBytes *load_table(const char *path)
{
	g_autoptr(GMappedFile) file = g_mapped_file_new(path, FALSE, NULL);
	gsize size = file ? g_mapped_file_get_length(file) : 0;

	if (size <= sizeof(Header) + sizeof(Entry))
		return NULL;
	const char *contents = g_mapped_file_get_contents(file);
	const Header *header = (const void *)contents;

	if (header->magic != TABLE_MAGIC || header->size != size || contents[size - 1] ||
	    header->count >= (size - sizeof(Header)) / sizeof(Entry))
		return NULL;
	return g_mapped_file_get_bytes(file);
}

GBytes *op_kallsyms_kernel(guint64 text_start, int cache)
{
	OpIdentity identity = op_kallsyms_identity();
	g_autofree char *id = op_identity_to_string(&identity);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/kallsyms-%s", cache, id);
	GBytes *table = load_table(path);

	if (table)
		return table;
	Builder *builder = builder_new(text_start);

	read_functions(add_kernel_function, builder);
	table = builder_finish(builder);
	if (op_kallsyms_size(table))
		g_file_set_contents_full(
			path, g_bytes_get_data(table, NULL), g_bytes_get_size(table),
			G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING, 0600,
			NULL);
	return table;
}

static gboolean add_module_function(void *data, const Symbol *symbol)
{
	Builder *builder = symbol->module ? g_hash_table_lookup(data, symbol->module) : NULL;

	if (builder)
		builder_add(builder, symbol);
	return TRUE;
}

GHashTable *op_kallsyms_modules(GHashTable *bases)
{
	g_autoptr(GHashTable) builders = g_hash_table_new(g_str_hash, g_str_equal);
	GHashTable *tables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
	                                           (GDestroyNotify)g_bytes_unref);
	GHashTableIter iter;
	void *name, *value;

	for (g_hash_table_iter_init(&iter, bases); g_hash_table_iter_next(&iter, &name, &value);)
		g_hash_table_insert(builders, name, builder_new(*(guint64 *)value));
	read_functions(add_module_function, builders);
	for (g_hash_table_iter_init(&iter, builders); g_hash_table_iter_next(&iter, &name, &value);)
		g_hash_table_insert(tables, g_strdup(name), builder_finish(value));
	return tables;
}

guint64 op_kallsyms_size(GBytes *table)
{
	const Header *header = g_bytes_get_data(table, NULL);

	return ((const Entry *)(header + 1))[header->count].offset;
}

gboolean op_kallsyms_find(GBytes *table, guint64 offset, OpName *name)
{
	const Header *header = g_bytes_get_data(table, NULL);
	const Entry *entry = (const Entry *)(header + 1);
	const char *names = (const char *)(entry + header->count + 1);

	if (offset < entry->offset || offset >= entry[header->count].offset)
		return FALSE;
	for (guint count = header->count; count > 1; count -= count / 2) {
		if (entry[count / 2].offset <= offset)
			entry += count / 2;
	}
	if (entry->name >= (gsize)((const char *)header + header->size - names))
		return FALSE;
	*name = (OpName){ entry->offset, entry[1].offset - entry->offset, names + entry->name };
	return TRUE;
}
