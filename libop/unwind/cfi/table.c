/*
 * The rule sources .eh_frame and .debug_frame. The first stays in the file, and the linker's index
 * of it is read as needed.
 */
#include "libop/unwind/cfi/cfi.h"

#include <dwarf.h>

#include "libop/base/sort.h"

#define MAX_FDE (1 << 20)
#define MAX_CIES 64
#define BLOCK_ENTRIES 512
#define BLOCK_SIZE (BLOCK_ENTRIES * sizeof(gint32[2]))
/* Forged FDEs may all share one long program. A request reads this much, plus some per byte. */
#define BUDGET (4 * MAX_FDE)
#define BUDGET_PER_BYTE 32

typedef struct {
	guint64 start;
	guint64 position; /* of the FDE */
} IndexEntry;

/* A position is an address for .eh_frame, and an offset into `data` for .debug_frame. */
typedef struct {
	OpTarget *target;
	const struct opw_arch *arch;
	OpBytes data; /* all of .debug_frame, which libelf owns */
	gboolean is_debug_frame;
	GArray *index;          /* IndexEntry; NULL if .eh_frame_hdr serves */
	guint64 header;         /* the address of .eh_frame_hdr */
	guint64 header_entries; /* the address of its table */
	guint8 **blocks;        /* of that table, as far as they have been read */
	guint blocks_read;
	guint count;
	GHashTable *cies; /* from position to OpCie */
	const OpCie *last_cie;
	guint64 last_cie_position;
	GByteArray *scratch;
} Table;

/* A CIE or an FDE. */
typedef struct {
	guint64 body; /* the position after the id */
	guint64 end;
	gboolean is_cie;
	guint64 cie;
} Entry;

static OpBytes fetch(const Table *table, guint64 position, void *buffer, gsize size)
{
	OpBytes data = table->data;

	if (!table->is_debug_frame)
		return op_target_read(table->target, position, buffer, size);
	op_bytes_take(&data, position);
	return op_bytes_slice(&data, MIN(size, op_bytes_left(&data)));
}

static gboolean read_entry(const Table *table, guint64 position, Entry *entry)
{
	guint8 buffer[20];
	OpBytes bytes = fetch(table, position, buffer, sizeof(buffer));
	guint64 length = op_bytes_uint(&bytes, 4);
	gboolean is_long = length == G_MAXUINT32;
	guint id_size = is_long && table->is_debug_frame ? 8 : 4;
	guint64 id_position = position + (is_long ? 12 : 4);

	if (is_long)
		length = op_bytes_uint(&bytes, 8);

	guint64 id = op_bytes_uint(&bytes, id_size);

	entry->body = id_position + id_size;
	entry->end = id_position + length;
	entry->is_cie = table->is_debug_frame ? op_sign_extend(id, 8 * id_size) == -1 : id == 0;
	entry->cie = table->is_debug_frame ? id : id_position - id;
	return !bytes.overrun && length >= id_size && length <= OP_CFI_MAX_SECTION &&
	       entry->end > position;
}

static const OpCie *find_cie(Table *table, guint64 position)
{
	guint8 buffer[OP_CFI_MAX_CIE];
	Entry entry;
	OpCie cie;

	if (table->last_cie && table->last_cie_position == position)
		return table->last_cie;
	table->last_cie_position = position;
	table->last_cie = g_hash_table_lookup(table->cies, &position);
	if (table->last_cie)
		return table->last_cie;
	if (!read_entry(table, position, &entry) || !entry.is_cie ||
	    entry.end - entry.body > sizeof(buffer) ||
	    !op_cfi_parse_cie(table->arch, fetch(table, entry.body, buffer, entry.end - entry.body),
	                      &cie))
		return NULL;
	if (g_hash_table_size(table->cies) == MAX_CIES)
		g_hash_table_remove_all(table->cies);

	OpCie *kept = g_memdup2(&cie, sizeof(cie));

	g_hash_table_insert(table->cies, g_memdup2(&position, sizeof(position)), kept);
	return table->last_cie = kept;
}

/* The FDE is valid until the next is read. */
static gboolean read_fde(Table *table, const Entry *entry, OpFde *fde)
{
	guint64 size = entry->end - entry->body;
	const OpCie *cie = entry->is_cie || size > MAX_FDE ? NULL : find_cie(table, entry->cie);

	if (!cie)
		return FALSE;
	if (!table->is_debug_frame && size > table->scratch->len)
		g_byte_array_set_size(table->scratch, size);

	OpBytes body = fetch(table, entry->body, table->scratch->data, size);

	return op_bytes_left(&body) == size &&
	       op_cfi_parse_fde(table->arch, cie, body, entry->body, fde);
}

