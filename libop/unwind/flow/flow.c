/* The flow analysis as a rule source. It keeps only function starts and its last answer. */
#include "libop/unwind/flow/sweep.h"

#define PAGE_SIZE_OF_RULES 4096

typedef struct {
	OpMachine machine;
	OpStarts *starts;
	GHashTable
		*bounds; /* from a page's number to its `functions`, once a report asks for them */
	GArray *functions; /* as in OpSurvey */
	GArray *spans;     /* OpSpan, for the addresses [start, end) */
	guint64 start;
	guint64 end;
} Flow;

static void *flow_open(OpTarget *target)
{
	const struct opw_arch *arch = op_target_arch(target);
	Flow *flow = g_new0(Flow, 1);

	flow->machine = (OpMachine){ arch, op_backend_for(arch)->decoder(target) };
	flow->spans = g_array_new(FALSE, FALSE, sizeof(OpSpan));
	return flow;
}

static void flow_free(void *opened)
{
	Flow *flow = opened;

	g_clear_pointer(&flow->starts, op_starts_free);
	g_clear_pointer(&flow->bounds, g_hash_table_unref);
	g_clear_pointer(&flow->functions, g_array_unref);
	g_array_unref(flow->spans);
	g_free(flow);
}

static gsize flow_size(const void *opened)
{
	const Flow *flow = opened;

	return sizeof(*flow) + flow->spans->len * sizeof(OpSpan) +
	       (flow->starts ? op_starts_size(flow->starts) : 0);
}

/* Callers are looked up at a call's last byte, where no thread is ever stopped. */
static void add_callers_rule(Flow *flow, OpSurvey *survey, guint64 last_byte)
{
	struct opw_rule rule;

	if (flow->machine.decoder->tables &&
	    op_backend_for(flow->machine.arch)
	            ->follows_call(survey->target, last_byte + 1, &(guint64){ 0 }) &&
	    op_survey_table_rule(survey, last_byte, &rule))
		op_spans_add(flow->spans, last_byte, last_byte + 1, &rule);
}

static void analyse(Flow *flow, OpTarget *target, guint64 address, guint64 section_start,
                    guint64 section_end)
{
	guint step = flow->machine.arch->abi.code_align;
	guint64 page = address & -(guint64)PAGE_SIZE_OF_RULES;
	OpSurvey survey;

	op_survey_init(&survey, &flow->machine, target, flow->starts);
	flow->start = MAX(page, section_start);
	flow->end = op_sweep(&survey, flow->start, MIN(page + PAGE_SIZE_OF_RULES, section_end),
	                     section_start, section_end);
	g_array_set_size(flow->spans, 0);
	for (guint64 at = flow->start & -(guint64)step; at < flow->end; at += step) {
		const struct opw_rule *rule = op_survey_rule(&survey, at);

		if (rule)
			op_spans_add(flow->spans, at, at + step, rule);
		else if (*op_marks_at(&survey.settled, at) == OP_UNSETTLED)
			add_callers_rule(flow, &survey, at + step - 1);
	}
	op_survey_divide(&survey, flow->end, FALSE);
	g_clear_pointer(&flow->functions, g_array_unref);
	flow->functions = g_array_ref(survey.functions);
	op_survey_clear(&survey);
}

static void flow_spans(OpTarget *target, void *opened, guint64 start, guint64 end, GArray *spans)
{
	Flow *flow = opened;
	guint64 low, high;

	if (!flow->starts)
		flow->starts = op_starts_new(target, flow->machine.decoder);
	while (op_starts_section(flow->starts, start, &low, &high) && MAX(start, low) < end) {
		guint first;

		start = MAX(start, low);
		if (start < flow->start || start >= flow->end)
			analyse(flow, target, start, low, high);
		first = op_sorted_rank(flow->spans, start);
		for (guint i = first ? first - 1 : 0; i < flow->spans->len; i++) {
			const OpSpan *span = &g_array_index(flow->spans, OpSpan, i);

			if (span->start >= end)
				break;
			if (span->end > start)
				op_spans_add(spans, MAX(span->start, start),
				             MIN(span->end, MIN(end, flow->end)), &span->rule);
		}
		start = flow->end;
	}
}

static GArray *functions_around(Flow *flow, OpTarget *target, guint64 address)
{
	g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(OpSpan));
	guint64 page = address / PAGE_SIZE_OF_RULES;
	GArray *functions;

	if (!flow->bounds)
		flow->bounds = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free,
		                                     (GDestroyNotify)g_array_unref);
	functions = g_hash_table_lookup(flow->bounds, &page);
	if (functions && op_sorted_rank(functions, 2 * address + 2) % MAX(functions->len, 1))
		return functions;
	flow_spans(target, flow, address, address + 1, spans);
	if (!spans->len)
		return NULL;
	g_hash_table_insert(flow->bounds, g_memdup2(&page, sizeof(page)),
	                    g_array_ref(flow->functions));
	return flow->functions;
}

static gboolean flow_function(OpTarget *target, void *opened, guint64 address, guint64 *start,
                              guint64 *end)
{
	Flow *flow = opened;
	const OpRuleSource *const *table = flow->machine.decoder->tables;
	GArray *functions;
	guint rank;

	for (; table && *table; table++) {
		if (op_target_function(target, *table, address, start, end))
			return TRUE;
	}
	functions = functions_around(flow, target, address);
	rank = functions ? op_sorted_rank(functions, 2 * address + 2) : 0;
	if (!rank || rank == functions->len || g_array_index(functions, guint64, rank - 1) % 2)
		return FALSE;
	/* Doubling dropped the top bit, which is set in a kernel's addresses. */
	*start = g_array_index(functions, guint64, rank - 1) / 2 | (address & 1ULL << 63);
	*end = g_array_index(functions, guint64, rank) / 2 | (address & 1ULL << 63);
	return TRUE;
}

const OpRuleSource op_source_flow = {
	.is_slow = TRUE,
	.open = flow_open,
	.free = flow_free,
	.size = flow_size,
	.spans = flow_spans,
	.function = flow_function,
};
