#include "libop/unwind/flow/survey.h"

#define BUDGET (1 << 20)

static guint hash_rule(const void *key)
{
	const struct opw_rule *rule = key;

	return ((guint)rule->base_offset * 31 + rule->slots[OPW_SLOT_RETURN]) * 31 + rule->flags;
}

static gboolean rules_equal(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct opw_rule)) == 0;
}

guint op_survey_mark(OpSurvey *survey, const struct opw_rule *rule)
{
	guint mark;

	if (survey->last_mark &&
	    rules_equal(rule, &g_array_index(survey->rules, struct opw_rule,
	                                     survey->last_mark - OP_FIRST_RULE)))
		return survey->last_mark;
	mark = survey->last_mark = GPOINTER_TO_UINT(g_hash_table_lookup(survey->ranks, rule));
	if (mark)
		return mark;
	mark = OP_FIRST_RULE + survey->rules->len;
	if (mark == OP_SETTLED_MODE_1)
		return OP_SETTLED_UNKNOWN;
	g_array_append_vals(survey->rules, rule, 1);
	g_hash_table_insert(survey->ranks, g_memdup2(rule, sizeof(*rule)), GUINT_TO_POINTER(mark));
	return mark;
}

void op_survey_init(OpSurvey *survey, const OpMachine *machine, OpTarget *target,
                    const OpStarts *starts)
{
	*survey = (OpSurvey){
		.machine = *machine,
		.target = target,
		.starts = starts,
		.startless = { G_MAXUINT64, G_MAXUINT64 },
		.rules = g_array_new(FALSE, FALSE, sizeof(struct opw_rule)),
		.ranks = g_hash_table_new_full(hash_rule, rules_equal, g_free, NULL),
		.open_jumps = g_array_new(FALSE, FALSE, sizeof(OpOpenJump)),
		.prologues = g_array_new(FALSE, FALSE, sizeof(guint64)),
		.callees = g_array_new(FALSE, FALSE, sizeof(guint64)),
		.functions = g_array_new(FALSE, FALSE, sizeof(guint64)),
		.stoppers = g_array_new(FALSE, FALSE, sizeof(guint64)),
		.returners = g_array_new(FALSE, FALSE, sizeof(guint64)),
	};
	op_insn_reader_init(&survey->reader, target, machine->decoder, BUDGET);
	op_marks_init(&survey->settled, machine->arch->abi.code_align);
	op_survey_mark(survey, &(struct opw_rule){ .kind = OPW_RULE_UNKNOWN });
}

void op_survey_clear(OpSurvey *survey)
{
	op_marks_clear(&survey->settled);
	g_array_unref(survey->rules);
	g_hash_table_unref(survey->ranks);
	g_array_unref(survey->open_jumps);
	g_array_unref(survey->prologues);
	g_array_unref(survey->callees);
	g_array_unref(survey->functions);
	g_array_unref(survey->stoppers);
	g_array_unref(survey->returners);
}

const struct opw_rule *op_survey_rule(OpSurvey *survey, guint64 address)
{
	guint mark = *op_marks_at(&survey->settled, address) % OP_SETTLED_MODE_1;

	return mark < OP_FIRST_RULE
	               ? NULL
	               : &g_array_index(survey->rules, struct opw_rule, mark - OP_FIRST_RULE);
}

void op_survey_settle(OpSurvey *survey, guint64 address, guint size, guint mark)
{
	for (guint i = 0; i < size; i += survey->machine.arch->abi.code_align)
		*op_marks_at(&survey->settled, address + i) = i ? mark | OP_SETTLED_INSIDE : mark;
}

void op_survey_settle_data(OpSurvey *survey, guint64 address, guint size)
{
	for (guint i = 0; i < size; i += survey->machine.arch->abi.code_align) {
		guint16 *mark = op_marks_at(&survey->settled, address + i);

		if (*mark == OP_UNSETTLED)
			*mark = OP_SETTLED_DATA;
	}
}

gboolean op_survey_follows_call(const OpSurvey *survey, guint64 address)
{
	guint64 callee = 0;

	return op_backend_for(survey->machine.arch)->follows_call(survey->target, address, &callee);
}

static gboolean find_saving_rule(OpSurvey *survey, const OpRuleSource *const *table,
                                 guint64 address, struct opw_rule *rule)
{
	g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(OpSpan));

	for (; table && *table && !spans->len; table++)
		op_target_spans(survey->target, *table, address, address + 1, spans);
	if (!spans->len)
		return FALSE;
	*rule = g_array_index(spans, OpSpan, 0).rule;
	return rule->kind == OPW_RULE_FRAME && rule->flags & OPW_SAVES_RETURN;
}

gboolean op_survey_table_rule(OpSurvey *survey, guint64 address, struct opw_rule *rule)
{
	return find_saving_rule(survey, survey->machine.decoder->tables, address, rule) &&
	       rule->base_offset >= 0;
}

gboolean op_survey_cfi_rule(OpSurvey *survey, guint64 address, struct opw_rule *rule)
{
	return find_saving_rule(survey, (const OpRuleSource *[]){ &op_source_eh_frame, NULL },
	                        address, rule);
}

void op_survey_divide(OpSurvey *survey, guint64 address, gboolean is_function)
{
	if (!op_sorted_has(survey->functions, 2 * address, 2 * address + 2))
		op_sorted_insert(survey->functions, &(guint64){ 2 * address + !is_function });
}
