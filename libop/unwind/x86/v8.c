/* V8's builtins: generated code linked into node, without CFI and perhaps without symbols. */
#include "libop/unwind/x86/x86.h"

#include "libop/base/sort.h"

#define MIN_BLOB (512 << 10)
#define MAX_BLOB (8 << 20)
#define MIN_IDIOMS 100
#define ALIGNMENT 32
#define MAX_LEAD_IN 4096

typedef struct {
	guint64 start; /* of the last gap in the CFI that was large enough */
	guint64 end;
	guint8 *code; /* NULL if that gap is not V8's */
} Blob;

static guint count_matches(OpBytes code, const char *bytes)
{
	guint count = 0;

	for (const guint8 *at = code.at; (at = memmem(at, code.end - at, bytes, strlen(bytes)));
	     at++)
		count++;
	return count;
}

/* V8 alone pushes a frame type after the record, and checks the stack against a word at r13. */
static gboolean is_from_v8(OpBytes code)
{
	return count_matches(code, "\x55\x48\x89\xe5\x6a") >= MIN_IDIOMS &&
	       count_matches(code, "\x49\x3b\x65") + count_matches(code, "\x49\x3b\xa5") >=
	               MIN_IDIOMS;
}

static void find_blob(OpTarget *target, Blob *blob, guint64 address)
{
	guint64 start, end;

	if (blob->code || (address >= blob->start && address < blob->end) ||
	    !op_eh_frame_gap(target, address, &start, &end) || end - start < MIN_BLOB ||
	    end - start > MAX_BLOB)
		return;
	*blob = (Blob){ start, end, g_malloc0(end - start) };
	if (!is_from_v8(op_target_read(target, start, blob->code, end - start)))
		g_clear_pointer(&blob->code, g_free);
}

/* Builtins are aligned, and padded with int3. Failing that, decoding falls into step by itself. */
static gsize find_lead_in(const Blob *blob, gsize offset)
{
	gsize at = offset;

	while (at > 0 && offset - at < MAX_LEAD_IN &&
	       ((blob->start + at) % ALIGNMENT || at < 2 || blob->code[at - 1] != 0xcc ||
	        blob->code[at - 2] != 0xcc))
		at--;
	return at;
}

/* Whether an instruction has the rule of the next, provided that one is in no register. */
static gboolean leaves_frame_alone(const struct opw_abi *abi, const OpInsn *insn)
{
	for (guint i = 0; i < insn->effect_count; i++) {
		if (insn->effects[i].kind == OP_EFFECT_STORE && insn->effects[i].source == abi->sp)
			return FALSE;
	}
	return (insn->flow == OP_FLOW_NEXT || insn->flags & OP_INSN_MAY_SKIP) &&
	       !(op_x86_written(insn) & (1U << abi->sp | 1U << abi->frame_regs[0]));
}

typedef struct {
	guint32 offset;
	guint8 size;
	bool is_neutral;
} Step;

static void v8_spans(OpTarget *target, void *state, guint64 start, guint64 end, GArray *spans)
{
	const struct opw_arch *arch = op_target_arch(target);
	Blob *blob = state;
	OpInsn insn;

	find_blob(target, blob, start);
	if (!blob->code || start < blob->start || start >= blob->end)
		return;

	g_autoptr(GArray) steps = g_array_new(FALSE, FALSE, sizeof(Step));
	OpBytes code = op_bytes(blob->code, blob->end - blob->start, FALSE);
	gsize first = start - blob->start, last = MIN(end, blob->end) - blob->start;
	struct opw_rule rule = { .kind = OPW_RULE_UNKNOWN };

	for (gsize at = find_lead_in(blob, first); at < last; at += insn.size) {
		if (!op_x86_decode(arch, op_bytes(code.at + at, op_bytes_left(&code) - at, FALSE),
		                   at, &insn))
			insn = (OpInsn){ .size = 1, .flow = OP_FLOW_TRAP };
		if (at + insn.size > first)
			g_array_append_val(
				steps,
				((Step){ at, insn.size, leaves_frame_alone(&arch->abi, &insn) }));
	}
	for (guint i = steps->len; i-- > 0;) {
		const Step *step = &g_array_index(steps, Step, i);
		guint64 address = blob->start + step->offset;

		if (!step->is_neutral || !(rule.flags & OPW_SAVES_RETURN))
			rule = op_x86_look_ahead(code, step->offset, OP_X86_V8_BUILTIN);
		op_spans_add(spans, address, address + step->size, &rule);
	}
	op_sort_by_key(spans);
}

static void *open_v8(OpTarget *target)
{
	return op_target_arch(target)->abi.word_size == 8 ? g_new0(Blob, 1) : NULL;
}

static void free_v8(void *state)
{
	Blob *blob = state;

	g_free(blob->code);
	g_free(blob);
}

static gsize v8_size(const void *state)
{
	const Blob *blob = state;

	return blob->code ? blob->end - blob->start : 0;
}

const OpRuleSource op_source_x86_v8 = {
	.is_slow = TRUE,
	.open = open_v8,
	.free = free_v8,
	.size = v8_size,
	.spans = v8_spans,
};
