#include "daemon/pager.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>

#include "daemon/misses.h"
#include "libop/base/arch.h"
#include "libop/base/machine.h"

/* Where code has been replaced it may be again, so the hook gets it only once it has lasted. */
#define SETTLING_TIME OP_SECOND
#define LONGEST_WALK_MICROSECONDS 20000

typedef struct {
	OpProcess *process; /* NULL if the slot is free */
	guint count;        /* of published mappings */
	gboolean is_recent;
} Slot;

struct OpPager {
	OpHookTables tables;
	OpRuleTable *rules;
	Slot *slots;
	guint hand;         /* of the clock that finds a slot to reuse */
	guint64 last_stamp; /* the hook knows only the low half */
	const struct opw_arch *native;
	OpMisses *misses;
};

static void set_stamp(struct opw_space *space, guint32 stamp)
{
	__atomic_store_n(&space->stamp, stamp, __ATOMIC_SEQ_CST);
}

static void withdraw_all(void *data)
{
	OpPager *pager = data;

	for (guint i = 0; i < pager->tables.space_count; i++)
		set_stamp(&pager->tables.spaces[i], 0);
	/* Waits for the walks under way. Kernels with nohz_full refuse it. */
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) < 0)
		g_usleep(LONGEST_WALK_MICROSECONDS);
}

OpPager *op_pager_new(const OpHookTables *tables)
{
	OpPager *pager = g_new0(OpPager, 1);

	pager->tables = *tables;
	pager->rules = op_rule_table_new_shared(tables->rules, tables->words, withdraw_all, pager);
	pager->slots = g_new0(Slot, tables->space_count);
	pager->misses = op_misses_new();
	pager->native = op_arch_of_kernel();
	return pager;
}

void op_pager_free(OpPager *pager)
{
	op_rule_table_free(pager->rules);
	op_misses_free(pager->misses);
	g_free(pager->slots);
	g_free(pager);
}

OpRuleTable *op_pager_rules(const OpPager *pager)
{
	return pager->rules;
}

void op_pager_begin(OpPager *pager, OpProcess *process)
{
	process->hook.born = pager->last_stamp + 1;
}

void op_pager_remap(OpPager *pager, OpProcess *process)
{
	process->hook.remapped = pager->last_stamp + 1;
	if (process->hook.slot)
		set_stamp(&pager->tables.spaces[process->hook.slot - 1], 0);
}

void op_pager_end(OpPager *pager, OpProcess *process)
{
	if (!process->hook.slot)
		return;
	guint index = process->hook.slot - 1;
	struct opw_space *space = &pager->tables.spaces[index];

	set_stamp(space, 0);
	space->owner = 0;
	pager->slots[index].process = NULL;
	process->hook.slot = 0;
}

static void take_slot(OpPager *pager, OpProcess *process, guint64 owner)
{
	op_pager_end(pager, process);
	for (; pager->slots[pager->hand].process && pager->slots[pager->hand].is_recent;
	     pager->hand = (pager->hand + 1) % pager->tables.space_count)
		pager->slots[pager->hand].is_recent = FALSE;
	Slot *slot = &pager->slots[pager->hand];

	if (slot->process)
		op_pager_end(pager, slot->process);
	*slot = (Slot){ .process = process, .is_recent = TRUE };
	process->hook.slot = pager->hand + 1;
	pager->tables.spaces[pager->hand].owner = owner;
}

static void publish_mapping(OpPager *pager, guint index, const OpMapping *mapping, guint32 stamp,
                            guint64 time)
{
	struct opw_mapping *published = pager->tables.spaces[index].mappings;
	Slot *slot = &pager->slots[index];
	const OpCode *code = mapping->code;

	if (!op_rule_table_has(pager->rules, code) || slot->count == OPW_SPACE_MAPPINGS ||
	    (mapping->since && time < mapping->since + SETTLING_TIME))
		return;
	guint64 first = MAX(mapping->offset / OPW_PAGE_SIZE, code->first_page);
	guint64 end = MIN(op_mapping_offset(mapping, mapping->end) / OPW_PAGE_SIZE,
	                  code->first_page + code->page_count);
	struct opw_mapping entry = {
		.start = mapping->start + first * OPW_PAGE_SIZE - mapping->offset,
		.pages = end - first,
		.directory = code->place.directory + first - code->first_page
	};

	for (guint i = 0; i < slot->count; i++) {
		if (published[i].start == entry.start && published[i].pages == entry.pages)
			return;
	}
	entry.check = opw_mapping_check(entry.start, entry.pages, entry.directory, stamp);
	if (first < end)
		published[slot->count++] = entry;
}

