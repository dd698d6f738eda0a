/* The places in glibc whose CFI is absent or wrong, mostly where threads and contexts begin. */
#include "libop/base/sort.h"
#include "libop/unwind/scan.h"
#include "libop/unwind/x86/x86.h"

#define MAX_PATCHES 8

typedef struct {
	OpPattern code;
	gint from; /* the rule's start, from that of the code */
	gint length;
	struct opw_rule rule;
} Patch;

#define CODE(bytes)                                                                                \
	{                                                                                          \
		bytes, sizeof(bytes) - 1                                                           \
	}
#define ENTRY                                                                                      \
	{                                                                                          \
		.kind = OPW_RULE_ENTRY                                                             \
	}
#define CLONING_64                                                                                 \
	{                                                                                          \
		.kind = OPW_RULE_FRAME, .flags = OPW_SAVES_RETURN | OPW_ENTRY_IF_ZERO,             \
		.base_reg = 7, .base_offset = 8, .slots = {                                        \
			0,                                                                         \
			0,                                                                         \
			-8                                                                         \
		}                                                                                  \
	}
/* The ucontext in rdx has rbx, rbp, rsp and r12 to r15. */
#define SWAPPING_64                                                                                \
	{                                                                                          \
		.kind = OPW_RULE_SIGNAL, .base_reg = 1, .base_offset = 40, .clobbers = 0x0f37      \
	}
/* ebx was pushed first; esi and edi may have been. */
#define PUSHED_32(depth, more_flags)                                                               \
	{                                                                                          \
		.kind = OPW_RULE_FRAME,                                                            \
		.flags = OPW_SAVES_RETURN | OPW_SAVES_FRAME1 | (more_flags), .base_reg = 4,        \
		.base_offset = (depth), .slots = { 0, -8, -4 }, .clobbers = 0xc0                   \
	}

static const Patch patches_64[MAX_PATCHES] = {
	/* clone and clone3, from the system call to the parent's return */
	{ CODE("\xb8\x38\0\0\0\x0f\x05\x48\x85\xc0\x7c"), 5, 10, CLONING_64 },
	{ CODE("\xb8\xb3\x01\0\0\x0f\x05\x48\x85\xc0\x7c"), 5, 10, CLONING_64 },
	/* __start_context, which makecontext plants as a return address; with and without endbr */
	{ CODE("\xf3\x0f\x1e\xfa\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff"), -1, 5, ENTRY },
	{ CODE("\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff"), -1, 27, ENTRY },
	/* swapcontext, from its switch of stacks until it has pushed the new pc */
	{ CODE("\x48\x8b\xa2\xa0\0\0\0\x48\x8b\x9a\x80\0\0\0\x48\x8b\x6a\x78"), 7, 27,
	  SWAPPING_64 },
	{ CODE("\x4c\x8b\x7a\x60\x48\x8b\x8a\xa8\0\0\0\x51"), 4, 8, SWAPPING_64 },
};

static const Patch patches_32[MAX_PATCHES] = {
	{ CODE("\xb8\x78\0\0\0\x89\x19\xcd\x80\x5f"), 7, 3, PUSHED_32(16, OPW_ENTRY_IF_ZERO) },
	{ CODE("\xb8\xb3\x01\0\0\xcd\x80\x85\xc0\x74\x09\x5e"), 5, 7,
	  PUSHED_32(12, OPW_ENTRY_IF_ZERO) },
	/* makecontext's exit code */
	{ CODE("\xc3\x8d\x24\x9c\x83\x3c\x24\0\x74"), 0, 32, ENTRY },
	/* swapcontext, around its system call, and between its switch of stacks and its push */
	{ CODE("\x53\x8d\x50\x6c\x8d\x49\x6c\xbb\x02\0\0\0\xb8\x7e\0\0\0\x65\xff\x15\x10\0\0\0"
	       "\x5b"),
	  1, 24, PUSHED_32(8, 0) },
	{ CODE("\x8b\x48\x4c\x8b\x60\x30\x51"),
	  6,
	  1,
	  { .kind = OPW_RULE_SIGNAL, .base_reg = 0, .base_offset = 20, .clobbers = 0x07 } },
};

/* glibc is in libc.so.6, in the dynamic linker, or in a static program. */
static gboolean may_hold_glibc(OpTarget *target)
{
	guint64 strings, name;
	char buffer[sizeof("libc.so.6")];

	if (!op_target_dynamic(target, DT_NEEDED, &name))
		return TRUE;
	if (!op_target_dynamic(target, DT_SONAME, &name) ||
	    !op_target_dynamic(target, DT_STRTAB, &strings))
		return FALSE;

	OpBytes soname = op_target_read(target, strings + name, buffer, sizeof(buffer));

	return g_str_equal(op_bytes_string(&soname), "libc.so.6");
}

static void *open_libc(OpTarget *target)
{
	if (!may_hold_glibc(target))
		return NULL;
	return (void *)(op_target_arch(target)->abi.word_size == 8 ? patches_64 : patches_32);
}

static void libc_spans(OpTarget *target, void *state, guint64 start, guint64 end, GArray *spans)
{
	const Patch *patches = state;
	g_autoptr(GArray) matches = NULL;
	OpPattern patterns[MAX_PATCHES];
	guint count = 0;

	for (; count < MAX_PATCHES && patches[count].code.size; count++)
		patterns[count] = patches[count].code;
	matches = op_scan(target, start, end, patterns, count);
	for (guint i = 0; i < matches->len; i++) {
		const OpMatch *match = &g_array_index(matches, OpMatch, i);
		const Patch *patch = &patches[match->pattern];
		guint64 first = match->address + patch->from;

		op_spans_add(spans, first, first + patch->length, &patch->rule);
	}
	op_sort_by_key(spans);
}

const OpRuleSource op_source_x86_libc = { .open = open_libc, .spans = libc_spans };
