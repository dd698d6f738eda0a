#include "tests/oracle/judge.h"

#include <inttypes.h>
#include <stdio.h>

/* Beside the walker's own ends: the program has kept no copy of the next return address. */
#define END_ERASED OPW_ENDS

/* A place whose rule led walks astray or ended them. */
typedef struct {
	guint64 pc;
	guint32 number;
	Verdict verdict;
	enum opw_end end;
	guint depth;
	guint64 sampled, wanted, got; /* of the first such walk; 0 where a stack ended */
	guint64 steps;
} Finding;

struct Judge {
	Tracee *tracee;
	const struct opw_arch *arch;
	Maps *maps;
	Damage damage;
	guint64 seen_returns[256]; /* from earlier walks */
	GRand *random;
	GByteArray *stack;
	GHashTable *findings;
	guint64 walks[VERDICTS];
};

static guint hash_finding(gconstpointer key)
{
	return ((const Finding *)key)->pc;
}

static gboolean equal_findings(gconstpointer left, gconstpointer right)
{
	const Finding *a = left, *b = right;

	return a->pc == b->pc && a->verdict == b->verdict && a->end == b->end;
}

Judge *judge_new(Tracee *tracee, const struct opw_arch *arch, Maps *maps, Damage damage)
{
	Judge *judge = g_new(Judge, 1);

	*judge = (Judge){ .tracee = tracee,
		          .arch = arch,
		          .maps = maps,
		          .damage = damage,
		          .random = g_rand_new_with_seed(damage.one_word_in),
		          .stack = g_byte_array_new(),
		          .findings = g_hash_table_new_full(hash_finding, equal_findings, g_free,
		                                            NULL) };
	return judge;
}

void judge_free(Judge *judge)
{
	g_rand_free(judge->random);
	g_byte_array_unref(judge->stack);
	g_hash_table_unref(judge->findings);
	g_free(judge);
}

static guint true_stack(const Judge *judge, guint64 *pcs)
{
	const Shadow *shadow = judge->tracee->shadow;
	guint count = 0;

	/* For a delay slot, hardware reports the branch, which has by then written its link. */
	pcs[count++] = shadow->state.pc - (shadow->state.in_delay_slot ? 4 : 0);
	for (guint i = shadow->depth; i-- > 0;) {
		const ShadowFrame *frame = &shadow->frames[i];
		gboolean is_trampoline = i > 0 && frame[-1].is_interrupted;
		gboolean is_call = !frame->is_interrupted && !is_trampoline;

		pcs[count++] = frame->pc - (is_call ? judge->arch->abi.call_back : 0);
	}
	return count;
}

static void put_word(Judge *judge, guint index, guint64 value)
{
	const Shadow *shadow = judge->tracee->shadow;
	guint size = shadow->word_size;

	for (guint i = 0; i < size; i++, value >>= 8)
		judge->stack->data[index * size + (shadow->big_endian ? size - 1 - i : i)] = value;
}

/* Writes what a wild store would: noise, zero, text, or a pointer to the word itself. */
static void damage_stack(Judge *judge, guint64 address)
{
	const Shadow *shadow = judge->tracee->shadow;
	guint size = shadow->word_size, words = judge->stack->len / size;

	for (guint at = g_rand_int(judge->random) % judge->damage.one_word_in; at < words;
	     at += 1 + g_rand_int(judge->random) % (2 * judge->damage.one_word_in)) {
		guint64 noise = (guint64)g_rand_int(judge->random) << 32 | 0x80000000 |
		                g_rand_int(judge->random);
		guint64 values[] = { noise, 0, 0x6161616161616161, address + at * size };

		put_word(judge, at, values[g_rand_int(judge->random) % G_N_ELEMENTS(values)]);
	}
}

/* Puts a return address from some earlier stack in the place of one of this stack's. */
static void swap_return(Judge *judge)
{
	const Shadow *shadow = judge->tracee->shadow;
	guint64 *seen = judge->seen_returns, own, other;
	OpBytes words = op_bytes(judge->stack->data, judge->stack->len, shadow->big_endian);

	own = shadow->frames[g_rand_int(judge->random) % shadow->depth].pc;
	seen[g_rand_int(judge->random) % G_N_ELEMENTS(judge->seen_returns)] = own;
	other = seen[g_rand_int(judge->random) % G_N_ELEMENTS(judge->seen_returns)];
	for (guint at = 0; op_bytes_left(&words); at++) {
		if ((op_bytes_uint(&words, shadow->word_size) & judge->arch->abi.code_mask) ==
		    own) {
			put_word(judge, at, other);
			return;
		}
	}
}

