#include "libop/samples/table.h"

#include <string.h>

#define FIRST_CAPACITY 1024

void op_table_grow(OpTable *table)
{
	OpTable old = *table;

	table->capacity = MAX(2 * old.capacity, FIRST_CAPACITY);
	table->slots = g_new0(OpTableSlot, table->capacity);
	table->count = 0;
	for (guint32 i = 0; i < old.capacity; i++) {
		const OpTableSlot *slot = &old.slots[i];

		if (slot->value)
			*op_table_claim(table, slot->wide, slot->narrow) = slot->value;
	}
	g_free(old.slots);
}

void op_table_empty(OpTable *table)
{
	if (table->count <= table->capacity / 16)
		op_table_clear(table);
	else
		memset(table->slots, 0, table->capacity * sizeof(*table->slots));
	table->count = 0;
}

void op_table_clear(OpTable *table)
{
	g_free(table->slots);
	*table = (OpTable){ 0 };
}
