/*
 * .pdr, which assemblers write for every function and which survives stripping. A record tells
 * where a function begins and what its frame is once the prologue is over.
 */
#include "libop/base/sort.h"
#include "libop/unwind/flow/marks.h"
#include "libop/unwind/mips/mips.h"

#define RECORD_SIZE 32
#define MAX_RECORDS (1 << 20)

typedef struct {
	guint64 address; /* odd for MIPS16 and microMIPS */
	guint64 record;  /* its file offset */
} Function;

/* A record has only the low 32 bits of an address. */
static guint64 high_bits(OpImage *image)
{
	const GElf_Phdr *first = op_image_segment(image, PT_LOAD);

	return first ? first->p_vaddr & ~(guint64)G_MAXUINT32 : 0;
}

static void *pdr_open(OpTarget *target)
{
	OpImage *image = op_target_image(target);
	guint64 high = high_bits(image), size, low, end;
	guint8 buffer[128 * RECORD_SIZE];
	GArray *functions;
	GElf_Shdr header;

	if (!op_image_section(image, ".pdr", &header) || header.sh_type == SHT_NOBITS)
		return NULL;
	size = MIN(MIN(header.sh_size, op_image_size(image)), MAX_RECORDS * RECORD_SIZE);
	functions = g_array_new(FALSE, FALSE, sizeof(Function));
	for (guint64 done = 0; done < size; done += sizeof(buffer)) {
		Function function = { .record = header.sh_offset + done };
		gsize got = op_image_read(image, function.record, buffer,
		                          MIN(sizeof(buffer), size - done));
		OpBytes bytes = op_bytes(buffer, got, op_image_is_big_endian(image));

		for (; op_bytes_left(&bytes) >= RECORD_SIZE; function.record += RECORD_SIZE) {
			OpBytes record = op_bytes_slice(&bytes, RECORD_SIZE);

			/* A function that the linker discarded has address 0. */
			function.address = high | op_bytes_uint(&record, 4);
			if (function.address != high &&
			    op_target_code_range(target, function.address, &low, &end))
				g_array_append_val(functions, function);
		}
	}
	op_sort_by_key(functions);
	return functions;
}

static void pdr_free(void *functions)
{
	g_array_unref(functions);
}

static gsize pdr_size(const void *functions)
{
	return ((const GArray *)functions)->len * sizeof(Function);
}

/* Registers are saved from the highest number down, beginning at `offset` from the base. */
static gboolean read_rule(OpTarget *target, guint64 place, struct opw_rule *rule)
{
	const struct opw_arch *arch = op_target_arch(target);
	const guint regs[OPW_SLOTS] = { arch->abi.frame_regs[0], arch->abi.frame_regs[1], MIPS_RA };
	OpImage *image = op_target_image(target);
	guint8 buffer[RECORD_SIZE];
	OpBytes record = op_bytes(buffer, op_image_read(image, place, buffer, sizeof(buffer)),
	                          op_image_is_big_endian(image));
	gboolean is_compressed = op_bytes_uint(&record, 4) & 1;
	guint32 saved = op_bytes_uint(&record, 4);
	gint64 offset = op_bytes_int(&record, 4), size;
	guint64 base_reg;

	op_bytes_take(&record, 8); /* the floating-point registers */
	size = op_bytes_int(&record, 4);
	base_reg = op_bytes_uint(&record, 4);
	if (record.overrun || is_compressed || !(saved >> MIPS_RA) || offset >= 0 ||
	    offset < -1024 || size <= 0 || (base_reg != MIPS_SP && base_reg != regs[0]) ||
	    op_image_header(image)->e_flags & EF_MIPS_ABI2)
		return FALSE;
	*rule = (struct opw_rule){ .kind = OPW_RULE_FRAME,
		                   .base_reg = base_reg,
		                   .base_offset = size,
		                   .clobbers = op_untracked_regs(arch) };
	for (guint slot = 0; slot < OPW_SLOTS; slot++) {
		if (saved >> regs[slot] & 1) {
			rule->flags |= 1 << slot;
			rule->slots[slot] = offset - (__builtin_popcount(saved >> regs[slot]) - 1) *
			                                     (gint64)arch->abi.word_size;
		}
	}
	return TRUE;
}

/* A function is taken to reach the next one. The last one's end is unknown. */
static void pdr_spans(OpTarget *target, void *state, guint64 start, guint64 end, GArray *spans)
{
	GArray *functions = state;
	guint rank = op_sorted_rank(functions, start + 1);
	struct opw_rule rule;

	for (guint i = rank ? rank - 1 : 0; i + 1 < functions->len; i++) {
		const Function *function = &g_array_index(functions, Function, i);

		if (function->address >= end)
			break;
		if (read_rule(target, function->record, &rule))
			op_spans_add(spans, function->address, function[1].address, &rule);
	}
}

static gboolean pdr_function(G_GNUC_UNUSED OpTarget *target, void *state, guint64 address,
                             guint64 *start, guint64 *end)
{
	GArray *functions = state;
	guint rank = op_sorted_rank(functions, (address | 1) + 1);

	if (!rank || rank == functions->len)
		return FALSE;
	*start = g_array_index(functions, Function, rank - 1).address & ~(guint64)1;
	*end = g_array_index(functions, Function, rank).address & ~(guint64)1;
	return TRUE;
}

const OpRuleSource op_source_pdr = {
	.open = pdr_open,
	.free = pdr_free,
	.size = pdr_size,
	.spans = pdr_spans,
	.function = pdr_function,
};

void op_pdr_list_starts(OpTarget *target, GArray *starts)
{
	GArray *functions = op_target_state(target, &op_source_pdr);

	for (guint i = 0; functions && i < functions->len; i++)
		g_array_append_val(starts, g_array_index(functions, Function, i).address);
}
