#include "libop/unwind/target.h"

#define BLOCK_SIZE 4096
#define BLOCKS 8
#define KEPT_BLOCKS 2048
#define MAX_DYNAMIC 8192 /* bytes of the dynamic section that are looked at */

typedef struct {
	guint64 offset;
	gsize size;
	guint8 data[BLOCK_SIZE];
} Block;

typedef struct {
	const OpRuleSource *source;
	void *state;
} Opened;

struct OpTarget {
	OpImage *image;
	const struct opw_arch *arch;
	char *root;
	OpImage *debug_file;
	gboolean looked_for_debug_file;
	GArray *opened;        /* Opened */
	Block *blocks[BLOCKS]; /* the latest used comes first */
	Block **kept;          /* by offset; in their place after op_target_keep_reads() */
};

OpTarget *op_target_new(OpImage *image, const char *root)
{
	OpTarget *target = g_new0(OpTarget, 1);

	target->image = image;
	target->arch = op_image_arch(image);
	target->root = g_strdup(root);
	target->opened = g_array_new(FALSE, FALSE, sizeof(Opened));
	return target;
}

void op_target_free(OpTarget *target)
{
	for (guint i = target->opened->len; i-- > 0;) {
		const Opened *opened = &g_array_index(target->opened, Opened, i);

		if (opened->state && opened->source->free)
			opened->source->free(opened->state);
	}
	for (guint i = 0; i < BLOCKS; i++)
		g_free(target->blocks[i]);
	for (guint i = 0; target->kept && i < KEPT_BLOCKS; i++)
		g_free(target->kept[i]);
	g_free(target->kept);
	g_array_unref(target->opened);
	op_image_free(target->debug_file);
	g_free(target->root);
	g_free(target);
}

gsize op_target_size(const OpTarget *target)
{
	gsize size = sizeof(*target);

	for (guint i = 0; i < BLOCKS && target->blocks[i]; i++)
		size += sizeof(Block);
	for (guint i = 0; i < target->opened->len; i++) {
		const Opened *opened = &g_array_index(target->opened, Opened, i);

		if (opened->state && opened->source->size)
			size += opened->source->size(opened->state);
	}
	return size;
}

OpImage *op_target_image(const OpTarget *target)
{
	return target->image;
}

const struct opw_arch *op_target_arch(const OpTarget *target)
{
	return target->arch;
}

/* A BE8 image has big-endian data and little-endian code. */
gboolean op_target_has_big_endian_code(const OpTarget *target)
{
	const GElf_Ehdr *header = op_image_header(target->image);

	return op_image_is_big_endian(target->image) &&
	       !(header->e_machine == EM_ARM && header->e_flags & EF_ARM_BE8) &&
	       header->e_machine != EM_AARCH64;
}

OpImage *op_target_debug_file(OpTarget *target)
{
	if (!target->looked_for_debug_file)
		target->debug_file = op_image_open_debug_file(target->image, target->root);
	target->looked_for_debug_file = TRUE;
	return target->debug_file;
}

static const GElf_Phdr *find_segment(const OpTarget *target, guint64 address, guint flags)
{
	guint count;
	const GElf_Phdr *segment = op_image_segments(target->image, &count);

	for (; count > 0; count--, segment++) {
		if (segment->p_type == PT_LOAD && (segment->p_flags & flags) == flags &&
		    address - segment->p_vaddr < segment->p_filesz &&
		    segment->p_filesz <= G_MAXUINT64 - segment->p_vaddr)
			return segment;
	}
	return NULL;
}

gboolean op_target_code_range(const OpTarget *target, guint64 address, guint64 *start, guint64 *end)
{
	const GElf_Phdr *segment = find_segment(target, address, PF_X);

	if (!segment)
		return FALSE;
	*start = segment->p_vaddr;
	*end = segment->p_vaddr + MIN(segment->p_filesz, op_image_size(target->image));
	return address < *end;
}

void op_target_keep_reads(OpTarget *target)
{
	if (!target->kept)
		target->kept = g_new0(Block *, KEPT_BLOCKS);
}

/* `block` is NULL or one to reuse. */
static Block *load_block(const OpTarget *target, Block *block, guint64 offset)
{
	if (block && block->offset == offset)
		return block;
	block = block ? block : g_new(Block, 1);
	block->offset = offset;
	block->size = op_image_read(target->image, offset, block->data, BLOCK_SIZE);
	return block;
}

static const Block *find_block(OpTarget *target, guint64 offset)
{
	Block **blocks = target->blocks;
	guint i = 0;

	if (target->kept) {
		Block **place = &target->kept[offset / BLOCK_SIZE % KEPT_BLOCKS];

		return *place = load_block(target, *place, offset);
	}
	while (i < BLOCKS - 1 && blocks[i] && blocks[i]->offset != offset)
		i++;

	Block *block = load_block(target, blocks[i], offset);

	for (; i > 0; i--)
		blocks[i] = blocks[i - 1];
	return blocks[0] = block;
}

