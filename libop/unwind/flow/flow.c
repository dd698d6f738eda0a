/* The flow analysis as a rule source. It keeps only function starts and its last answers. */
#include "libop/unwind/flow/sweep.h"

#define PAGE_SIZE_OF_RULES 4096

#define LARGE_ANSWERS 4

/* What one sweep has found. */
typedef struct {
	guint64 start;
	guint64 end;
	GArray *spans;     /* OpSpan, for the addresses [start, end) */
	GArray *functions; /* as in OpSurvey */
} Answer;

typedef struct {
	OpMachine machine;
	OpStarts *starts;
	GHashTable *bounds; /* from a page's number to its functions, once a report asks */
	/* The last answer, then the last ones that a large function took across several pages. */
	Answer answers[1 + LARGE_ANSWERS];
} Flow;

static void clear_answer(Answer *answer)
{
	g_clear_pointer(&answer->spans, g_array_unref);
	g_clear_pointer(&answer->functions, g_array_unref);
}

static void *flow_open(OpTarget *target)
{
	const struct opw_arch *arch = op_target_arch(target);
	Flow *flow = g_new0(Flow, 1);

	flow->machine = (OpMachine){ arch, op_backend_for(arch)->decoder(target) };
	return flow;
}

static void flow_free(void *opened)
{
	Flow *flow = opened;

	g_clear_pointer(&flow->starts, op_starts_free);
	g_clear_pointer(&flow->bounds, g_hash_table_unref);
	for (guint i = 0; i <= LARGE_ANSWERS; i++)
		clear_answer(&flow->answers[i]);
	g_free(flow);
}

static gsize flow_size(const void *opened)
{
	const Flow *flow = opened;
	gsize size = sizeof(*flow) + (flow->starts ? op_starts_size(flow->starts) : 0);

	for (guint i = 0; i <= LARGE_ANSWERS; i++)
		size += flow->answers[i].spans ? flow->answers[i].spans->len * sizeof(OpSpan) : 0;
	return size;
}

/* Callers are looked up at a call's last byte, where no thread is ever stopped. */
static void add_callers_rule(OpSurvey *survey, guint64 last_byte, GArray *spans)
{
	struct opw_rule rule;

	if (survey->machine.decoder->tables && op_survey_follows_call(survey, last_byte + 1) &&
	    op_survey_table_rule(survey, last_byte, &rule))
		op_spans_add(spans, last_byte, last_byte + 1, &rule);
}

static void list_spans(OpSurvey *survey, Answer *answer)
{
	guint step = survey->machine.arch->abi.code_align;

	for (guint64 at = answer->start & -(guint64)step, end; at < answer->end; at = end) {
		guint mark = *op_marks_at(&survey->settled, at) | OP_SETTLED_INSIDE;
		const struct opw_rule *rule = op_survey_rule(survey, at);

		end = at + step;
		if (mark == (OP_UNSETTLED | OP_SETTLED_INSIDE))
			add_callers_rule(survey, end - 1, answer->spans);
		if (!rule)
			continue;
		while (end < answer->end &&
		       (*op_marks_at(&survey->settled, end) | OP_SETTLED_INSIDE) == mark)
			end += step;
		op_spans_add(answer->spans, at, end, rule);
	}
}

static Answer analyse(const Flow *flow, OpTarget *target, guint64 address, OpCodeRange section)
{
	guint64 page = address & -(guint64)PAGE_SIZE_OF_RULES;
	OpCodeRange wanted = { MAX(page, section.low),
		               MIN(page + PAGE_SIZE_OF_RULES, section.high) };
	OpSurvey survey;
	OpCodeRange done;
	Answer answer;

	op_survey_init(&survey, &flow->machine, target, flow->starts);
	done = op_sweep(&survey, wanted, section);
	answer = (Answer){
		MIN(wanted.low, (done.low + PAGE_SIZE_OF_RULES - 1) & -(guint64)PAGE_SIZE_OF_RULES),
		done.high, g_array_new(FALSE, FALSE, sizeof(OpSpan)), g_array_ref(survey.functions)
	};
	list_spans(&survey, &answer);
	op_survey_divide(&survey, answer.end, FALSE);
	op_survey_clear(&survey);
	return answer;
}

/* x86's CFI is exact, so its functions need no analysis, and each bounds the code beside it. */
static OpCodeRange narrow_to_gap(const Flow *flow, OpTarget *target, guint64 address,
                                 OpCodeRange section)
{
	OpCodeRange gap;

	if (!flow->machine.decoder->follows_end ||
	    !op_eh_frame_gap(target, address, &gap.low, &gap.high))
		return section;
	return (OpCodeRange){ MAX(gap.low, section.low), MIN(gap.high, section.high) };
}

/* Returns NULL if no code lies in [start, end). The answer may begin after `start`. */
static const Answer *find_answer(Flow *flow, OpTarget *target, guint64 start, guint64 end)
{
	Answer *answers = flow->answers;
	OpCodeRange section;

	if (!flow->starts)
		flow->starts = op_starts_new(target, flow->machine.decoder);
	if (!op_starts_section(flow->starts, start, &section.low, &section.high) ||
	    MAX(start, section.low) >= end)
		return NULL;
	start = MAX(start, section.low);
	for (guint i = 0; i <= LARGE_ANSWERS; i++) {
		if (start >= answers[i].start && start < answers[i].end)
			return &answers[i];
	}
	if (answers->end - answers->start >= 2 * PAGE_SIZE_OF_RULES) {
		clear_answer(&answers[LARGE_ANSWERS]);
		memmove(answers + 1, answers, LARGE_ANSWERS * sizeof(Answer));
	} else {
		clear_answer(answers);
	}
	*answers = analyse(flow, target, start, narrow_to_gap(flow, target, start, section));
	return answers;
}

static void flow_spans(OpTarget *target, void *opened, guint64 start, guint64 end, GArray *spans)
{
	for (const Answer *answer; (answer = find_answer(opened, target, start, end));
	     start = answer->end) {
		guint first = op_sorted_rank(answer->spans, start);

		for (guint i = first ? first - 1 : 0; i < answer->spans->len; i++) {
			const OpSpan *span = &g_array_index(answer->spans, OpSpan, i);

			if (span->start >= end)
				break;
			op_spans_add(spans, MAX(span->start, start),
			             MIN(span->end, MIN(end, answer->end)), &span->rule);
		}
	}
}

static GArray *functions_around(Flow *flow, OpTarget *target, guint64 address)
{
	guint64 page = address / PAGE_SIZE_OF_RULES;
	const Answer *answer;
	guint rank;
	GArray *functions;

	if (!flow->bounds)
		flow->bounds = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free,
		                                     (GDestroyNotify)g_array_unref);
	functions = g_hash_table_lookup(flow->bounds, &page);
	if (functions && op_sorted_rank(functions, 2 * address + 2) % MAX(functions->len, 1))
		return functions;
	answer = find_answer(flow, target, address, address + 1);
	rank = answer ? op_sorted_rank(answer->spans, address + 1) : 0;
	if (!rank || g_array_index(answer->spans, OpSpan, rank - 1).end <= address)
		return NULL;
	g_hash_table_insert(flow->bounds, g_memdup2(&page, sizeof(page)),
	                    g_array_ref(answer->functions));
	return answer->functions;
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