/* Every new return site costs a search, which would otherwise read the file at each step. */
static OpBytes header_entry(Table *table, guint number)
{
	guint8 **block = &table->blocks[number / BLOCK_ENTRIES];

	if (!*block) {
		*block = g_malloc0(BLOCK_SIZE);
		table->blocks_read++;
		fetch(table, table->header_entries + number / BLOCK_ENTRIES * BLOCK_SIZE, *block,
		      BLOCK_SIZE);
	}
	return op_bytes(*block + number % BLOCK_ENTRIES * sizeof(gint32[2]), 8,
	                table->data.big_endian);
}

static IndexEntry index_entry(Table *table, guint number)
{
	if (table->index)
		return g_array_index(table->index, IndexEntry, number);

	guint64 mask = table->arch->abi.address_mask;
	OpBytes bytes = header_entry(table, number);
	guint64 start = table->header + op_bytes_int(&bytes, 4);
	guint64 position = table->header + op_bytes_int(&bytes, 4);

	start &= table->arch->abi.code_mask | ~(guint64)1;
	return (IndexEntry){ position == table->header ? G_MAXUINT64 : start & mask,
		             position & mask };
}

static gboolean read_indexed(Table *table, IndexEntry indexed, OpFde *fde, guint64 *cost)
{
	Entry entry;

	if (!read_entry(table, indexed.position, &entry))
		return FALSE;
	*cost += entry.end - entry.body;
	return read_fde(table, &entry, fde) && fde->start == indexed.start;
}

/* Returns the first of the entries with the greatest start that is not past `address`, or 0. */
static guint search(Table *table, guint64 address)
{
	guint low = 0, high = table->count;

	while (high - low > 1) {
		guint middle = low + (high - low) / 2;

		if (index_entry(table, middle).start <= address)
			low = middle;
		else
			high = middle;
	}
	/* Empty functions share their start with the next. */
	for (guint i = 0;
	     i < 4 && low && index_entry(table, low - 1).start == index_entry(table, low).start;
	     i++)
		low--;
	return low;
}

static void build_index(Table *table, guint64 position, guint64 size)
{
	guint64 end = position + MIN(size, OP_CFI_MAX_SECTION), low, high;
	Entry entry;
	OpFde fde;

	table->index = g_array_new(FALSE, FALSE, sizeof(IndexEntry));
	for (; position < end && read_entry(table, position, &entry); position = entry.end) {
		/* The FDEs of functions that the linker dropped start at 0. */
		if (read_fde(table, &entry, &fde) && fde.start &&
		    op_target_code_range(table->target, fde.start, &low, &high))
			g_array_append_val(table->index, ((IndexEntry){ fde.start, position }));
	}
	op_sort_by_key(table->index);
	table->count = table->index->len;
}

static Table *table_new(OpTarget *target)
{
	Table *table = g_new0(Table, 1);

	table->target = target;
	table->arch = op_target_arch(target);
	table->cies = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free);
	table->scratch = g_byte_array_new();
	table->data = op_bytes(NULL, 0, op_image_is_big_endian(op_target_image(target)));
	return table;
}

static void table_free(void *state)
{
	Table *table = state;

	for (guint i = 0; table->blocks && i <= table->count / BLOCK_ENTRIES; i++)
		g_free(table->blocks[i]);
	g_free(table->blocks);
	g_clear_pointer(&table->index, g_array_unref);
	g_hash_table_unref(table->cies);
	g_byte_array_unref(table->scratch);
	g_free(table);
}

static Table *unless_empty(Table *table)
{
	if (!table->count)
		g_clear_pointer(&table, table_free);
	return table;
}

static gsize table_size(const void *state)
{
	const Table *table = state;

	return sizeof(*table) + op_bytes_left(&table->data) + table->scratch->len +
	       table->blocks_read * BLOCK_SIZE + g_hash_table_size(table->cies) * sizeof(OpCie) +
	       (table->index ? table->count * sizeof(IndexEntry) : 0);
}

