/* Signal trampolines, recognized by their code. */
#include "libop/unwind/scan.h"

#include "libop/base/sort.h"

#define MAX_CODE sizeof(((OpTrampoline *)NULL)->units)
#define MAX_TRAMPOLINES 16

static gsize encode(const OpTrampoline *trampoline, gboolean big_endian, guint8 *code)
{
	guint unit = trampoline->unit_size;
	gsize size = unit * trampoline->unit_count;

	for (gsize i = 0; i < size; i++)
		code[i] = trampoline->units[i / unit] >>
		          8 * (big_endian ? unit - 1 - i % unit : i % unit);
	return size;
}

static void add_spans(const struct opw_abi *abi, const OpTrampoline *trampoline, guint64 start,
                      GArray *spans)
{
	guint64 second = start + trampoline->unit_size;
	guint64 end = start + (guint64)trampoline->unit_size * trampoline->unit_count;
	struct opw_rule rule = { .kind = OPW_RULE_SIGNAL,
		                 .base_reg = abi->sp,
		                 .base_offset = trampoline->base_offset };

	if (start % trampoline->unit_size)
		return;
	if (trampoline->entry_at) {
		op_spans_add(spans, start + trampoline->entry_at - 1, end,
		             &(struct opw_rule){ .kind = OPW_RULE_ENTRY });
		return;
	}
	/* A caller's rule is found one byte early, and the next trampoline may follow at once. */
	op_spans_add(spans, start - MIN(start, 1), second, &rule);
	rule.base_offset -= trampoline->popped;
	op_spans_add(spans, second, end - 1, &rule);
}

static void trampoline_spans(OpTarget *target, G_GNUC_UNUSED void *state, guint64 start,
                             guint64 end, GArray *spans)
{
	const struct opw_arch *arch = op_target_arch(target);
	const OpTrampoline *trampolines = op_backend_for(arch)->trampolines;
	g_autoptr(GArray) matches = NULL;
	guint8 code[MAX_TRAMPOLINES][MAX_CODE];
	OpPattern patterns[MAX_TRAMPOLINES];
	guint count = 0;

	if (!trampolines)
		return;
	for (; trampolines[count].unit_count; count++) {
		g_assert(count < MAX_TRAMPOLINES);
		patterns[count].bytes = code[count];
		patterns[count].size = encode(&trampolines[count],
		                              op_target_has_big_endian_code(target), code[count]);
	}
	matches = op_scan(target, start, end, patterns, count);
	for (guint i = 0; i < matches->len; i++) {
		const OpMatch *match = &g_array_index(matches, OpMatch, i);

		add_spans(&arch->abi, &trampolines[match->pattern], match->address, spans);
	}
	op_sort_by_key(spans);
}

const OpRuleSource op_source_trampolines = { .spans = trampoline_spans };
