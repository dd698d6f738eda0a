#include "libop/unwind/space.h"

#include "kernel/walk.h"
#include "libop/base/arch.h"

struct OpSpace {
	GArray *mappings; /* OpMapping, ascending and disjoint */
	OpRuleTable *rules;
	OpGeneratedFunc generated;
	void *generated_data;
};

static void clear_mapping(void *mapping)
{
	op_code_unref(((OpMapping *)mapping)->code);
}

static OpMapping *mapping_at(const OpSpace *space, guint index)
{
	return &g_array_index(space->mappings, OpMapping, index);
}

static void insert(OpSpace *space, guint index, const OpMapping *mapping)
{
	op_code_ref(mapping->code);
	g_array_insert_vals(space->mappings, index, mapping, 1);
}

OpSpace *op_space_new(OpRuleTable *rules)
{
	OpSpace *space = g_new0(OpSpace, 1);

	space->mappings = g_array_new(FALSE, FALSE, sizeof(OpMapping));
	g_array_set_clear_func(space->mappings, clear_mapping);
	space->rules = rules;
	return space;
}

OpSpace *op_space_copy(const OpSpace *space)
{
	OpSpace *copy = op_space_new(space->rules);

	for (guint i = 0; i < space->mappings->len; i++)
		insert(copy, i, mapping_at(space, i));
	return copy;
}

void op_space_free(OpSpace *space)
{
	g_array_unref(space->mappings);
	g_free(space);
}

void op_space_set_generated(OpSpace *space, OpGeneratedFunc func, void *data)
{
	space->generated = func;
	space->generated_data = data;
}

