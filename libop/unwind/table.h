/* Fills a struct opw_table on demand. Walks in the daemon read the same table as the hook. */
#pragma once

#include "kernel/table.h"
#include "libop/unwind/code.h"

typedef struct OpRuleTable OpRuleTable;

/* Called before a full table is emptied; returns when no other reader can be using it. */
typedef void (*OpWithdrawFunc)(void *data);

/* A table in memory of its own. */
OpRuleTable *op_rule_table_new(void);
/* A table in zeroed memory that the hook reads too. */
OpRuleTable *op_rule_table_new_shared(struct opw_table *memory, guint32 words,
                                      OpWithdrawFunc withdraw, void *data);
void op_rule_table_free(OpRuleTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OpRuleTable, op_rule_table_free)

/* How many words a table should have on this machine. */
guint32 op_rule_table_default_words(void);

/* The rule at a file offset, never OPW_RULE_PENDING. It holds until the next call. */
const struct opw_rule *op_rule_table_find(OpRuleTable *table, OpCode *code, guint64 offset);

/* Whether `code->place` tells where this table has its rules. */
gboolean op_rule_table_has(const OpRuleTable *table, const OpCode *code);

/* op_unwinder_judge_call(), remembered. Code that cannot be read gets the benefit of doubt. */
OpCallFit op_rule_table_judge_call(OpRuleTable *table, OpCode *code, guint64 offset,
                                   gint32 distance);
