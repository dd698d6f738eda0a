/* Rules for Go code, from the stack depths that its runtime keeps for every pc. */
#include "libop/unwind/go/table.h"

#include "libop/unwind/generated.h"

#define MAX_PROLOGUE 32
#define MAX_STEPS (1 << 20) /* of forged tables, in one request */

/* The scheduler, the collector and stack growth begin here, at the base of a thread's own stack. */
static const char *const system_stack_entries[] = {
	"runtime.mcall", "runtime.morestack", "runtime.systemstack", "gogo", "runtime.gogo", NULL,
};

/* These call C on the thread's own stack, and rbp goes on pointing into the goroutine's. */
static const char *const callers_of_c[] = {
	"runtime.asmcgocall",
	"runtime.callCgoMmap",
	"runtime.callCgoMunmap",
	"runtime.callCgoSigaction",
	"runtime.nanotime1",
	"runtime.vgetrandom1",
	"runtime.walltime",
	"time.now",
	NULL,
};

typedef struct {
	OpTarget *target;
	const OpGoTable *table;
	guint64 end;
	guint steps;
	GArray *spans;
} Request;

/* Go preserves no register across a call. With a link register, a frame saves it at its bottom. */
static struct opw_rule rule_at_depth(const struct opw_arch *arch, gint32 depth)
{
	const struct opw_abi *abi = &arch->abi;
	struct opw_rule rule = { .kind = OPW_RULE_FRAME,
		                 .base_reg = abi->sp,
		                 .base_offset = depth };
	gint32 slot = abi->link == OPW_NO_REG ? -abi->word_size : -MAX(depth, 0);

	if (depth < 0 || depth > G_MAXINT32 / 2 || slot != (gint16)slot)
		return (struct opw_rule){ .kind = OPW_RULE_UNSUPPORTED };
	if (abi->link == OPW_NO_REG)
		rule.base_offset += abi->word_size;
	if (slot)
		rule.flags = OPW_SAVES_RETURN;
	else
		rule.other_reg = abi->link;
	rule.slots[OPW_SLOT_RETURN] = slot;
	rule.clobbers = opw_all_regs(arch) & ~(1U << abi->sp);
	return rule;
}

static gboolean next_depth(Request *request, const OpGoFunction *function, OpGoDepths *depths)
{
	return depths->end < request->end && request->steps++ < MAX_STEPS &&
	       op_go_next_depth(request->table, depths) && depths->end <= function->end;
}

static void add_by_depth(Request *request, const OpGoFunction *function)
{
	OpGoDepths depths = op_go_depths(function);

	while (next_depth(request, function, &depths)) {
		struct opw_rule rule = rule_at_depth(op_target_arch(request->target), depths.depth);

		op_spans_add(request->spans, depths.start, depths.end, &rule);
	}
	/* A gap at the padding would send the unwinder to decompress .debug_frame. */
	op_spans_add(request->spans, depths.end, function->end,
	             &(struct opw_rule){ .kind = OPW_RULE_UNKNOWN });
}

/* Returns the address after "mov %rsp,%rbp" or "lea N(%rsp),%rbp", or 0. */
static guint64 find_frame_setup(OpTarget *target, const OpGoFunction *function)
{
	guint8 buffer[MAX_PROLOGUE];
	OpBytes code = op_target_read(target, function->start, buffer, sizeof(buffer));
	const guint8 *move = memmem(code.at, op_bytes_left(&code), "\x48\x89\xe5", 3);
	const guint8 *lea = memmem(code.at, op_bytes_left(&code), "\x48\x8d\x6c\x24", 4);

	if (move)
		return function->start + (move - buffer) + 3;
	return lea ? function->start + (lea - buffer) + 5 : 0;
}

static gboolean is_stack_release(OpTarget *target, guint64 address)
{
	guint8 buffer[3];
	OpBytes code = op_target_read(target, address, buffer, sizeof(buffer));

	return op_bytes_uint(&code, 3) == 0xc48348; /* add $N,%rsp */
}

/* Before Go 1.21, asmcgocall has no frame, so its caller runtime.cgocall is passed over. */
static void add_by_frame_record(Request *request, const OpGoFunction *function)
{
	const struct opw_arch *arch = op_target_arch(request->target);
	guint64 setup = find_frame_setup(request->target, function);
	struct opw_rule record = op_generated_caller_rule(arch);

	record.flags |= OPW_SWITCHES_STACK;
	for (OpGoDepths depths = op_go_depths(function); next_depth(request, function, &depths);) {
		struct opw_rule plain = rule_at_depth(arch, depths.depth);
		guint64 from = CLAMP(setup, depths.start, depths.end), to = depths.end;

		if (!setup != !depths.depth)
			from = to;
		else if (to - from >= 4 && is_stack_release(request->target, to - 4))
			to -= 4;
		op_spans_add(request->spans, depths.start, from, &plain);
		op_spans_add(request->spans, from, to, &record);
		op_spans_add(request->spans, to, depths.end, &plain);
	}
}

static void add_whole(Request *request, const OpGoFunction *function, enum opw_rule_kind kind)
{
	op_spans_add(request->spans, function->start, function->end,
	             &(struct opw_rule){ .kind = kind });
}

static void add_function(Request *request, const OpGoFunction *function)
{
	g_autofree char *name = function->switches_stack
	                                ? op_go_function_name(request->table, function->start)
	                                : NULL;

	if (function->is_outermost || (name && g_strv_contains(system_stack_entries, name)))
		add_whole(request, function, OPW_RULE_ENTRY);
	else if (!function->switches_stack)
		add_by_depth(request, function);
	else if (name && g_strv_contains(callers_of_c, name) &&
	         g_str_equal(op_target_arch(request->target)->name, "x86-64"))
		add_by_frame_record(request, function);
	else
		add_whole(request, function, OPW_RULE_UNKNOWN);
}

static void go_spans(OpTarget *target, void *state, guint64 start, guint64 end, GArray *spans)
{
	Request request = { target, state, end, 0, spans };
	OpGoFunction function;

	for (guint i = op_go_search(state, start);
	     op_go_function(state, i, &function) && function.start < end; i++) {
		if (function.sp_table && function.end > start)
			add_function(&request, &function);
	}
}

static gboolean go_function(G_GNUC_UNUSED OpTarget *target, void *state, guint64 address,
                            guint64 *start, guint64 *end)
{
	OpGoFunction function;

	if (!op_go_function_at(state, address, &function))
		return FALSE;
	*start = function.start;
	*end = function.end;
	return TRUE;
}

static void *open_go(OpTarget *target)
{
	return op_go_table_open(target);
}

const OpRuleSource op_source_go = {
	.open = open_go,
	.free = g_free,
	.spans = go_spans,
	.function = go_function,
};
