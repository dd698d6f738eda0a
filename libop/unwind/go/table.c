#include "libop/unwind/go/table.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define FLAG_TOPFRAME 1
#define FLAG_SPWRITE 2
#define MODULE_TEXT_WORD 22 /* moduledata.text */
#define MAX_NAME 1024
#define MAX_SEARCHED (256 << 20)

struct OpGoTable {
	OpTarget *target;
	guint quantum;      /* the unit of pc steps */
	guint flags_offset; /* in a function's record */
	guint count;
	guint64 text;
	guint64 names;
	guint64 pc_tables;
	guint64 functions;
};

static guint64 read_number(OpTarget *target, guint64 address, guint size)
{
	guint8 buffer[8];
	OpBytes bytes = op_target_read(target, address, buffer, size);

	return op_bytes_uint(&bytes, size);
}

static gboolean read_header(OpGoTable *table, guint64 address)
{
	guint word = op_target_arch(table->target)->abi.word_size;
	guint8 buffer[8 + 8 * 8];
	OpBytes bytes = op_target_read(table->target, address, buffer, sizeof(buffer));
	guint32 magic = op_bytes_uint(&bytes, 4);
	guint64 fields[8], low, high;
	GElf_Shdr module;

	if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || op_bytes_uint(&bytes, 2))
		return FALSE;
	table->quantum = op_bytes_uint(&bytes, 1);
	if (!table->quantum || op_bytes_uint(&bytes, 1) != word)
		return FALSE;
	for (gsize i = 0; i < G_N_ELEMENTS(fields); i++)
		fields[i] = op_bytes_uint(&bytes, word);
	table->flags_offset = magic == MAGIC_1_18 ? 37 : 41;
	table->count = MIN(fields[0], op_image_size(op_target_image(table->target)) / 8);
	table->text = fields[2];
	table->names = address + fields[3];
	table->pc_tables = address + fields[6];
	table->functions = address + fields[7];
	/* Since Go 1.26, only the module's record says where the text begins. */
	if (!table->text && op_image_section(op_target_image(table->target), ".go.module", &module))
		table->text =
			read_number(table->target, module.sh_addr + MODULE_TEXT_WORD * word, word);
	return !bytes.overrun && table->count && table->text &&
	       op_target_code_range(table->target, table->text, &low, &high);
}

/* An external linker merges the table of a PIE into .data.rel.ro. */
static gboolean search_header(OpGoTable *table, const GElf_Shdr *section)
{
	guint8 buffer[16 << 10];

	for (guint64 at = 0; at < MIN(section->sh_size, MAX_SEARCHED); at += sizeof(buffer)) {
		OpBytes bytes = op_target_read(table->target, section->sh_addr + at, buffer,
		                               sizeof(buffer));

		for (guint64 address = section->sh_addr + at; op_bytes_left(&bytes); address += 4) {
			if ((op_bytes_uint(&bytes, 4) | 1) == MAGIC_1_20 &&
			    read_header(table, address))
				return TRUE;
		}
	}
	return FALSE;
}

OpGoTable *op_go_table_open(OpTarget *target)
{
	const OpImage *image = op_target_image(target);
	OpGoTable table = { target };
	GElf_Shdr section;
	gboolean found = FALSE;

	if (op_image_section(image, ".gopclntab", &section))
		found = read_header(&table, section.sh_addr);
	else if (op_image_section(image, ".go.buildinfo", NULL) &&
	         (op_image_section(image, ".data.rel.ro.gopclntab", &section) ||
	          op_image_section(image, ".data.rel.ro", &section)))
		found = search_header(&table, &section);
	return found ? g_memdup2(&table, sizeof(table)) : NULL;
}

/* One more entry than there are functions gives the end of the last. */
static guint64 start_of(const OpGoTable *table, guint number)
{
	return table->text + read_number(table->target, table->functions + 8 * (guint64)number, 4);
}

guint op_go_search(const OpGoTable *table, guint64 address)
{
	guint low = 0, high = table->count;

	while (high - low > 1) {
		guint middle = low + (high - low) / 2;

		if (start_of(table, middle) <= address)
			low = middle;
		else
			high = middle;
	}
	return low;
}

gboolean op_go_function(const OpGoTable *table, guint number, OpGoFunction *function)
{
	guint64 offset = read_number(table->target, table->functions + 8 * (guint64)number + 4, 4);
	guint8 buffer[44];
	OpBytes record =
		op_target_read(table->target, table->functions + offset, buffer, sizeof(buffer));

	if (number >= table->count || op_bytes_left(&record) <= table->flags_offset)
		return FALSE;
	function->start = table->text + op_bytes_uint(&record, 4);
	function->end = start_of(table, number + 1);
	function->name = table->names + op_bytes_uint(&record, 4);
	op_bytes_take(&record, 8);
	offset = op_bytes_uint(&record, 4);
	function->sp_table = offset ? table->pc_tables + offset : 0;
	function->is_outermost = buffer[table->flags_offset] & FLAG_TOPFRAME;
	function->switches_stack = buffer[table->flags_offset] & FLAG_SPWRITE;
	return function->start == start_of(table, number) && function->start < function->end;
}

/* C code that Go's own linker places among the functions has no table of depths. */
gboolean op_go_function_at(const OpGoTable *table, guint64 address, OpGoFunction *function)
{
	return op_go_function(table, op_go_search(table, address), function) &&
	       address >= function->start && address < function->end && function->sp_table;
}

char *op_go_function_name(const OpGoTable *table, guint64 address)
{
	char buffer[MAX_NAME];
	OpGoFunction function;

	if (!op_go_function_at(table, address, &function))
		return NULL;

	OpBytes name = op_target_read(table->target, function.name, buffer, sizeof(buffer));

	return op_bytes_left(&name) && buffer[0] ? g_strndup(buffer, op_bytes_left(&name)) : NULL;
}

OpGoDepths op_go_depths(const OpGoFunction *function)
{
	return (OpGoDepths){ function->sp_table, function->start, function->start, -1 };
}

/* Each step is a zig-zag change of the value, then a length. No change ends the table. */
gboolean op_go_next_depth(const OpGoTable *table, OpGoDepths *depths)
{
	guint8 buffer[10];
	OpBytes bytes = op_target_read(table->target, depths->position, buffer, sizeof(buffer));
	guint32 change = op_bytes_uleb(&bytes);
	guint32 length = op_bytes_uleb(&bytes);

	if (!depths->position || !change || !length || bytes.overrun)
		return FALSE;
	depths->position += bytes.at - buffer;
	depths->depth = depths->depth + (-(change & 1) ^ change >> 1);
	depths->start = depths->end;
	depths->end += (guint64)length * table->quantum;
	return depths->end > depths->start;
}
