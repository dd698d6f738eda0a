/* Signal trampolines, recognized by their code. */
#include "libop/unwind/source.h"

#define MAX_CODE sizeof(((OpTrampoline *)NULL)->units)
#define CHUNK (64 << 10)
#define MARGIN 64 /* more than a trampoline and a call before it */

static gsize encode(const OpTrampoline *trampoline, gboolean big_endian, guint8 *code)
{
	guint unit = trampoline->unit_size;
	gsize size = unit * trampoline->unit_count;

	for (gsize i = 0; i < size; i++)
		code[i] = trampoline->units[i / unit] >>
		          8 * (big_endian ? unit - 1 - i % unit : i % unit);
	return size;
}

static void find(OpTarget *target, const OpTrampoline *trampoline, OpBytes text, guint64 address,
                 GArray *spans)
{
	const struct opw_abi *abi = &op_target_arch(target)->abi;
	guint8 code[MAX_CODE];
	gsize size = encode(trampoline, op_target_has_big_endian_code(target), code);

	for (const guint8 *at = text.at; (at = memmem(at, text.end - at, code, size)); at++) {
		guint64 start = address + (at - text.at);
		guint64 second = start + trampoline->unit_size;
		struct opw_rule rule = { .kind = OPW_RULE_SIGNAL,
			                 .base_reg = abi->sp,
			                 .base_offset = trampoline->base_offset };

		if (start % trampoline->unit_size)
			continue;
		if (trampoline->entry_at) {
			op_spans_add(spans, start + trampoline->entry_at - 1, start + size,
			             &(struct opw_rule){ .kind = OPW_RULE_ENTRY });
			continue;
		}
		/* A caller's rule is found one byte early, and the next trampoline may follow at
		 * once. */
		op_spans_add(spans, start - MIN(start, 1), second, &rule);
		rule.base_offset -= trampoline->popped;
		op_spans_add(spans, second, start + size - 1, &rule);
	}
}

static void trampoline_spans(OpTarget *target, G_GNUC_UNUSED void *state, guint64 start,
                             guint64 end, GArray *spans)
{
	const OpTrampoline *first = op_backend_for(op_target_arch(target))->trampolines;
	g_autofree guint8 *buffer = g_malloc(MIN(end - start, CHUNK) + 2 * MARGIN);
	guint64 low, high;

	if (!first || !op_target_code_range(target, start, &low, &high))
		return;
	for (guint64 size; start < end; start += size) {
		guint64 from = start - MIN(start - low, MARGIN);

		size = MIN(end - start, CHUNK);

		OpBytes text = op_target_read(target, from, buffer, size + 2 * MARGIN);

		for (const OpTrampoline *trampoline = first; trampoline->unit_count; trampoline++)
			find(target, trampoline, text, from, spans);
	}
	op_spans_sort(spans);
}

const OpRuleSource op_source_trampolines = { .spans = trampoline_spans };
