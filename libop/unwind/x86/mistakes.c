/* CFI for i386 that the code contradicts: that of glibc's string functions, and some of Clang's. */
#include "libop/unwind/flow/reader.h"
#include "libop/unwind/scan.h"
#include "libop/unwind/x86/x86.h"

#define MAX_FUNCTION (64 << 10)

/* The last function that was checked; some fill many pages. */
typedef struct {
	guint64 start;
	gboolean is_mistaken;
} Checked;

static void *open_checked(OpTarget *target)
{
	return op_target_state(target, &op_source_x86_libc) &&
	                       op_target_arch(target)->abi.word_size == 4
	               ? g_new0(Checked, 1)
	               : NULL;
}

/* Finds how deep the stack is by the rule at `address`. `span` only moves forward. */
static gboolean find_depth(const struct opw_abi *abi, GArray *spans, guint *span, guint64 address,
                           gint32 *depth)
{
	const OpSpan *found;

	while (*span < spans->len && g_array_index(spans, OpSpan, *span).end <= address)
		++*span;
	if (*span == spans->len)
		return FALSE;
	found = &g_array_index(spans, OpSpan, *span);
	*depth = found->rule.base_offset;
	return found->start <= address && found->rule.kind == OPW_RULE_FRAME &&
	       found->rule.base_reg == abi->sp && found->rule.flags < OPW_BASE_LOADED &&
	       found->rule.flags & OPW_SAVES_RETURN;
}

/* Hand-written CFI may miscount pushes. Compilers' functions are known by calling others. */
static gboolean is_mistaken(OpTarget *target, guint64 start, guint64 end)
{
	const struct opw_abi *abi = &op_target_arch(target)->abi;
	g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(OpSpan));
	gboolean is_contradicted = FALSE;
	gint32 before, after, pushed;
	guint span = 0;
	OpInsnReader reader;
	OpInsn insn;

	op_insn_reader_init(&reader, target, op_x86_decoder(target), MAX_FUNCTION);
	op_target_spans(target, &op_source_eh_frame, start, end, spans);
	for (guint64 at = start; at < end; at += insn.size) {
		if (!op_read_insn(&reader, at, 0, &insn) || insn.flow == OP_FLOW_CALL ||
		    insn.flow == OP_FLOW_SYSCALL)
			return FALSE;
		if (insn.flags & OP_INSN_PADDING || !find_depth(abi, spans, &span, at, &before))
			continue;
		if (insn.flow == OP_FLOW_RETURN)
			is_contradicted |= before != abi->word_size;
		else if (insn.flow == OP_FLOW_NEXT && op_x86_pushed_by(abi, &insn, &pushed) &&
		         find_depth(abi, spans, &span, at + insn.size, &after))
			is_contradicted |= after != before + pushed;
	}
	return is_contradicted;
}

static void analyse_instead(OpTarget *target, guint64 start, guint64 end, GArray *spans)
{
	static const struct opw_rule unknown = { .kind = OPW_RULE_UNKNOWN };
	g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(OpSpan));

	op_target_spans(target, &op_source_flow, start, end, found);
	for (guint i = 0; i < found->len; i++) {
		const OpSpan *span = &g_array_index(found, OpSpan, i);

		op_spans_add(spans, start, span->start, &unknown);
		op_spans_add(spans, span->start, span->end, &span->rule);
		start = span->end;
	}
	op_spans_add(spans, start, end, &unknown);
}

static void corrected_spans(OpTarget *target, void *state, guint64 start, guint64 end,
                            GArray *spans)
{
	Checked *checked = state;
	guint64 low, high;

	for (; start < end; start = MAX(high, start + 1)) {
		if (op_eh_frame_gap(target, start, &low, &high))
			continue;
		if (!op_target_function(target, &op_source_eh_frame, start, &low, &high))
			return;
		if (checked->start != low)
			*checked = (Checked){ low, is_mistaken(target, low, high) };
		if (checked->is_mistaken)
			analyse_instead(target, start, MIN(high, end), spans);
	}
}

const OpRuleSource op_source_x86_mistakes = {
	.is_slow = TRUE,
	.open = open_checked,
	.free = g_free,
	.spans = corrected_spans,
};

static void *open_if_i386(OpTarget *target)
{
	return op_target_arch(target)->abi.word_size == 4 ? target : NULL;
}

/* A callee that returns a structure pops a word, and Clang's CFI pretends that it does not. */
static void popped_spans(OpTarget *target, G_GNUC_UNUSED void *state, guint64 start, guint64 end,
                         GArray *spans)
{
	static const char takes_word_back[] = "\x83\xec\x04"; /* sub $4, %esp */
	const gsize size = sizeof(takes_word_back) - 1;
	g_autoptr(GArray) listed = g_array_new(FALSE, FALSE, sizeof(OpSpan));
	g_autoptr(GArray) matches =
		op_scan(target, start, end, &(OpPattern){ takes_word_back, size }, 1);

	for (guint i = 0; i < matches->len; i++) {
		guint64 at = g_array_index(matches, OpMatch, i).address, callee = 0;
		OpSpan *span;

		if (!op_backend_for(op_target_arch(target))->follows_call(target, at, &callee))
			continue;
		g_array_set_size(listed, 0);
		op_target_spans(target, &op_source_eh_frame, at - 1, at + size + 1, listed);
		if (!listed->len)
			op_target_spans(target, &op_source_debug_frame, at - 1, at + size + 1,
			                listed);
		span = (OpSpan *)listed->data;
		if (listed->len != 1 || span->end - span->start != size + 2 ||
		    span->rule.flags >= OPW_BASE_LOADED || span->rule.kind != OPW_RULE_FRAME ||
		    span->rule.base_reg != op_target_arch(target)->abi.sp)
			continue;
		span->rule.base_offset -= 4;
		op_spans_add(spans, at, at + size, &span->rule);
	}
}

const OpRuleSource op_source_x86_popped = { .open = open_if_i386, .spans = popped_spans };
