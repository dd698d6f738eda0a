#include "libop/unwind/code.h"

#include "kernel/table.h"

static void find_code_pages(OpCode *code)
{
	guint count;
	const GElf_Phdr *segments = op_image_segments(code->image, &count);
	guint64 first = G_MAXUINT64, end = 0;

	for (const GElf_Phdr *segment = segments; segment < segments + count; segment++) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		first = MIN(first, segment->p_offset / OPW_PAGE_SIZE);
		end = MAX(end, (segment->p_offset + segment->p_filesz + OPW_PAGE_SIZE - 1) /
		                       OPW_PAGE_SIZE);
	}
	if (first < end) {
		code->first_page = first;
		code->page_count = end - first;
	}
}

OpCode *op_code_new(OpImageKind kind, const char *path, OpImage *image, const char *root)
{
	static guint32 last_serial;
	OpCode *code = g_new0(OpCode, 1);

	code->info.kind = kind;
	code->info.path = g_strdup(path);
	code->image = image;
	code->root = g_strdup(root);
	code->serial = ++last_serial;
	code->references = 1;
	if (image && op_image_arch(image))
		find_code_pages(code);
	return code;
}

OpCode *op_code_ref(OpCode *code)
{
	code->references++;
	return code;
}

void op_code_unref(OpCode *code)
{
	if (--code->references > 0)
		return;
	op_code_trim(code);
	g_clear_pointer(&code->image, op_image_free);
	g_free((char *)code->info.path);
	g_free(code->root);
	g_free(code);
}

const OpImageInfo *op_code_info(OpCode *code)
{
	if (code->image && code->info.identity.kind == OP_IDENTITY_NONE)
		code->info.identity = *op_image_identity(code->image);
	return &code->info;
}

OpUnwinder *op_code_unwinder(OpCode *code)
{
	if (!code->unwinder && code->page_count)
		code->unwinder = op_unwinder_new(code->image, code->root);
	return code->unwinder;
}

void op_code_trim(OpCode *code)
{
	g_clear_pointer(&code->unwinder, op_unwinder_free);
}
