/* What a callee does to its caller's registers and stack. Its callers know, and rely on it. */
#include "libop/unwind/x86/x86.h"

#define MAX_INSNS 8192    /* of a subroutine and those that it calls */
#define MAX_TOTAL 1000000 /* of an image; after that, no more are summarized */

typedef struct {
	guint64 callee;
	gboolean returns;
	guint32 changed;
} Summary;

typedef struct {
	GHashTable *summaries; /* a set of Summary, by callee */
	GHashTable *pops;      /* from the address of an i386 callee to the bytes that it pops */
	guint total;
	guint popped_total; /* instructions read for `pops` */
} Cache;

typedef struct {
	OpTarget *target;
	GHashTable *seen; /* the low bits of addresses */
	GArray *waiting;  /* guint64 */
	Summary summary;
} Search;

static void *open_cache(G_GNUC_UNUSED OpTarget *target)
{
	Cache *cache = g_new0(Cache, 1);

	cache->summaries = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	cache->pops = g_hash_table_new(NULL, NULL);
	return cache;
}

static void free_cache(void *state)
{
	Cache *cache = state;

	g_hash_table_unref(cache->summaries);
	g_hash_table_unref(cache->pops);
	g_free(cache);
}

static gsize cache_size(const void *state)
{
	const Cache *cache = state;

	return (gsize)g_hash_table_size(cache->summaries) * 3 * sizeof(Summary) +
	       (gsize)g_hash_table_size(cache->pops) * 4 * sizeof(gpointer);
}

/* Gives no rules: the target keeps the cache as it would a source's state. */
static const OpRuleSource cache_source = { .open = open_cache,
	                                   .free = free_cache,
	                                   .size = cache_size };

/* Returns FALSE where control goes out of sight, or may not come back. */
static gboolean follow(Search *search, guint64 address)
{
	const struct opw_arch *arch = op_target_arch(search->target);
	guint8 buffer[OP_X86_MAX_INSN];
	OpInsn insn;

	for (; g_hash_table_add(search->seen, GUINT_TO_POINTER((guint)address));
	     address += insn.size) {
		OpBytes code = op_target_read(search->target, address, buffer, sizeof(buffer));

		if (g_hash_table_size(search->seen) > MAX_INSNS ||
		    !op_x86_decode(arch, code, address, &insn))
			return FALSE;
		search->summary.changed |= op_x86_written(&insn);
		if (insn.flow == OP_FLOW_RETURN) {
			search->summary.returns = TRUE;
			break;
		}
		if (insn.flow == OP_FLOW_NEXT)
			continue;
		if ((insn.flow != OP_FLOW_JUMP && insn.flow != OP_FLOW_CALL) || !insn.target)
			return FALSE;
		g_array_append_val(search->waiting, insn.target);
		if (insn.flow == OP_FLOW_JUMP && !(insn.flags & OP_INSN_MAY_SKIP))
			break;
	}
	return TRUE;
}

static Summary *summarize(OpTarget *target, Cache *cache, guint64 callee)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) waiting = g_array_new(FALSE, FALSE, sizeof(guint64));
	Search search = { target, seen, waiting, { callee } };
	gboolean is_whole = TRUE;

	g_array_append_val(waiting, callee);
	for (guint i = 0; is_whole && i < waiting->len; i++)
		is_whole = follow(&search, g_array_index(waiting, guint64, i));
	search.summary.returns &= is_whole;
	cache->total += g_hash_table_size(seen);
	return g_memdup2(&search.summary, sizeof(Summary));
}

gboolean op_x86_summarize(OpTarget *target, guint64 callee, guint32 *changed)
{
	Cache *cache = op_target_state(target, &cache_source);
	Summary *summary = g_hash_table_lookup(cache->summaries, &callee);

	if (!summary && cache->total < MAX_TOTAL) {
		summary = summarize(target, cache, callee);
		g_hash_table_add(cache->summaries, summary);
	}
	if (!summary || !summary->returns)
		return FALSE;
	*changed = summary->changed;
	return TRUE;
}

/*
 * Reads the operand of the first return that it reaches. The code after a call may be another
 * function, so that comes last, and never if it is padding or the callee itself.
 */
static guint find_popped(OpTarget *target, Cache *cache, guint64 callee)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) waiting = g_array_new(FALSE, FALSE, sizeof(guint64));
	g_autoptr(GHashTable) landings = g_hash_table_new(NULL, NULL);
	guint8 buffer[OP_X86_MAX_INSN];
	OpInsn insn;

	g_array_append_val(waiting, callee);
	while (waiting->len && g_hash_table_size(seen) < MAX_INSNS) {
		guint64 address = g_array_index(waiting, guint64, waiting->len - 1), next;
		OpBytes code = op_target_read(target, address, buffer, sizeof(buffer));
		gpointer key = GUINT_TO_POINTER((guint)address);

		g_array_set_size(waiting, waiting->len - 1);
		cache->popped_total++;
		if (!g_hash_table_add(seen, key) ||
		    !op_x86_decode(op_target_arch(target), code, address, &insn) ||
		    (insn.flags & OP_INSN_PADDING && g_hash_table_contains(landings, key)))
			continue;
		next = address + insn.size;
		if (insn.flow == OP_FLOW_RETURN)
			return insn.size >= 3 && code.at[insn.size - 3] == 0xc2
			               ? code.at[insn.size - 2] | code.at[insn.size - 1] << 8
			               : 0;
		if (insn.flow == OP_FLOW_CALL && insn.target != next) {
			g_hash_table_add(landings, GUINT_TO_POINTER((guint)next));
			g_array_prepend_val(waiting, next);
		}
		if (insn.flow == OP_FLOW_JUMP)
			g_array_append_val(waiting, insn.target);
		if (insn.flow == OP_FLOW_NEXT || insn.flow == OP_FLOW_SYSCALL ||
		    insn.flags & OP_INSN_MAY_SKIP)
			g_array_append_val(waiting, next);
	}
	return 0;
}

guint op_x86_popped_by(OpTarget *target, guint64 callee)
{
	Cache *cache = op_target_state(target, &cache_source);
	gpointer key = GUINT_TO_POINTER((guint)callee), popped = NULL;

	if (!g_hash_table_lookup_extended(cache->pops, key, NULL, &popped) &&
	    cache->popped_total < MAX_TOTAL) {
		popped = GUINT_TO_POINTER(find_popped(target, cache, callee));
		g_hash_table_insert(cache->pops, key, popped);
	}
	return GPOINTER_TO_UINT(popped);
}
