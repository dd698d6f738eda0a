#include "tests/oracle/maps.h"

#include <inttypes.h>
#include <stdio.h>

#include "libop/image/bare.h"

#define PAGE 4096

struct Maps {
	Tracee *tracee;
	const struct opw_arch *arch;
	const char *sysroot;
	guint damage;
	OpRuleTable *rules;
	OpSpace *space;
};

Maps *maps_new(Tracee *tracee, const struct opw_arch *arch, const char *sysroot, guint damage)
{
	Maps *maps = g_new(Maps, 1);

	*maps = (Maps){ tracee, arch, sysroot, damage, op_rule_table_new() };
	maps->space = op_space_new(maps->rules);
	return maps;
}

void maps_free(Maps *maps)
{
	op_space_free(maps->space);
	op_rule_table_free(maps->rules);
	g_free(maps);
}

const OpSpace *maps_space(const Maps *maps)
{
	return maps->space;
}

static void add(Maps *maps, OpImage *image, OpMapping mapping)
{
	g_autoptr(OpCode) code =
		op_code_new(OP_IMAGE_FILE, op_image_path(image), image, maps->sysroot);

	mapping.code = code;
	op_space_map(maps->space, &mapping, 0);
}

/* QEMU maps code without PROT_EXEC, so the file has to tell what is code. */
static gboolean holds_code(OpImage *image, const OpMapping *mapping)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(op_image_elf(image), i, &segment); i++) {
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
		    mapping->offset < segment.p_offset + segment.p_filesz &&
		    segment.p_offset < mapping->offset + (mapping->end - mapping->start))
			return TRUE;
	}
	return FALSE;
}

static OpImage *damaged_copy(Maps *maps, OpImage *original)
{
	g_autoptr(OpImage) image = original;
	g_autoptr(GRand) random = g_rand_new_with_seed(maps->damage);
	g_autofree char *bytes = NULL;
	GElf_Shdr text;
	gsize size;

	if (!op_image_section(image, ".text", &text) ||
	    !g_file_get_contents(op_image_path(image), &bytes, &size, NULL))
		return g_steal_pointer(&image);
	for (guint64 i = 0; i < text.sh_size / maps->damage; i++)
		bytes[text.sh_offset + g_rand_int(random) % text.sh_size] = g_rand_int(random);
	return op_image_from_bytes(bytes, size, op_image_path(image), NULL);
}

static OpImage *open_mapped(Maps *maps, const char *path, const OpMapping *mapping)
{
	gsize size = mapping->end - mapping->start;
	g_autofree void *bytes = NULL;

	if (path[0] == '/')
		return op_image_open(path, NULL);
	if (strcmp(path, "[vdso]") != 0)
		return NULL;
	bytes = g_malloc0(size);
	tracee_read(maps->tracee, mapping->start, bytes, size);
	return op_image_from_bytes(bytes, size, path, NULL);
}

static void add_line(Maps *maps, const char *line)
{
	guint64 base = maps->tracee->shadow->host_base;
	g_autoptr(OpImage) image = NULL;
	OpMapping mapping = { 0 };
	char access[5];
	int path;

	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %n", &mapping.start,
	           &mapping.end, access, &mapping.offset, &path) != 4 ||
	    access[0] != 'r' || access[1] == 'w' || mapping.start < base)
		return;
	mapping.start -= base;
	mapping.end -= base;
	if (op_space_find(maps->space, mapping.start))
		return;
	image = open_mapped(maps, line + path, &mapping);
	if (!image || op_image_arch(image) != maps->arch || !holds_code(image, &mapping))
		return;
	if (maps->damage)
		image = damaged_copy(maps, image);
	add(maps, g_steal_pointer(&image), mapping);
}

/* QEMU keeps its signal trampolines in a bare page, where a kernel has them in its vDSO. */
static void add_bare_page(Maps *maps, guint64 start)
{
	const Shadow *shadow = maps->tracee->shadow;
	static const guint machines[] = {
		[FAMILY_X86] = EM_X86_64,
		[FAMILY_ARM] = EM_ARM,
		[FAMILY_ARM64] = EM_AARCH64,
		[FAMILY_MIPS] = EM_MIPS,
	};
	guint8 page[PAGE];
	OpBareCode code = { machines[shadow->family],
		            shadow->word_size == 8,
		            shadow->big_endian,
		            start,
		            page,
		            PAGE };
	OpImage *image;

	if (!tracee_read(maps->tracee, start, page, PAGE))
		return;
	image = op_image_from_code(&code, "[sigpage]", NULL);
	if (image)
		add(maps, image, (OpMapping){ start, start + PAGE, OP_BARE_CODE_OFFSET });
}

void maps_cover(Maps *maps, guint64 pc)
{
	g_autofree char *path = NULL, *text = NULL;
	g_auto(GStrv) lines = NULL;

	if (op_space_find(maps->space, pc))
		return;
	path = g_strdup_printf("/proc/%d/maps", maps->tracee->pid);
	if (!g_file_get_contents(path, &text, NULL, NULL))
		return;
	lines = g_strsplit(text, "\n", -1);
	for (char **line = lines; *line; line++)
		add_line(maps, *line);
	if (!op_space_find(maps->space, pc))
		add_bare_page(maps, pc - pc % PAGE);
}

static void describe_rule(OpUnwinder *unwinder, guint64 offset, GString *out)
{
	g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(OpRuleRow));
	const struct opw_rule *rule;

	op_unwinder_rows(unwinder, offset, offset + 1, OP_RULES_THOROUGH, rows);
	rule = &g_array_index(rows, OpRuleRow, 0).rule;
	g_string_append_printf(
		out, " {kind %u, flags %#x, base r%u%+d, slots %d %d %d, other r%u, clobbers %#x}",
		rule->kind, rule->flags, rule->base_reg, rule->base_offset, rule->slots[0],
		rule->slots[1], rule->slots[2], rule->other_reg, rule->clobbers);
}

void maps_describe(Maps *maps, guint64 pc, gboolean with_rule, GString *out)
{
	const OpMapping *mapping = op_space_find(maps->space, pc);
	guint64 offset, address = 0;
	OpImage *image;

	if (!mapping) {
		g_string_append_printf(out, "unmapped %#" PRIx64, pc);
		return;
	}
	image = mapping->code->image;
	offset = op_mapping_offset(mapping, pc);
	op_image_offset_to_address(image, offset, &address);
	g_string_append_printf(out, "%s %#" PRIx64, op_image_path(image), address);
	if (with_rule)
		describe_rule(op_code_unwinder(mapping->code), offset, out);
}
