#include "libop/track/jitrules.h"

#include <fnmatch.h>
#include <sys/uio.h>

#include "libop/track/procfs.h"
#include "libop/unwind/generated.h"

#define CODE_REACH 2048
#define HOTSPOT_FLAG "+PreserveFramePointer"

static gboolean mentions_flag(guint32 pid, const char *file)
{
	gsize size = 0;
	g_autofree char *words = op_procfs_read(pid, file, &size);

	return words && memmem(words, size, HOTSPOT_FLAG, strlen(HOTSPOT_FLAG));
}

gboolean op_jit_keeps_records(const OpProcess *process)
{
	static const char *const v8[] = { "*/node",      "*/nodejs",   "*/libnode.so*",
		                          "*/libv8.so*", "*/d8",       "*/deno",
		                          "*/chrome",    "*/chromium", "*/electron" };
	guint count;
	const OpMapping *mappings = op_space_mappings(process->space, &count);

	for (guint i = 0; i < count; i++) {
		const char *path = mappings[i].code->info.path;

		if (g_str_has_suffix(path, "/libjvm.so"))
			return mentions_flag(process->pid, "cmdline") ||
			       mentions_flag(process->pid, "environ");
		for (gsize name = 0; name < G_N_ELEMENTS(v8); name++) {
			if (fnmatch(v8[name], path, 0) == 0)
				return TRUE;
		}
	}
	return FALSE;
}

static OpBytes read_code(guint32 pid, guint64 start, guint64 end, guint8 *buffer)
{
	struct iovec ours = { buffer, end - start },
		     theirs = { (void *)(uintptr_t)start, end - start };
	ssize_t size = end <= UINTPTR_MAX ? process_vm_readv(pid, &ours, 1, &theirs, 1, 0) : 0;

	return op_bytes(buffer, MAX(size, 0), G_BYTE_ORDER == G_BIG_ENDIAN);
}

/* push %rbp; mov %rsp,%rbp, perhaps after endbr64 */
static gboolean begins_with_record(guint32 pid, const struct opw_arch *arch,
                                   const OpJitFunction *function)
{
	guint8 buffer[8] = { 0 };

	read_code(pid, function->start, MIN(function->end, function->start + sizeof(buffer)),
	          buffer);
	const guint8 *code = buffer + (memcmp(buffer, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0);

	return strcmp(arch->name, "x86-64") == 0 && (memcmp(code, "\x55\x48\x89\xe5", 4) == 0 ||
	                                             memcmp(code, "\x55\x48\x8b\xec", 4) == 0);
}

struct opw_rule op_jit_find_rule(guint32 pid, const struct opw_arch *arch, gboolean keeps_records,
                                 const OpMapping *mapping, const OpJitFunction *function,
                                 const struct opw_cursor *cursor)
{
	const struct opw_rule unknown = { .kind = OPW_RULE_UNKNOWN };
	guint8 buffer[2 * CODE_REACH];

	if (!keeps_records && !function)
		return unknown;
	keeps_records = keeps_records || begins_with_record(pid, arch, function);
	if (keeps_records && cursor->is_caller)
		return op_generated_caller_rule(arch);
	guint64 pc = cursor->pc + (cursor->is_caller ? arch->abi.call_back : 0);
	guint64 first = function ? function->start : mapping->start,
		last = function ? function->end : mapping->end;
	guint64 start = pc - MIN(pc - first, CODE_REACH);
	OpBytes code = read_code(pid, start, MIN(last, pc + CODE_REACH), buffer);
	struct opw_rule rule =
		op_generated_top_rule(arch, code, pc - start, function && start == first);

	/* Without records, only a way to the return proves anything. */
	return keeps_records || rule.base_reg == arch->abi.sp ? rule : unknown;
}
