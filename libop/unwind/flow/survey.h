/* The code around one page, and what has been settled about it so far. */
#pragma once

#include "libop/unwind/flow/marks.h"
#include "libop/unwind/flow/reader.h"
#include "libop/unwind/flow/starts.h"
#include "libop/unwind/flow/state.h"

/* A settled mark is one of these, or the number of a rule, which counts from OP_FIRST_RULE. */
enum {
	OP_UNSETTLED,
	OP_SETTLED_DATA,
	OP_FIRST_RULE,
	OP_SETTLED_UNKNOWN = OP_FIRST_RULE,
	OP_SETTLED_MODE_1 = 0x2000, /* added for code of that mode */
	OP_SETTLED_WEAKLY = 0x4000, /* added where a better guess may still overrule this one */
	OP_SETTLED_INSIDE = 0x8000, /* added to a rule's number after an instruction's first mark */
};

typedef struct {
	guint64 low;
	guint64 high;
} OpCodeRange;

/* A jump, made with a frame, to places that the code does not tell. */
typedef struct {
	guint64 address;
	guint16 mode;
	OpState state;
} OpOpenJump;

typedef struct {
	OpMachine machine;
	OpTarget *target;
	const OpStarts *starts;
	OpCodeRange startless; /* of the last search: `high` is the first start from `low` on */
	OpInsnReader reader;

	OpMarks settled;
	GArray *rules;      /* struct opw_rule */
	GHashTable *ranks;  /* from a rule to its mark */
	guint last_mark;    /* most instructions have the rule of the one before */
	GArray *open_jumps; /* OpOpenJump, ascending */
	GArray *prologues;  /* guint64, ascending: instructions that open a frame */
	GArray *callees;    /* guint64, ascending: the targets of calls, plus their modes */

	GArray *functions; /* guint64, ascending: starts times two, plus one where sense runs out */
	GArray *stoppers;  /* guint64, ascending: callees that certainly do not return */
	GArray *returners; /* guint64, ascending: callees, times two, plus one if they can return */
} OpSurvey;

void op_survey_init(OpSurvey *survey, const OpMachine *machine, OpTarget *target,
                    const OpStarts *starts);
void op_survey_clear(OpSurvey *survey);

/* op_starts_next(), which is asked about the same function again and again. */
static inline guint64 op_survey_next_start(OpSurvey *survey, guint64 address)
{
	OpCodeRange *known = &survey->startless;

	if (address < known->low || address > known->high)
		*known = (OpCodeRange){ address, op_starts_next(survey->starts, address) };
	return known->high;
}

/* Returns NULL where nothing is settled, and for data. */
const struct opw_rule *op_survey_rule(OpSurvey *survey, guint64 address);
guint op_survey_mark(OpSurvey *survey, const struct opw_rule *rule);
/* `mark` is a rule's, perhaps with OP_SETTLED_MODE_1 and OP_SETTLED_WEAKLY. */
void op_survey_settle(OpSurvey *survey, guint64 address, guint size, guint mark);
void op_survey_settle_data(OpSurvey *survey, guint64 address, guint size);

gboolean op_survey_follows_call(const OpSurvey *survey, guint64 address);
/* Finds what the decoder's tables say of a frame that has saved its return address. */
gboolean op_survey_table_rule(OpSurvey *survey, guint64 address, struct opw_rule *rule);
/* The same, of .eh_frame. */
gboolean op_survey_cfi_rule(OpSurvey *survey, guint64 address, struct opw_rule *rule);

/* Notes that a function begins at `address`, or that nothing is known from there on. */
void op_survey_divide(OpSurvey *survey, guint64 address, gboolean is_function);
