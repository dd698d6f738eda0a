#include "libop/events/cpu.h"

#include <errno.h>
#include <string.h>

const char *const op_mask_kind_names[] = { "mandatory", "exclusive", "bitmask" };

static void free_mask_set(gpointer data)
{
	OpMaskSet *masks = data;

	g_array_unref(masks->entries);
	g_free(masks);
}

OpCpu *op_cpu_new(const char *type)
{
	OpCpu *cpu = g_new0(OpCpu, 1);

	cpu->strings = g_string_chunk_new(1024);
	cpu->events = g_ptr_array_new_with_free_func(g_free);
	cpu->mask_sets = g_ptr_array_new_with_free_func(free_mask_set);
	cpu->type = cpu->name = op_cpu_keep(cpu, type);
	cpu->manual = "";
	cpu->maximum = G_MAXINT64;
	return cpu;
}

void op_cpu_free(OpCpu *cpu)
{
	if (!cpu)
		return;
	g_ptr_array_unref(cpu->events);
	g_ptr_array_unref(cpu->mask_sets);
	g_string_chunk_free(cpu->strings);
	g_free(cpu);
}

const char *op_cpu_keep(OpCpu *cpu, const char *text)
{
	return g_string_chunk_insert(cpu->strings, text);
}

OpMaskSet *op_cpu_add_masks(OpCpu *cpu, OpMaskKind kind)
{
	OpMaskSet *masks = g_new(OpMaskSet, 1);

	*masks = (OpMaskSet){ kind, "0", g_array_new(FALSE, FALSE, sizeof(OpUnitMask)) };
	g_ptr_array_add(cpu->mask_sets, masks);
	return masks;
}

void op_cpu_add_event(OpCpu *cpu, const OpEventType *event)
{
	g_ptr_array_add(cpu->events, g_memdup2(event, sizeof(*event)));
}

char *op_event_name_key(const char *name)
{
	return g_strdelimit(g_ascii_strup(name, -1), "-", '_');
}

gboolean op_event_names_equal(const char *a, const char *b)
{
	g_autofree char *key_a = op_event_name_key(a);
	g_autofree char *key_b = op_event_name_key(b);

	return g_str_equal(key_a, key_b);
}

gboolean op_event_type_is_called(const OpEventType *event, const char *name)
{
	g_auto(GStrv) aliases = g_strsplit(event->aliases ? event->aliases : "", " ", -1);

	for (GStrv alias = aliases; *alias; alias++) {
		if (op_event_names_equal(*alias, name))
			return TRUE;
	}
	return op_event_names_equal(event->name, name);
}

gboolean op_event_number(const char *text, guint64 maximum, guint64 *number)
{
	char *end;

	if (!g_ascii_isdigit(*text))
		return FALSE;
	*number = g_ascii_strtoull(text, &end, 0);
	return !*end && errno != ERANGE && *number <= maximum;
}

gboolean op_mask_set_choose(const OpMaskSet *masks, const char *text, OpUnitMask *chosen)
{
	const OpUnitMask *entries = (const OpUnitMask *)masks->entries->data;
	guint32 covered = 0;
	guint64 value;

	for (guint i = 0; i < masks->entries->len; i++) {
		if (entries[i].name && op_event_names_equal(entries[i].name, text)) {
			*chosen = entries[i];
			return TRUE;
		}
	}
	if (!op_event_number(text, G_MAXUINT32, &value))
		return FALSE;

	/* Entries with extra bits share their values with others, so only a name selects them. */
	for (guint i = 0; i < masks->entries->len; i++) {
		if (entries[i].extra)
			continue;
		if (entries[i].value == value) {
			*chosen = entries[i];
			chosen->name = NULL;
			return TRUE;
		}
		if (!(entries[i].value & ~value))
			covered |= entries[i].value;
	}
	*chosen = (OpUnitMask){ .value = value, .description = "multiple flags" };
	return masks->kind == OP_MASKS_BITMASK && value && covered == value;
}
