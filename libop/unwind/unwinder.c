#include "libop/unwind/unwinder.h"

#include "libop/unwind/go/table.h"
#include "libop/unwind/reach.h"
#include "libop/unwind/target.h"

struct OpUnwinder {
	OpTarget *target;
	const OpBackend *backend; /* NULL if the image cannot be walked */
};

/* A request for rows, within one segment. */
typedef struct {
	OpTarget *target;
	OpRuleEffort effort;
	guint64 to_offset; /* added to an address */
	GArray *rows;
	guint first_row;
} Request;

OpUnwinder *op_unwinder_new(OpImage *image, const char *root)
{
	OpUnwinder *unwinder = g_new0(OpUnwinder, 1);

	unwinder->target = op_target_new(image, root);
	if (op_image_arch(image))
		unwinder->backend = op_backend_for(op_image_arch(image));
	return unwinder;
}

void op_unwinder_free(OpUnwinder *unwinder)
{
	if (!unwinder)
		return;
	op_target_free(unwinder->target);
	g_free(unwinder);
}

void op_unwinder_keep_reads(OpUnwinder *unwinder)
{
	op_target_keep_reads(unwinder->target);
}

static void add_row(const Request *request, guint64 offset, const struct opw_rule *rule)
{
	GArray *rows = request->rows;
	OpRuleRow row = { offset, *rule };

	if (rows->len == request->first_row ||
	    memcmp(&g_array_index(rows, OpRuleRow, rows->len - 1).rule, rule, sizeof(*rule)) != 0)
		g_array_append_val(rows, row);
}

static void add_bare_row(const Request *request, guint64 offset, enum opw_rule_kind kind)
{
	add_row(request, offset, &(struct opw_rule){ .kind = kind });
}

/* Covers the addresses [start, end) from the first of `sources`, and its gaps from the rest. */
static void cover(const Request *request, const OpRuleSource *const *sources, guint64 start,
                  guint64 end)
{
	if (start >= end)
		return;
	while (*sources && (*sources)->open && !op_target_state(request->target, *sources))
		sources++;
	if (!*sources || ((*sources)->is_slow && request->effort == OP_RULES_QUICK)) {
		add_bare_row(request, start + request->to_offset,
		             *sources ? OPW_RULE_PENDING : OPW_RULE_UNKNOWN);
		return;
	}

	g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(OpSpan));

	op_target_spans(request->target, *sources, start, end, spans);
	for (guint i = 0; i < spans->len; i++) {
		const OpSpan *span = &g_array_index(spans, OpSpan, i);

		if (start < span->start)
			cover(request, sources + 1, start, span->start);
		add_row(request, span->start + request->to_offset, &span->rule);
		start = span->end;
	}
	cover(request, sources + 1, start, end);
}

/* Returns the executable segment that holds `offset`, or else the next one in the file. */
static const GElf_Phdr *next_code(const OpImage *image, guint64 offset)
{
	const GElf_Phdr *next = NULL;
	guint count;

	for (const GElf_Phdr *segment = op_image_segments(image, &count); count--; segment++) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
		    segment->p_filesz > op_image_size(image) ||
		    segment->p_offset > op_image_size(image) ||
		    segment->p_vaddr > G_MAXUINT64 - segment->p_filesz)
			continue;
		if (segment->p_filesz && segment->p_offset + segment->p_filesz > offset &&
		    (!next || segment->p_offset < next->p_offset))
			next = segment;
	}
	return next;
}

void op_unwinder_rows(OpUnwinder *unwinder, guint64 start, guint64 end, OpRuleEffort effort,
                      GArray *rows)
{
	Request request = { unwinder->target, effort, 0, rows, rows->len };

	if (!unwinder->backend) {
		add_bare_row(&request, start, OPW_RULE_UNSUPPORTED);
		return;
	}
	while (start < end) {
		const GElf_Phdr *code = next_code(op_target_image(unwinder->target), start);

		if (!code || code->p_offset > start) {
			add_bare_row(&request, start, OPW_RULE_UNKNOWN);
			start = code ? code->p_offset : end;
			continue;
		}

		guint64 stop = MIN(end, code->p_offset + code->p_filesz);

		request.to_offset = code->p_offset - code->p_vaddr;
		cover(&request, unwinder->backend->sources, start - request.to_offset,
		      stop - request.to_offset);
		start = stop;
	}
}

