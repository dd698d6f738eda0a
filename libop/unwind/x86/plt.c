/* PLTs without CFI, as lld and mold write them: runs of pushes and moves that end in a jump. */
#include "libop/unwind/x86/x86.h"

#include "libop/base/sort.h"

#define ENTRY_ALIGNMENT 16
#define MAX_HEADER 64
#define MAX_PLT (16 << 20)

static const char *const section_names[] = { ".plt", ".plt.got", ".plt.sec", ".iplt" };

typedef struct {
	guint64 start[G_N_ELEMENTS(section_names)];
	guint64 end[G_N_ELEMENTS(section_names)];
} Sections;

static void *open_plt(OpTarget *target)
{
	Sections *sections = g_new0(Sections, 1);
	GElf_Shdr header;

	for (gsize i = 0; i < G_N_ELEMENTS(section_names); i++) {
		if (op_image_section(op_target_image(target), section_names[i], &header)) {
			sections->start[i] = header.sh_addr;
			sections->end[i] = header.sh_addr + MIN(header.sh_size, MAX_PLT);
		}
	}
	return sections;
}

/* Returns how many bytes the instruction pushes, or -1 if no stub has such an instruction. */
static gint pushed_by(const struct opw_abi *abi, const OpInsn *insn)
{
	gint32 pushed;

	return insn->flow != OP_FLOW_CALL && insn->flow != OP_FLOW_RETURN &&
	                       op_x86_pushed_by(abi, insn, &pushed) &&
	                       (!pushed || pushed == abi->word_size)
	               ? pushed
	               : -1;
}

/* The stubs have pushed their index, unless the header begins by pushing it from a register. */
static gboolean begins_with_index_pushed(OpBytes code)
{
	guint64 opcode = op_bytes_uint(&code, 2);

	if (opcode == 0x0ff3) /* endbr */
		opcode = op_bytes_uint(&code, 4) >> 16;
	return opcode == 0x35ff || opcode == 0xb3ff;
}

static void sweep(OpTarget *target, guint64 section, guint64 address, guint64 end, GArray *spans)
{
	const struct opw_arch *arch = op_target_arch(target);
	gint word = arch->abi.word_size, depth = word;
	guint8 buffer[OP_X86_MAX_INSN];
	OpInsn insn;

	for (; address < end; address += insn.size) {
		OpBytes code = op_target_read(target, address, buffer, sizeof(buffer));

		if (!op_x86_decode(arch, code, address, &insn) || pushed_by(&arch->abi, &insn) < 0)
			return;
		if (address == section && begins_with_index_pushed(code))
			depth += word;

		struct opw_rule rule = op_x86_frameless_rule(&arch->abi, depth);

		op_spans_add(spans, address, address + insn.size, &rule);
		depth = insn.flow == OP_FLOW_NEXT ? depth + pushed_by(&arch->abi, &insn) : word;
	}
}

static void plt_spans(OpTarget *target, void *state, guint64 start, guint64 end, GArray *spans)
{
	const Sections *sections = state;

	for (gsize i = 0; i < G_N_ELEMENTS(section_names); i++) {
		guint64 section = sections->start[i];
		guint64 skip = (MAX(start, section) - section) & -(guint64)ENTRY_ALIGNMENT;

		if (start < sections->end[i])
			sweep(target, section, section + (skip < MAX_HEADER ? 0 : skip),
			      MIN(end, sections->end[i]), spans);
	}
	op_sort_by_key(spans);
}

const OpRuleSource op_source_x86_plt = {
	.is_slow = TRUE,
	.open = open_plt,
	.free = g_free,
	.spans = plt_spans,
};
