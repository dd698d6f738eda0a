#include "libop/unwind/flow/reader.h"

#define LONGEST_INSN 16
#define MAX_TABLE_ENTRIES 4096

void op_insn_reader_init(OpInsnReader *reader, OpTarget *target, const OpDecoder *decoder,
                         gint64 budget)
{
	reader->target = target;
	reader->decoder = decoder;
	reader->budget = budget;
	reader->misalignment = op_target_arch(target)->abi.code_align - 1;
	reader->window_address = 0;
	reader->whole = 0;
}

static gboolean move_window(OpInsnReader *reader, guint64 address)
{
	guint64 low, high;

	if (!op_target_code_range(reader->target, address, &low, &high))
		return FALSE;
	reader->window_address = address - MIN(address - low, sizeof(reader->window_bytes) / 4);
	reader->window = op_target_read(reader->target, reader->window_address,
	                                reader->window_bytes, sizeof(reader->window_bytes));
	reader->whole = MAX(op_bytes_left(&reader->window), LONGEST_INSN) - LONGEST_INSN;
	return address - reader->window_address < op_bytes_left(&reader->window);
}

gboolean op_read_insn(OpInsnReader *reader, guint64 address, guint mode, OpInsn *insn)
{
	OpBytes code;

	memset(insn, 0, offsetof(OpInsn, table));
	insn->next_mode = insn->target_mode = mode;
	insn->target_reg = OPW_NO_REG;
	if (reader->budget-- <= 0 || address & reader->misalignment ||
	    (address - reader->window_address >= reader->whole && !move_window(reader, address)))
		return FALSE;
	code = reader->window;
	code.at += address - reader->window_address;
	return reader->decoder->decode(reader->target, code, address, mode, insn) &&
	       insn->size - 1U < op_bytes_left(&code);
}

static guint64 case_target(const OpInsnReader *reader, const OpCases *cases)
{
	const OpJumpTable *table = cases->table;
	guint64 entry = cases->index;
	guint8 buffer[8];

	if (table->entry_size) {
		OpBytes bytes =
			op_target_read(reader->target, cases->end, buffer, table->entry_size);

		entry = table->is_signed ? (guint64)op_bytes_int(&bytes, table->entry_size)
		                         : op_bytes_uint(&bytes, table->entry_size);
	}
	return (table->base + (entry << table->shift)) &
	       op_target_arch(reader->target)->abi.address_mask & ~reader->misalignment;
}

gboolean op_read_case(OpInsnReader *reader, OpCases *cases, guint64 *target)
{
	const OpJumpTable *table = cases->table;
	guint64 end = cases->end + table->entry_size, low, high;

	if (cases->index == MAX_TABLE_ENTRIES || (table->count && cases->index == table->count) ||
	    end > cases->limit || reader->budget-- <= 0)
		return FALSE;
	*target = case_target(reader, cases);
	if (!op_target_code_range(reader->target, *target, &low, &high) ||
	    (*target >= table->address && *target < end))
		return FALSE;
	cases->index++;
	cases->end = end;
	if (*target >= end)
		cases->limit = MIN(cases->limit, *target);
	return TRUE;
}
