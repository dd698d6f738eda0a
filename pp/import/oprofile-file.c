#include "pp/import/oprofile-file.h"

#include "libop/base/error.h"

#define MAGIC "DAE\n"
#define OLDEST_VERSION 0x11
#define DESCRIPTOR_SIZE 32
#define NODE_SIZE 16
#define BUCKET_SIZE 4

static gboolean parse_field(const char *text, guint32 *value)
{
	guint64 number = OP_ODB_ALL;
	gboolean valid = g_str_equal(text, "all") ||
	                 g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32, &number, NULL);

	*value = number;
	return valid;
}

static gboolean parse_base_name(const char *base, OpOdbName *name)
{
	g_auto(GStrv) fields = g_strsplit(base, ".", 0);

	if (g_strv_length(fields) != 6)
		return FALSE;
	name->event = g_strdup(fields[0]);
	return parse_field(fields[1], &name->count) && parse_field(fields[2], &name->unit_mask) &&
	       parse_field(fields[3], &name->tgid) && parse_field(fields[4], &name->tid) &&
	       parse_field(fields[5], &name->cpu);
}

/* Cuts `text` at `separator`, and returns a copy of what followed; or NULL. */
static char *cut(char *text, const char *separator)
{
	char *at = strstr(text, separator);

	if (!at)
		return NULL;
	*at = 0;
	return g_strdup(at + strlen(separator));
}

OpOdbName *op_odb_name_parse(const char *path)
{
	OpOdbName *name = g_new0(OpOdbName, 1);
	g_autofree char *base = g_path_get_basename(path);

	name->path = g_strdup(path);
	name->application = g_path_get_dirname(path);
	name->callee = cut(name->application, "/{cg}/");
	name->image = cut(name->application, "/{dep}/");
	if (!name->image || !parse_base_name(base, name))
		g_clear_pointer(&name, op_odb_name_free);
	return name;
}

void op_odb_name_free(OpOdbName *name)
{
	g_free(name->path);
	g_free(name->application);
	g_free(name->image);
	g_free(name->callee);
	g_free(name->event);
	g_free(name);
}

/* The abi file has lines of "name value". */
static guint abi_value(const char *abi, const char *name, guint usual)
{
	const char *line = abi ? strstr(abi, name) : NULL;

	return line ? MIN(g_ascii_strtoull(line + strlen(name), NULL, 10), G_MAXUINT16) : usual;
}

static guint64 field(OpBytes header, guint offset, guint size)
{
	op_bytes_take(&header, offset);
	return op_bytes_uint(&header, size);
}

static void parse_header(OpBytes header, const char *abi, OpOdb *odb)
{
	guint64 speed = field(header, abi_value(abi, "offsetof_header_cpu_speed", 32), 8);
	guint time_size = abi_value(abi, "sizeof_time_t", 8);

	odb->cpu_type = field(header, 8, 4);
	odb->is_kernel = field(header, 24, 4) != 0;
	odb->callee_is_kernel =
		field(header, abi_value(abi, "offsetof_header_cg_to_is_kernel", 48), 4) != 0;
	memcpy(&odb->mhz, &speed, sizeof(speed));
	odb->mtime = field(header, abi_value(abi, "offsetof_header_mtime", 40),
	                   odb->version == OLDEST_VERSION && time_size == 4 ? 4 : 8);
}

gboolean op_odb_parse(const void *data, gsize size, const char *abi, OpOdb *odb, GError **error)
{
	OpBytes bytes = op_bytes(data, size, FALSE);

	if (size < 8 || memcmp(data, MAGIC, strlen(MAGIC)) != 0)
		return op_fail(error, "is not an OProfile sample file");
	bytes.big_endian = field(bytes, 4, 4) > G_MAXUINT16;
	odb->version = field(bytes, 4, 4);
	if (odb->version < OLDEST_VERSION || odb->version > OP_ODB_VERSION_1_0)
		return op_fail(error, "has version 0x%x, and only 0x%x to 0x%x can be read",
		               odb->version, OLDEST_VERSION, OP_ODB_VERSION_1_0);
	parse_header(
		op_bytes_slice(&bytes, abi_value(abi, "sizeof_struct_opd_header",
	                                         odb->version == OP_ODB_VERSION_1_0 ? 72 : 88)),
		abi, odb);

	OpBytes descriptor = op_bytes_slice(&bytes, DESCRIPTOR_SIZE);
	guint64 capacity = op_bytes_uint(&descriptor, 4);
	guint64 used = op_bytes_uint(&descriptor, 4);
	if (bytes.overrun || op_bytes_left(&bytes) != capacity * (NODE_SIZE + BUCKET_SIZE) ||
	    used > capacity)
		return op_fail(error, "is damaged%s: its length does not fit its header",
		               abi ? "" : ", or needs the session's abi file");
	odb->nodes = op_bytes_slice(&bytes, used * NODE_SIZE);
	op_bytes_take(&odb->nodes, NODE_SIZE); /* the first is never used */
	return TRUE;
}

gboolean op_odb_next(OpOdb *odb, guint64 *key, guint32 *count)
{
	OpBytes node = op_bytes_slice(&odb->nodes, NODE_SIZE);

	*key = op_bytes_uint(&node, 8);
	*count = op_bytes_uint(&node, 4);
	return !node.overrun;
}
