#include "libop/unwind/table.h"

#include <xxhash.h>

#include "libop/base/machine.h"

/* A miss brings in this many pages, where tables make that cheap, to spare later misses. */
#define NEIGHBOURHOOD_PAGES 16
#define PAGES_AT_ONCE 8 /* more would take fresh memory for their rows each time */
#define CALL_SET_BITS 12
#define CALLS_IN_SET 4 /* a call that leads to several functions takes a place for each */

typedef struct {
	guint64 key; /* the return site, above two bits of OpCallFit */
	gint32 nearest;
	gint32 furthest;
} KnownCall;

struct OpRuleTable {
	struct opw_table *memory;
	guint32 word_count;
	guint32 words_used;
	guint32 rules_used;
	guint64 epoch;
	OpWithdrawFunc withdraw; /* NULL if the memory is the table's own */
	void *withdraw_data;
	GArray *rows;
	guint16 rule_numbers[2 * OPW_MAX_RULES]; /* open addressing by the rule's hash; 0 is free */
	KnownCall calls[1 << CALL_SET_BITS][CALLS_IN_SET]; /* the latest comes first */
};

static const struct opw_rule unknown_rule = { .kind = OPW_RULE_UNKNOWN };

static void begin_epoch(OpRuleTable *table)
{
	static guint64 last_epoch;

	table->epoch = ++last_epoch;
	table->words_used = 0;
	table->rules_used = 1;
}

guint32 op_rule_table_default_words(void)
{
	/* All of cc1plus takes half a million. The kernel clears the table at each start. */
	return op_machine_is_small() ? OPW_MAX_WORDS / 8 : OPW_MAX_WORDS / 2;
}

OpRuleTable *op_rule_table_new_shared(struct opw_table *memory, guint32 words,
                                      OpWithdrawFunc withdraw, void *data)
{
	OpRuleTable *table = g_new0(OpRuleTable, 1);

	table->memory = memory;
	table->word_count = words;
	table->withdraw = withdraw;
	table->withdraw_data = data;
	table->rows = g_array_new(FALSE, FALSE, sizeof(OpRuleRow));
	begin_epoch(table);
	return table;
}

OpRuleTable *op_rule_table_new(void)
{
	guint32 words = op_rule_table_default_words();

	return op_rule_table_new_shared(g_malloc0(sizeof(struct opw_table) + words * sizeof(u32)),
	                                words, NULL, NULL);
}

void op_rule_table_free(OpRuleTable *table)
{
	if (!table->withdraw)
		g_free(table->memory);
	g_array_unref(table->rows);
	g_free(table);
}

static void empty(OpRuleTable *table)
{
	if (table->withdraw)
		table->withdraw(table->withdraw_data);
	memset(table->memory->words, 0, table->words_used * sizeof(u32));
	memset(table->rule_numbers, 0, sizeof(table->rule_numbers));
	begin_epoch(table);
}

static gboolean has_room_for_page(const OpRuleTable *table, guint64 more_words)
{
	return table->words_used + more_words + OPW_MAX_ROWS <= table->word_count &&
	       table->rules_used + OPW_MAX_ROWS <= OPW_MAX_RULES;
}

static guint16 number_rule(OpRuleTable *table, const struct opw_rule *rule)
{
	struct opw_rule *rules = table->memory->rules;

	if (rule->kind == OPW_RULE_PENDING)
		return 0;
	for (gsize at = XXH3_64bits(rule, sizeof(*rule));; at++) {
		guint16 *number = &table->rule_numbers[at % G_N_ELEMENTS(table->rule_numbers)];

		if (!*number) {
			*number = table->rules_used++;
			rules[*number] = *rule;
		}
		if (memcmp(&rules[*number], rule, sizeof(*rule)) == 0)
			return *number;
	}
}

static u32 *directory_word(const OpRuleTable *table, const OpCode *code, guint64 page)
{
	return &table->memory->words[code->place.directory + page - code->first_page];
}

/* `row` is the last one that begins at or before the page. */
static void install_page(OpRuleTable *table, OpCode *code, guint64 page, const OpRuleRow *row,
                         const OpRuleRow *end)
{
	guint64 start = page * OPW_PAGE_SIZE;
	u32 first = table->words_used, count = 0;

	for (; row < end && row->offset < start + OPW_PAGE_SIZE && count < OPW_MAX_ROWS; row++) {
		const struct opw_rule *rule = count + 1 < OPW_MAX_ROWS ? &row->rule : &unknown_rule;

		table->memory->words[first + count++] =
			(MAX(row->offset, start) - start) << 16 | number_rule(table, rule);
	}
	table->words_used += count;
	__atomic_store_n(directory_word(table, code, page), first << OPW_ROW_COUNT_BITS | count,
	                 __ATOMIC_RELEASE);
}

