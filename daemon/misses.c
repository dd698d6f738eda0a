#include "daemon/misses.h"

#include "daemon/hook.h"

/* An earlier record of a miss that takes several. */
typedef struct {
	guint32 cpu;
	guint8 event;
	struct opw_snapshot snapshot; /* and its pages */
} Held;

struct OpMisses {
	GPtrArray *held; /* Held */
	OpPiece pieces[(OPW_SNAPSHOT_PAGES + 1) * (OPW_MAX_EXTRA_RECORDS + 1)];
};

OpMisses *op_misses_new(void)
{
	OpMisses *misses = g_new(OpMisses, 1);

	misses->held = g_ptr_array_new_with_free_func(g_free);
	return misses;
}

void op_misses_free(OpMisses *misses)
{
	g_ptr_array_unref(misses->held);
	g_free(misses);
}

static guint list_pieces(const struct opw_snapshot *snapshot, OpPiece *pieces)
{
	const guint8 *data = (const guint8 *)(snapshot + 1);
	guint64 address = snapshot->start;
	guint count = 0;

	for (guint64 present = snapshot->present; present; present >>= 1) {
		gsize size = OPW_PAGE_SIZE - address % OPW_PAGE_SIZE;

		if (present & 1) {
			if (count == 0 ||
			    pieces[count - 1].address + pieces[count - 1].size != address)
				pieces[count++] = (OpPiece){ address, data, 0 };
			pieces[count - 1].size += size;
			data += size;
		}
		address += size;
	}
	return count;
}

static const struct opw_snapshot *snapshot_of(const struct opw_sample *sample)
{
	return (const void *)((const u64 *)(sample + 1) + sample->kernel_count +
	                      sample->user_count);
}

static gboolean is_held_for(const Held *held, const OpRecord *record)
{
	return held->cpu == record->cpu && held->event == op_hook_sample(record)->event;
}

static void drop_held(OpMisses *misses, const OpRecord *record)
{
	for (guint i = misses->held->len; i-- > 0;) {
		if (is_held_for(misses->held->pdata[i], record))
			g_ptr_array_remove_index(misses->held, i);
	}
}

gboolean op_misses_hold(OpMisses *misses, const OpRecord *record)
{
	const struct opw_sample *sample = op_hook_sample(record);

	/* What is left is of a sample whose last record was lost. */
	if (sample->part == 0)
		drop_held(misses, record);
	if (!sample->goes_on)
		return FALSE;
	gsize size = record->sample.raw.end - (const guint8 *)snapshot_of(sample);
	Held *held = g_malloc(offsetof(Held, snapshot) + size);

	held->cpu = record->cpu;
	held->event = sample->event;
	memcpy((char *)held + offsetof(Held, snapshot), snapshot_of(sample), size);
	g_ptr_array_add(misses->held, held);
	return TRUE;
}

OpMemory op_misses_open(OpMisses *misses, const OpRecord *record, struct opw_cursor *cursor)
{
	const struct opw_snapshot *snapshot = snapshot_of(op_hook_sample(record));
	guint count = 0;

	*cursor = snapshot->cursor;
	for (guint i = 0; i < misses->held->len; i++) {
		const Held *held = misses->held->pdata[i];

		if (is_held_for(held, record))
			count += list_pieces(&held->snapshot, misses->pieces + count);
	}
	count += list_pieces(snapshot, misses->pieces + count);
	return (OpMemory){ misses->pieces, count, G_BYTE_ORDER == G_BIG_ENDIAN, .is_cut = TRUE };
}