/* Like a snapshot, the copy begins at the stack pointer. */
static enum opw_end walk(Judge *judge, guint64 pc, guint64 *pcs, guint *count)
{
	const Shadow *shadow = judge->tracee->shadow;
	guint64 sp = shadow->state.regs[shadow->sp_reg];
	struct opw_cursor cursor = { .pc = pc };
	OpPiece piece;
	OpMemory memory = { &piece, 1, shadow->big_endian, FALSE };

	for (guint reg = 0; reg < judge->arch->reg_count; reg++)
		opw_cursor_set(&cursor, reg, shadow->state.regs[reg]);
	/* A new frame may reach below the pages that the stack has grown to. */
	for (;; sp = (sp | 4095) + 1) {
		g_assert(sp <= shadow->first_sp + 4096 || sp == shadow->state.regs[shadow->sp_reg]);
		g_byte_array_set_size(judge->stack, MAX(shadow->first_sp, sp) - sp + 64);
		if (tracee_read(judge->tracee, sp, judge->stack->data, judge->stack->len))
			break;
	}
	if (judge->damage.one_word_in)
		damage_stack(judge, sp);
	if (judge->damage.swaps_returns && shadow->depth)
		swap_return(judge);
	piece = (OpPiece){ sp, judge->stack->data, judge->stack->len };
	return op_space_walk(maps_space(judge->maps), judge->arch, &cursor, &memory, pcs, count,
	                     OPW_MAX_CALLERS + 1);
}

static guint32 number_finding(Judge *judge, Finding *finding)
{
	const Finding *known = g_hash_table_lookup(judge->findings, finding);

	if (known)
		return known->number;
	finding->number = g_hash_table_size(judge->findings) + 1;
	if (finding->number == MAX_FINDINGS)
		return 0;
	g_hash_table_add(judge->findings, g_memdup2(finding, sizeof(*finding)));
	return finding->number;
}

/* i386's _start calls a few bytes of itself to learn its address, which is no second frame. */
static gboolean is_entry_calling_itself(const guint64 *truth, guint depth, guint count)
{
	return depth == 2 && count == 1 && truth[0] - truth[1] < 64;
}

/* Whether the return address of frame `index`, from the top, is neither in it nor in a register. */
static gboolean is_erased(const Judge *judge, guint index)
{
	const Shadow *shadow = judge->tracee->shadow;
	const ShadowFrame *frame = &shadow->frames[shadow->depth - 1 - index];
	guint64 mask = judge->arch->abi.code_mask, top = shadow->state.regs[shadow->sp_reg];
	OpBytes words = op_bytes(judge->stack->data, MIN(judge->stack->len, frame->sp - top),
	                         shadow->big_endian);

	op_bytes_take(&words, index ? frame[1].sp - top : 0);
	for (guint reg = 0; reg < judge->arch->reg_count; reg++) {
		if ((shadow->state.regs[reg] & mask) == frame->pc)
			return FALSE;
	}
	while (op_bytes_left(&words)) {
		if ((op_bytes_uint(&words, shadow->word_size) & mask) == frame->pc)
			return FALSE;
	}
	return !frame->is_interrupted && !judge->damage.one_word_in && !judge->damage.swaps_returns;
}