static void install_pages(OpRuleTable *table, OpCode *code, guint64 first, guint64 end,
                          OpRuleEffort effort)
{
	g_array_set_size(table->rows, 0);
	op_unwinder_rows(op_code_unwinder(code), first * OPW_PAGE_SIZE, end * OPW_PAGE_SIZE, effort,
	                 table->rows);
	const OpRuleRow *row = (OpRuleRow *)table->rows->data, *rows_end = row + table->rows->len;

	for (guint64 page = first; page < end && has_room_for_page(table, 0); page++) {
		while (row + 1 < rows_end && row[1].offset <= page * OPW_PAGE_SIZE)
			row++;
		if (effort == OP_RULES_THOROUGH || !*directory_word(table, code, page))
			install_page(table, code, page, row, rows_end);
	}
}

static const struct opw_rule *look_up(const OpRuleTable *table, const OpCode *code, guint64 offset)
{
	return opw_table_find(table->memory, table->word_count - 1,
	                      code->place.directory + offset / OPW_PAGE_SIZE - code->first_page,
	                      offset % OPW_PAGE_SIZE);
}

gboolean op_rule_table_has(const OpRuleTable *table, const OpCode *code)
{
	return code->place.epoch == table->epoch;
}

/* Makes sure that the code has a directory, and that one more page fits. */
static void make_room(OpRuleTable *table, OpCode *code)
{
	if (!has_room_for_page(table, op_rule_table_has(table, code) ? 0 : code->page_count))
		empty(table);
	if (!op_rule_table_has(table, code)) {
		code->place = (OpTablePlace){ table->epoch, table->words_used };
		table->words_used += code->page_count;
	}
}

static const struct opw_rule *work_out(OpRuleTable *table, OpCode *code, guint64 offset)
{
	guint64 page = offset / OPW_PAGE_SIZE;

	make_room(table, code);
	if (!*directory_word(table, code, page)) {
		/* Only the hook has misses to spare, and a crowded table is for hot pages. */
		gboolean is_worth_it =
			table->withdraw && table->words_used < table->word_count / 4 * 3;
		guint64 span = is_worth_it ? NEIGHBOURHOOD_PAGES : 1;
		guint64 first = page - (page - code->first_page) % span;
		guint64 end = MIN(first + span, code->first_page + code->page_count);

		for (; first < end; first += PAGES_AT_ONCE)
			install_pages(table, code, first, MIN(first + PAGES_AT_ONCE, end),
			              OP_RULES_QUICK);
	}
	if (look_up(table, code, offset)->kind == OPW_RULE_PENDING) {
		make_room(table, code);
		install_pages(table, code, page, page + 1, OP_RULES_THOROUGH);
	}
	return look_up(table, code, offset);
}

const struct opw_rule *op_rule_table_find(OpRuleTable *table, OpCode *code, guint64 offset)
{
	if (offset / OPW_PAGE_SIZE - code->first_page >= code->page_count ||
	    code->page_count > table->word_count / 4)
		return &unknown_rule;
	if (op_rule_table_has(table, code)) {
		const struct opw_rule *rule = look_up(table, code, offset);

		if (G_LIKELY(rule->kind != OPW_RULE_PENDING))
			return rule;
	}
	return work_out(table, code, offset);
}

static gboolean is_full_of(const KnownCall *set, guint64 key)
{
	guint count = 0;

	while (count < CALLS_IN_SET && set[count].key == key)
		count++;
	return count == CALLS_IN_SET;
}

OpCallFit op_rule_table_judge_call(OpRuleTable *table, OpCode *code, guint64 offset,
                                   gint32 distance)
{
	guint64 key = ((guint64)code->serial << 32 ^ offset) & G_MAXUINT64 >> 2;
	KnownCall *set = table->calls[key * 0x9e3779b97f4a7c15 >> (64 - CALL_SET_BITS)];
	OpCallVerdict verdict;

	for (const KnownCall *call = set; call < set + CALLS_IN_SET; call++) {
		if (G_LIKELY(call->key >> 2 == key && distance >= call->nearest &&
		             distance <= call->furthest))
			return call->key & 3;
	}
	if (!code->page_count)
		return OP_CALL_MAY_LEAD;
	verdict = op_unwinder_judge_call(op_code_unwinder(code), offset, distance);
	/* A call that leads to more functions than the set holds would be judged over and over. */
	if (verdict.fit == OP_CALL_LEADS && is_full_of(set, key << 2 | OP_CALL_LEADS))
		verdict = (OpCallVerdict){ OP_CALL_MAY_LEAD, OP_CALLEE_UNKNOWN, OP_CALLEE_FAR };
	memmove(set + 1, set, (CALLS_IN_SET - 1) * sizeof(*set));
	*set = (KnownCall){ key << 2 | verdict.fit, verdict.nearest, verdict.furthest };
	return verdict.fit;
}
