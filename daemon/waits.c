#include "daemon/waits.h"

#define MICROSECOND 1000

typedef struct {
	guint32 pid;
	guint32 tid;
	OpSample sample; /* its time is the start of the part that has not been stored */
	guint kernel_count;
	guint user_count;
	enum opw_end end;
	guint64 pcs[];
} Wait;

struct OpWaits {
	GHashTable *by_tid;
	OpWaitFunc store;
	void *data;
	OpStack stack;
};

OpWaits *op_waits_new(OpWaitFunc store, void *data)
{
	OpWaits *waits = g_new0(OpWaits, 1);

	waits->by_tid = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	waits->store = store;
	waits->data = data;
	return waits;
}

void op_waits_free(OpWaits *waits)
{
	g_hash_table_unref(waits->by_tid);
	g_free(waits);
}

void op_waits_begin(OpWaits *waits, const OpRecord *record, const OpSample *sample,
                    const OpStack *stack)
{
	Wait *wait = g_malloc(sizeof(Wait) +
	                      (stack->kernel_count + stack->user_count) * sizeof(guint64));

	*wait = (Wait){ record->pid,         record->tid,       *sample,
		        stack->kernel_count, stack->user_count, stack->end };
	memcpy(wait->pcs, stack->kernel, stack->kernel_count * sizeof(guint64));
	memcpy(wait->pcs + stack->kernel_count, stack->user, stack->user_count * sizeof(guint64));
	g_hash_table_insert(waits->by_tid, GUINT_TO_POINTER(record->tid), wait);
}

static void store_until(OpWaits *waits, Wait *wait, guint64 time)
{
	OpStack *stack = &waits->stack;

	if (time < wait->sample.time + MICROSECOND / 2)
		return;
	stack->kernel_count = wait->kernel_count;
	stack->user_count = wait->user_count;
	stack->end = wait->end;
	memcpy(stack->kernel, wait->pcs, wait->kernel_count * sizeof(guint64));
	memcpy(stack->user, wait->pcs + wait->kernel_count, wait->user_count * sizeof(guint64));
	wait->sample.period = (time - wait->sample.time + MICROSECOND / 2) / MICROSECOND;
	waits->store(waits->data, wait->pid, wait->tid, &wait->sample, stack);
	wait->sample.time += wait->sample.period * MICROSECOND;
}

void op_waits_switch(OpWaits *waits, const OpRecord *record)
{
	Wait *wait = g_hash_table_lookup(waits->by_tid, GUINT_TO_POINTER(record->tid));

	if (!wait)
		return;
	if (record->kind == OP_RECORD_SWITCH_OUT) {
		wait->sample.flags |= record->preempted ? OP_SAMPLE_RUNNABLE : 0;
		return;
	}
	store_until(waits, wait, record->time);
	g_hash_table_remove(waits->by_tid, GUINT_TO_POINTER(record->tid));
}

void op_waits_store(OpWaits *waits, guint64 now)
{
	GHashTableIter iter;
	void *wait;

	for (g_hash_table_iter_init(&iter, waits->by_tid);
	     g_hash_table_iter_next(&iter, NULL, &wait);)
		store_until(waits, wait, now);
}

void op_waits_forget(OpWaits *waits)
{
	g_hash_table_remove_all(waits->by_tid);
}
