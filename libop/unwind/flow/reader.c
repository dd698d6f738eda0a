#include "libop/unwind/flow/reader.h"

#define LONGEST_INSN 16
#define MAX_TABLE_ENTRIES 4096

void op_reader_init(OpReader *reader, OpTarget *target, const OpDecoder *decoder, gint64 budget)
{
	reader->target = target;
	reader->decoder = decoder;
	reader->budget = budget;
	reader->misalignment = op_target_arch(target)->abi.code_align - 1;
	reader->window_address = 0;
	reader->window = op_bytes(NULL, 0, FALSE);
}

static OpBytes code_at(OpReader *reader, guint64 address)
{
	guint64 skip = address - reader->window_address, low, high;
	OpBytes code;

	if (skip > op_bytes_left(&reader->window) ||
	    op_bytes_left(&reader->window) - skip < LONGEST_INSN) {
		if (!op_target_code_range(reader->target, address, &low, &high))
			return op_bytes(NULL, 0, FALSE);
		skip = MIN(address - low, sizeof(reader->window_bytes) / 4);
		reader->window_address = address - skip;
		reader->window = op_target_read(reader->target, reader->window_address,
		                                reader->window_bytes, sizeof(reader->window_bytes));
	}
	code = reader->window;
	op_bytes_take(&code, skip);
	return code;
}

gboolean op_reader_decode(OpReader *reader, guint64 address, guint mode, OpInsn *insn)
{
	OpBytes code = code_at(reader, address);

	memset(insn, 0, offsetof(OpInsn, effects));
	insn->next_mode = insn->target_mode = mode;
	insn->target_reg = OPW_NO_REG;
	return reader->budget-- > 0 && !(address & reader->misalignment) && op_bytes_left(&code) &&
	       reader->decoder->decode(reader->target, code, address, mode, insn) && insn->size &&
	       insn->size <= op_bytes_left(&code);
}

static guint64 case_target(const OpReader *reader, const OpCases *cases)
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

gboolean op_reader_next_case(OpReader *reader, OpCases *cases, guint64 *target)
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