static gsize read_cached(OpTarget *target, guint64 offset, guint8 *buffer, gsize size)
{
	gsize done = 0;

	while (done < size) {
		gsize skip = (offset + done) % BLOCK_SIZE;
		const Block *block = find_block(target, offset + done - skip);

		if (skip >= block->size)
			break;

		gsize part = MIN(size - done, block->size - skip);

		memcpy(buffer + done, block->data + skip, part);
		done += part;
	}
	return done;
}

OpBytes op_target_read(OpTarget *target, guint64 address, void *buffer, gsize size)
{
	const GElf_Phdr *segment = find_segment(target, address, 0);
	gsize got = 0;

	if (segment) {
		guint64 skip = address - segment->p_vaddr;
		guint64 offset = segment->p_offset + skip;

		size = MIN(size, segment->p_filesz - skip);
		got = size > BLOCK_SIZE ? op_image_read(target->image, offset, buffer, size)
		                        : read_cached(target, offset, buffer, size);
	}
	return op_bytes(buffer, got, op_image_is_big_endian(target->image));
}

gboolean op_target_dynamic(OpTarget *target, guint64 tag, guint64 *value)
{
	const GElf_Phdr *dynamic = op_image_segment(target->image, PT_DYNAMIC);
	guint word = target->arch->abi.word_size;
	guint8 buffer[MAX_DYNAMIC];

	if (!dynamic)
		return FALSE;

	OpBytes entries = op_target_read(target, dynamic->p_vaddr, buffer,
	                                 MIN(dynamic->p_filesz, sizeof(buffer)));

	for (guint64 found; (found = op_bytes_uint(&entries, word)) != DT_NULL;) {
		*value = op_bytes_uint(&entries, word);
		if (found == tag)
			return !entries.overrun;
	}
	return FALSE;
}

gboolean op_target_entry(OpTarget *target, guint64 *address)
{
	const GElf_Ehdr *header = op_image_header(target->image);
	GElf_Shdr text;
	guint64 value;

	*address = header->e_entry;
	if (target->arch->abi.code_align > 1)
		*address &= ~(guint64)1;
	if (!*address || !find_segment(target, *address, PF_X))
		return FALSE;
	if (header->e_type == ET_EXEC || op_image_segment(target->image, PT_INTERP) ||
	    (op_target_dynamic(target, DT_FLAGS_1, &value) && value & DF_1_PIE))
		return TRUE;
	/*
	 * That leaves dynamic linkers, which need no library. Other libraries have the start of
	 * .text as their entry, by the linker's default, and most have crt's initializer.
	 */
	if (op_target_dynamic(target, DT_NEEDED, &value))
		return FALSE;
	if (!op_image_section(target->image, ".text", &text) || text.sh_addr != *address)
		return TRUE;
	return strstr(op_image_path(target->image), "/ld") != NULL;
}

void *op_target_state(OpTarget *target, const OpRuleSource *source)
{
	guint index = 0;

	for (; index < target->opened->len; index++) {
		if (g_array_index(target->opened, Opened, index).source == source)
			return g_array_index(target->opened, Opened, index).state;
	}
	if (!source->open)
		return NULL;

	Opened opened = { source, source->open(target) };

	g_array_append_val(target->opened, opened);
	return opened.state;
}

void op_target_spans(OpTarget *target, const OpRuleSource *source, guint64 start, guint64 end,
                     GArray *spans)
{
	void *state = op_target_state(target, source);
	guint kept = spans->len;

	if (source->open && !state)
		return;
	/* The source may lengthen the last span, which is not its own. */
	if (kept) {
		g_autoptr(GArray) own = g_array_new(FALSE, FALSE, sizeof(OpSpan));

		op_target_spans(target, source, start, end, own);
		g_array_append_vals(spans, own->data, own->len);
		return;
	}
	source->spans(target, state, start, end, spans);
	for (guint i = 0; i < spans->len; i++) {
		OpSpan *span = &g_array_index(spans, OpSpan, i);

		span->start = MAX(span->start, start);
		span->end = MIN(span->end, end);
		if (span->start >= span->end)
			continue;
		start = span->end;
		if (kept != i)
			g_array_index(spans, OpSpan, kept) = *span;
		kept++;
	}
	g_array_set_size(spans, kept);
}

gboolean op_target_function(OpTarget *target, const OpRuleSource *source, guint64 address,
                            guint64 *start, guint64 *end)
{
	if (!source->function)
		return FALSE;

	void *state = op_target_state(target, source);

	return (state || !source->open) && source->function(target, state, address, start, end);
}

void op_spans_add(GArray *spans, guint64 start, guint64 end, const struct opw_rule *rule)
{
	OpSpan *last = spans->len ? &g_array_index(spans, OpSpan, spans->len - 1) : NULL;

	if (start >= end)
		return;
	if (last && last->end == start && memcmp(&last->rule, rule, sizeof(*rule)) == 0) {
		last->end = end;
		return;
	}

	OpSpan span = { start, end, *rule };

	g_array_append_val(spans, span);
}