/* Finds .eh_frame, and takes the header's index if it has one. */
static gboolean read_header(Table *table, const GElf_Phdr *segment, guint64 *eh_frame)
{
	guint8 buffer[32];
	guint word = table->arch->abi.word_size;
	OpBytes bytes = fetch(table, segment->p_vaddr, buffer, sizeof(buffer));
	const guint8 *encodings = op_bytes_take(&bytes, 4);

	if (!encodings || encodings[0] != 1)
		return FALSE;
	*eh_frame = op_cfi_read_pointer(&bytes, encodings[1], word, segment->p_vaddr + 4);
	if (bytes.overrun)
		return FALSE;

	guint64 count = op_cfi_read_pointer(&bytes, encodings[2], word, 0);

	if (!bytes.overrun && encodings[3] == (DW_EH_PE_datarel | DW_EH_PE_sdata4) &&
	    count <= MIN(segment->p_filesz, OP_CFI_MAX_SECTION) / 8) {
		table->header = segment->p_vaddr;
		table->header_entries = segment->p_vaddr + (bytes.at - buffer);
		table->count = count;
		table->blocks = count ? g_new0(guint8 *, count / BLOCK_ENTRIES + 1) : NULL;
	}
	return TRUE;
}

static void *open_eh_frame(OpTarget *target)
{
	const OpImage *image = op_target_image(target);
	const GElf_Phdr *segment = op_image_segment(image, PT_GNU_EH_FRAME);
	Table *table = table_new(target);
	guint64 address = 0;
	GElf_Shdr section;
	gboolean has_header = segment && read_header(table, segment, &address);

	if (table->count)
		return table;
	if (op_image_section(image, ".eh_frame", &section))
		build_index(table, section.sh_addr, section.sh_size);
	else if (has_header)
		build_index(table, address, OP_CFI_MAX_SECTION);
	return unless_empty(table);
}

static void *open_debug_frame(OpTarget *target)
{
	const OpImage *image = op_target_image(target);
	Elf_Data *data = op_cfi_load_debug_frame(image);

	if (!data && op_target_debug_file(target))
		data = op_cfi_load_debug_frame(op_target_debug_file(target));
	if (!data)
		return NULL;

	Table *table = table_new(target);

	table->is_debug_frame = TRUE;
	table->data = op_bytes(data->d_buf, data->d_size, op_image_is_big_endian(image));
	build_index(table, 0, data->d_size);
	return unless_empty(table);
}

static void table_spans(G_GNUC_UNUSED OpTarget *target, void *state, guint64 start, guint64 end,
                        GArray *spans)
{
	Table *table = state;
	guint64 cost = 0, budget = BUDGET + BUDGET_PER_BYTE * (end - start);
	OpFde fde;

	for (guint i = search(table, start); i < table->count && cost < budget; i++, cost += 8) {
		IndexEntry indexed = index_entry(table, i);

		if (indexed.start >= end)
			break;
		if (read_indexed(table, indexed, &fde, &cost) && fde.end > start) {
			op_cfi_run_fde(table->arch, &fde, start, end, spans);
			start = fde.end;
		}
	}
}

static gboolean table_function(G_GNUC_UNUSED OpTarget *target, void *state, guint64 address,
                               guint64 *start, guint64 *end)
{
	Table *table = state;
	guint64 cost = 0;
	OpFde fde;

	for (guint i = search(table, address); i < table->count && cost < BUDGET; i++, cost += 8) {
		IndexEntry indexed = index_entry(table, i);

		if (indexed.start > address)
			break;
		if (read_indexed(table, indexed, &fde, &cost) && address < fde.end) {
			*start = fde.start;
			*end = fde.end;
			return TRUE;
		}
	}
	return FALSE;
}

gboolean op_eh_frame_gap(OpTarget *target, guint64 address, guint64 *start, guint64 *end)
{
	Table *table = op_target_state(target, &op_source_eh_frame);
	guint64 cost = 0;
	OpFde fde;

	if (!table || !op_target_code_range(target, address, start, end))
		return FALSE;
	for (guint i = search(table, address); i < table->count && cost < BUDGET; i++, cost += 8) {
		IndexEntry indexed = index_entry(table, i);

		if (indexed.start > address) {
			*end = MIN(*end, indexed.start);
			break;
		}
		if (read_indexed(table, indexed, &fde, &cost))
			*start = MAX(*start, fde.end);
	}
	return *start <= address;
}

gboolean op_eh_frame_neighbours(OpTarget *target, guint64 address, guint64 *start, guint64 *next)
{
	Table *table = op_target_state(target, &op_source_eh_frame);
	guint number = table ? search(table, address) : 0;

	if (!table || number + 1 >= table->count)
		return FALSE;
	*start = index_entry(table, number).start;
	*next = index_entry(table, number + 1).start;
	return *start <= address && address < *next;
}

const OpRuleSource op_source_eh_frame = {
	.open = open_eh_frame,
	.free = table_free,
	.size = table_size,
	.spans = table_spans,
	.function = table_function,
};

const OpRuleSource op_source_debug_frame = {
	.open = open_debug_frame,
	.free = table_free,
	.size = table_size,
	.spans = table_spans,
	.function = table_function,
};