/* The index of the first mapping that ends after `address`. */
static guint search(const OpSpace *space, guint64 address)
{
	guint low = 0, high = space->mappings->len;

	while (low < high) {
		guint middle = low + (high - low) / 2;

		if (mapping_at(space, middle)->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Splits the mapping that straddles `address`. Returns the index of the first from there. */
static guint split(OpSpace *space, guint64 address)
{
	guint index = search(space, address);

	if (index == space->mappings->len || mapping_at(space, index)->start >= address)
		return index;
	OpMapping upper = *mapping_at(space, index);

	upper.offset = op_mapping_offset(&upper, address);
	upper.start = mapping_at(space, index)->end = address;
	insert(space, index + 1, &upper);
	return index + 1;
}

static gboolean is_same_code(const OpMapping *a, const OpMapping *b)
{
	return a->code == b->code && a->start - a->offset == b->start - b->offset;
}

gboolean op_space_map(OpSpace *space, const OpMapping *mapping, guint64 time)
{
	const OpMapping *known = op_space_find(space, mapping->start);
	OpMapping added = *mapping;
	gboolean replaces = FALSE;

	if (added.start >= added.end ||
	    (known && is_same_code(known, &added) && added.end <= known->end))
		return FALSE;
	guint first = split(space, added.start), end = split(space, added.end);

	for (guint i = first; i < end; i++) {
		replaces |= !is_same_code(mapping_at(space, i), &added);
		added.since = MAX(added.since, mapping_at(space, i)->since);
	}
	if (replaces)
		added.since = time;
	insert(space, end, &added);
	g_array_remove_range(space->mappings, first, end - first);
	return replaces;
}

const OpMapping *op_space_find(const OpSpace *space, guint64 address)
{
	guint index = search(space, address);

	if (index == space->mappings->len || mapping_at(space, index)->start > address)
		return NULL;
	return mapping_at(space, index);
}

const OpMapping *op_space_mappings(const OpSpace *space, guint *count)
{
	*count = space->mappings->len;
	return (const OpMapping *)space->mappings->data;
}

static OpCallFit judge_call(const OpSpace *space, const struct opw_abi *abi,
                            const OpMapping *mapping, guint64 pc, guint64 callee)
{
	gint64 distance = callee - pc - abi->call_back;

	if (distance != (gint32)distance)
		distance = OP_CALLEE_FAR;
	return op_rule_table_judge_call(space->rules, mapping->code,
	                                op_mapping_offset(mapping, pc) + abi->call_back,
	                                callee ? distance : OP_CALLEE_UNKNOWN);
}

gboolean op_space_is_call(const OpSpace *space, const struct opw_abi *abi, const OpMapping *mapping,
                          guint64 pc, guint64 callee)
{
	return judge_call(space, abi, mapping, pc, callee) >= OP_CALL_MAY_LEAD;
}

void op_space_retract(const OpSpace *space, const struct opw_abi *abi, enum opw_end end,
                      const guint64 *pcs, guint *count)
{
	const OpMapping *mapping;

	if ((end != OPW_END_BAD_FRAME && end != OPW_END_NO_MAPPING) || *count < 2)
		return;
	mapping = op_space_find(space, pcs[*count - 1]);
	if (mapping && mapping->code->image &&
	    judge_call(space, abi, mapping, pcs[*count - 1], pcs[*count - 2]) != OP_CALL_LEADS)
		--*count;
}

OPW_INLINE bool opw_read(void *memory, u64 address, u32 size, u64 *value)
{
	const OpMemory *copy = memory;

	for (const OpPiece *piece = copy->pieces; piece < copy->pieces + copy->count; piece++) {
		u64 at = address - piece->address;

		if (at < piece->size && size <= piece->size - at) {
			OpBytes bytes = op_bytes(piece->data + at, size, copy->big_endian);

			*value = size == 8 ? op_bytes_uint(&bytes, 8) : op_bytes_uint(&bytes, 4);
			return true;
		}
	}
	if (copy->missed)
		*copy->missed = address;
	return false;
}

static struct opw_rule find_rule(const OpSpace *space, const struct opw_abi *abi,
                                 const OpMapping *mapping, const struct opw_cursor *cursor)
{
	struct opw_rule rule = *op_rule_table_find(
		space->rules, mapping->code, op_mapping_offset(mapping, opw_rule_pc(abi, cursor)));

	if (rule.kind == OPW_RULE_UNKNOWN && space->generated)
		space->generated(space->generated_data, mapping, cursor, &rule);
	return rule;
}

static enum opw_end step(const struct opw_arch *arch, struct opw_cursor *cursor,
                         const struct opw_rule *rule, const OpMemory *memory)
{
	enum opw_end end = rule->kind == OPW_RULE_FRAME
	                           ? opw_step_frame(&arch->abi, cursor, rule, (void *)memory)
	                           : opw_step_signal(arch, cursor, rule, (void *)memory);

	return end == OPW_END_STACK_UNREADABLE && memory->is_cut ? OPW_END_SNAPSHOT_SHORT : end;
}

/* QEMU's signal trampolines begin their page, so that no code lies where a call would. */
static const OpMapping *enter_leading_trampoline(const OpSpace *space, const struct opw_abi *abi,
                                                 struct opw_cursor *cursor)
{
	guint64 pc = cursor->pc + abi->call_back;
	const OpMapping *mapping = op_space_find(space, pc);

	if (!mapping ||
	    op_rule_table_find(space->rules, mapping->code, op_mapping_offset(mapping, pc))->kind !=
	            OPW_RULE_SIGNAL)
		return NULL;
	cursor->pc = pc;
	cursor->is_caller = FALSE;
	return mapping;
}

static enum opw_end walk(const OpSpace *space, const struct opw_arch *arch,
                         struct opw_cursor *cursor, const OpMemory *memory, guint64 *pcs,
                         guint *count, guint limit)
{
	const OpMapping *mapping = NULL;
	enum opw_end end = OPW_WALKING;

	while (end == OPW_WALKING) {
		if (*count == limit)
			return OPW_END_DEPTH_LIMIT;
		mapping = op_space_find_near(space, mapping, cursor->pc);
		if (!mapping && cursor->is_caller)
			mapping = enter_leading_trampoline(space, &arch->abi, cursor);
		if (!mapping) {
			/* Where the thread was is a fact. What the stack says of it is not. */
			if (!cursor->is_caller && *count == 0)
				pcs[(*count)++] = cursor->pc;
			return OPW_END_NO_MAPPING;
		}
		struct opw_rule rule = find_rule(space, &arch->abi, mapping, cursor);

		if (cursor->is_caller && rule.kind != OPW_RULE_SIGNAL &&
		    !op_space_is_call(space, &arch->abi, mapping, cursor->pc,
		                      *count ? pcs[*count - 1] : 0))
			return OPW_END_BAD_FRAME;
		pcs[(*count)++] = opw_frame_pc(&arch->abi, cursor, &rule);
		if (rule.kind == OPW_RULE_FRAME || rule.kind == OPW_RULE_SIGNAL)
			end = step(arch, cursor, &rule, memory);
		else if (mapping->code->info.kind == OP_IMAGE_FILE && !mapping->code->image)
			end = OPW_END_NO_IMAGE;
		else
			end = opw_end_at(&rule);
	}
	return end;
}

enum opw_end op_space_walk(const OpSpace *space, const struct opw_arch *arch,
                           struct opw_cursor *cursor, const OpMemory *memory, guint64 *pcs,
                           guint *count, guint limit)
{
	struct opw_arch fitted = *arch;
	guint64 top = memory->top;
	enum opw_end end;

	if (space->mappings->len)
		top = MAX(top, mapping_at(space, space->mappings->len - 1)->end - 1);
	fitted.abi.code_mask = op_arch_code_mask(arch, top);
	end = walk(space, &fitted, cursor, memory, pcs, count, limit);
	op_space_retract(space, &arch->abi, end, pcs, count);
	return end;
}