Answer judge_state(void *data)
{
	Judge *judge = data;
	guint64 truth[OPW_MAX_CALLERS + 1], pcs[OPW_MAX_CALLERS + 1];
	guint depth = true_stack(judge, truth), count = 0, same = 1;
	Verdict verdict = VERDICT_FALSE;
	enum opw_end end;
	Finding finding;

	maps_cover(judge->maps, truth[0]);
	/* A handler's caller is a trampoline that has not run yet. */
	if (depth > 1)
		maps_cover(judge->maps, truth[1]);
	end = walk(judge, truth[0], pcs, &count);
	while (same < count && same < depth && pcs[same] == truth[same])
		same++;
	if (same == count && opw_end_is_truncated(end))
		verdict = VERDICT_TRUNCATED;
	else if (same == count && (same == depth || is_entry_calling_itself(truth, depth, count)))
		verdict = VERDICT_COMPLETE;
	judge->walks[verdict]++;
	if (verdict == VERDICT_COMPLETE)
		return (Answer){ verdict, 0 };
	if (verdict == VERDICT_TRUNCATED && same < depth && is_erased(judge, same - 1))
		end = END_ERASED;
	finding = (Finding){ .pc = truth[same - 1],
		             .verdict = verdict,
		             .end = verdict == VERDICT_FALSE ? OPW_END_ENTRY : end,
		             .depth = same - 1,
		             .sampled = truth[0],
		             .wanted = same < depth ? truth[same] : 0,
		             .got = same < count ? pcs[same] : 0 };
	return (Answer){ verdict, number_finding(judge, &finding) };
}

static const char *end_name(enum opw_end end)
{
	static const char *const names[END_ERASED + 1] = {
		[END_ERASED] = "address-erased",
		[OPW_END_NO_RULE] = "no-rule",
		[OPW_END_UNSUPPORTED] = "unsupported",
		[OPW_END_NO_MAPPING] = "no-mapping",
		[OPW_END_STACK_UNREADABLE] = "stack-unreadable",
		[OPW_END_REGISTER_UNKNOWN] = "register-unknown",
		[OPW_END_BAD_FRAME] = "bad-frame",
		[OPW_END_DEPTH_LIMIT] = "depth-limit",
	};

	return names[end] ? names[end] : "other";
}

static void append_place(Judge *judge, const char *label, guint64 pc, GString *out)
{
	g_string_append_printf(out, "\n    %s ", label);
	if (pc)
		maps_describe(judge->maps, pc, FALSE, out);
	else
		g_string_append(out, "the end of the stack");
}

static void print_finding(Judge *judge, const Finding *finding)
{
	g_autoptr(GString) out = g_string_new(NULL);
	gboolean is_false = finding->verdict == VERDICT_FALSE;

	g_string_printf(out, "  %s x%" PRIu64 " at ", is_false ? "FALSE" : end_name(finding->end),
	                finding->steps);
	maps_describe(judge->maps, finding->pc, TRUE, out);
	if (finding->depth)
		append_place(judge, "walking from", finding->sampled, out);
	if (is_false) {
		append_place(judge, "its caller is", finding->wanted, out);
		append_place(judge, "the walk gave", finding->got, out);
	}
	puts(out->str);
}

static gint worst_first(gconstpointer left, gconstpointer right)
{
	const Finding *a = left, *b = right;

	if (a->verdict != b->verdict)
		return (int)b->verdict - (int)a->verdict;
	if (a->steps != b->steps)
		return a->steps < b->steps ? 1 : -1;
	return (int)a->number - (int)b->number;
}

void judge_report(Judge *judge, guint shown)
{
	static const char *const verdicts[] = { "complete", "truncated", "false" };
	const Shadow *shadow = judge->tracee->shadow;
	g_autoptr(GList) findings = g_hash_table_get_keys(judge->findings);
	guint64 ends[END_ERASED + 1] = { 0 };
	guint printed[VERDICTS] = { 0 };

	for (GList *link = findings; link; link = link->next) {
		Finding *finding = link->data;

		finding->steps = shadow->finding_steps[finding->number];
		ends[finding->end] += finding->steps;
	}
	printf("signals: %" PRIu64 "\n", shadow->signals);
	for (guint i = 0; i < VERDICTS; i++)
		printf("%s: %" PRIu64 "\nwalks.%s: %" PRIu64 "\n", verdicts[i], shadow->verdicts[i],
		       verdicts[i], judge->walks[i]);
	for (guint end = OPW_END_NO_RULE; end <= END_ERASED; end++) {
		if (ends[end])
			printf("truncated.%s: %" PRIu64 "\n", end_name(end), ends[end]);
	}
	findings = g_list_sort(findings, worst_first);
	for (GList *link = findings; link; link = link->next) {
		const Finding *finding = link->data;

		if (printed[finding->verdict]++ < shown)
			print_finding(judge, finding);
	}
}