static gboolean is_planted(OpUnwinder *unwinder, guint64 offset)
{
	g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(OpRuleRow));

	op_unwinder_rows(unwinder, offset - 1, offset, OP_RULES_THOROUGH, rows);

	enum opw_rule_kind kind = g_array_index(rows, OpRuleRow, 0).rule.kind;

	return kind == OPW_RULE_SIGNAL || kind == OPW_RULE_ENTRY;
}

/* Go's runtime makes up calls, and a 64-bit kernel rewrites its own. */
static gboolean keeps_to_calls(OpTarget *target, guint64 address)
{
	return !op_target_state(target, &op_source_go) && address <= G_MAXINT64;
}

static OpCallVerdict for_any_callee(OpCallFit fit)
{
	return (OpCallVerdict){ fit, OP_CALLEE_UNKNOWN, OP_CALLEE_FAR };
}

static gint32 distance_to(guint64 address, guint64 site)
{
	return CLAMP((gint64)(address - site), OP_CALLEE_UNKNOWN + 1, OP_CALLEE_FAR);
}

OpCallVerdict op_unwinder_judge_call(OpUnwinder *unwinder, guint64 offset, gint32 distance)
{
	OpTarget *target = unwinder->target;
	guint64 site, callee = 0;

	if (!unwinder->backend)
		return for_any_callee(OP_CALL_MAY_LEAD);

	guint back = op_target_arch(target)->abi.call_back;

	/* The call may be the segment's last instruction. */
	if (offset < back ||
	    !op_image_offset_to_address(op_target_image(target), offset - back, &site))
		return for_any_callee(OP_CALL_NONE);
	site += back;
	if (!unwinder->backend->follows_call(target, site, &callee))
		return for_any_callee(is_planted(unwinder, offset) ? OP_CALL_MAY_LEAD
		                                                   : OP_CALL_NONE);
	if (!callee || !keeps_to_calls(target, site))
		return for_any_callee(OP_CALL_MAY_LEAD);
	if (distance == OP_CALLEE_UNKNOWN)
		return (OpCallVerdict){ OP_CALL_MAY_LEAD, distance, distance };

	OpReach reach = op_reach(target, unwinder->backend, callee, site + distance);

	/* The code before what is planted may end in a call by chance. */
	if (reach.last == G_MAXUINT64 ||
	    (reach.fit == OP_CALL_STRAYS && is_planted(unwinder, offset)))
		return for_any_callee(OP_CALL_MAY_LEAD);
	return (OpCallVerdict){ reach.fit, distance_to(reach.first, site),
		                distance_to(reach.last, site) };
}

static gboolean find_function(OpUnwinder *unwinder, OpRuleEffort effort, guint64 address,
                              guint64 *start, guint64 *end)
{
	if (!unwinder->backend)
		return FALSE;
	for (const OpRuleSource *const *source = unwinder->backend->sources; *source; source++) {
		if ((effort == OP_RULES_THOROUGH || !(*source)->is_slow) &&
		    op_target_function(unwinder->target, *source, address, start, end))
			return TRUE;
	}
	return FALSE;
}

gboolean op_unwinder_function(OpUnwinder *unwinder, guint64 address, guint64 *start, guint64 *end)
{
	return find_function(unwinder, OP_RULES_THOROUGH, address, start, end);
}

gboolean op_unwinder_listed_function(OpUnwinder *unwinder, guint64 address, guint64 *start,
                                     guint64 *end)
{
	return find_function(unwinder, OP_RULES_QUICK, address, start, end);
}

char *op_unwinder_function_name(OpUnwinder *unwinder, guint64 address)
{
	void *go = unwinder->backend ? op_target_state(unwinder->target, &op_source_go) : NULL;

	return go ? op_go_function_name(go, address) : NULL;
}

gsize op_unwinder_size(const OpUnwinder *unwinder)
{
	return sizeof(*unwinder) + op_target_size(unwinder->target);
}