/* Gives the hook the mappings of a stack that it missed. */
static void publish(OpPager *pager, OpProcess *process, const struct opw_arch *arch, guint64 owner,
                    const OpStack *stack, guint64 time)
{
	if (!process->hook.slot || pager->tables.spaces[process->hook.slot - 1].owner != owner)
		take_slot(pager, process, owner);
	guint index = process->hook.slot - 1, count;
	struct opw_space *space = &pager->tables.spaces[index];
	Slot *slot = &pager->slots[index];
	guint32 stamp = __atomic_load_n(&space->stamp, __ATOMIC_RELAXED);
	gboolean is_new = !stamp || slot->count == OPW_SPACE_MAPPINGS;
	const OpMapping *mapping = NULL;

	pager->tables.hints[opw_hint_index(owner)] = index;
	space->extra_records = process->hook.extra_records;
	if (is_new) {
		set_stamp(space, 0);
		memset(space->mappings, 0, sizeof(space->mappings));
		space->is_compat = arch != pager->native;
		slot->count = 0;
		pager->last_stamp += (guint32)(pager->last_stamp + 1) ? 1 : 2;
		stamp = pager->last_stamp;
	}
	for (guint i = 0; i < stack->user_count; i++) {
		const OpMapping *earlier = mapping;

		mapping = op_space_find_near(process->space, earlier, stack->user[i]);
		if (mapping && mapping != earlier)
			publish_mapping(pager, index, mapping, stamp, time);
	}
	if (!is_new)
		return;
	/* Libraries that other processes have needed are likely to be needed next. */
	mapping = op_space_mappings(process->space, &count);
	for (guint i = 0; i < count && slot->count < OPW_SPACE_MAPPINGS / 2; i++)
		publish_mapping(pager, index, &mapping[i], stamp, time);
	set_stamp(space, stamp);
}

/* Takes the hook's frames for as long as they can be trusted. Returns FALSE if it cut them. */
static gboolean take_frames(const OpPager *pager, const OpProcess *process,
                            const struct opw_abi *abi, const struct opw_sample *sample,
                            const u64 *pcs, OpStack *stack)
{
	guint64 stamp = pager->last_stamp - (guint32)(pager->last_stamp - sample->stamp);
	gboolean is_foreign = sample->stamp && stamp < process->hook.born;
	gboolean is_stale = sample->stamp && stamp < process->hook.remapped;
	const OpMapping *mapping = NULL;

	for (stack->user_count = 0; stack->user_count < sample->user_count;) {
		guint64 marked = pcs[stack->user_count], pc = marked & ~OPW_PC_NOT_A_CALL;
		guint64 callee = stack->user_count ? stack->user[stack->user_count - 1] : 0;

		mapping = op_space_find_near(process->space, mapping, pc);
		if (pc == marked &&
		    !(mapping && op_space_is_call(process->space, abi, mapping, pc, callee))) {
			stack->end = OPW_END_BAD_FRAME;
			return FALSE;
		}
		stack->user[stack->user_count++] = pc;
		if (G_UNLIKELY(is_foreign || (is_stale && mapping && mapping->since))) {
			stack->end = OPW_END_REMAPPED;
			return FALSE;
		}
	}
	return TRUE;
}

gboolean op_pager_hold(OpPager *pager, const OpRecord *record)
{
	return op_hook_sample(record) && op_misses_hold(pager->misses, record);
}

static void finish_walk(OpPager *pager, OpTracker *tracker, OpProcess *process,
                        const OpRecord *record, OpStack *stack)
{
	struct opw_cursor cursor;
	OpMemory memory = op_misses_open(pager->misses, record, &cursor);

	op_tracker_walk(tracker, process, &cursor, &memory, record->time, stack);
	if (stack->end == OPW_END_SNAPSHOT_SHORT && memory.count && !op_machine_is_small())
		process->hook.extra_records =
			MIN(2 * process->hook.extra_records + 3, OPW_MAX_EXTRA_RECORDS);
}

gboolean op_pager_unwind(OpPager *pager, OpTracker *tracker, OpProcess *process,
                         const OpRecord *record, OpStack *stack)
{
	const struct opw_sample *sample = op_hook_sample(record);
	const struct opw_arch *arch = op_tracker_arch(tracker, process);
	const u64 *user = (const u64 *)(sample + 1) + sample->kernel_count;

	stack->kernel_count = sample->kernel_count;
	memcpy(stack->kernel, sample + 1, sample->kernel_count * sizeof(u64));
	stack->end = sample->end;
	if (process->hook.slot)
		pager->slots[process->hook.slot - 1].is_recent = TRUE;
	if (!take_frames(pager, process, &arch->abi, sample, user, stack) ||
	    sample->end != OPW_WALKING) {
		op_space_retract(process->space, &arch->abi, stack->end, stack->user,
		                 &stack->user_count);
		return sample->end != OPW_WALKING;
	}
	finish_walk(pager, tracker, process, record, stack);
	/* Inside an exec, the hook still knows the process by its old address space. */
	if (!process->is_fresh || stack->user_count > 1 || !sample->in_kernel)
		publish(pager, process, arch, sample->owner, stack, record->time);
	return FALSE;
}
