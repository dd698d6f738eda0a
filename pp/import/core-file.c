#include "pp/import/core-file.h"

#include <fcntl.h>
#include <limits.h>

#include "libop/base/arch.h"
#include "libop/base/error.h"

#define MIPS_N32_PRSTATUS_SIZE 440

static guint word_size(const OpCore *core)
{
	return core->arch->abi.word_size == 8 ? 8 : 4;
}

static OpBytes file_range(const OpCore *core, guint64 offset, guint64 size)
{
	OpBytes all = op_bytes(g_mapped_file_get_contents(core->bytes),
	                       g_mapped_file_get_length(core->bytes), core->big_endian);

	op_bytes_take(&all, offset);
	return op_bytes_slice(&all, MIN(size, op_bytes_left(&all)));
}

/* struct elf_prstatus: the signal, two masks, four ids and four times precede the registers. */
static gboolean read_thread(OpCore *core, OpBytes note, GError **error)
{
	OpCoreThread thread;

	if (op_image_header(core->image)->e_machine == EM_MIPS &&
	    op_bytes_left(&note) == MIPS_N32_PRSTATUS_SIZE)
		return op_fail(error, "it is of the MIPS n32 ABI, which opwalk cannot walk");
	op_bytes_take(&note, 16 + 2 * word_size(core));
	thread.tid = op_bytes_uint(&note, 4);
	op_bytes_take(&note, 12 + 8 * word_size(core));
	if (!op_arch_load_cursor(core->arch, &core->arch->core, note, &thread.cursor))
		return op_fail(error, "the registers of a thread are cut short");
	g_array_append_val(core->threads, thread);
	return TRUE;
}

/* struct elf_prpsinfo begins differently on each architecture, but ends alike. */
static void read_process(OpCore *core, OpBytes note)
{
	const gsize ids = 16, comm = sizeof(core->comm) - 1, command = sizeof(core->command) - 1;

	if (op_bytes_left(&note) < ids + comm + command)
		return;
	note.at = note.end - ids - comm - command;
	core->pid = op_bytes_uint(&note, 4);
	memcpy(core->comm, note.end - command - comm, comm);
	memcpy(core->command, note.end - command, command);
	g_strchomp(core->command);
}

static gboolean read_mappings(OpCore *core, OpBytes note, GError **error)
{
	guint word = word_size(core);
	guint64 count = op_bytes_uint(&note, word), page = op_bytes_uint(&note, word);
	OpBytes ranges = op_bytes_slice(&note, MIN(count, G_MAXUINT32) * 3 * word);

	while (op_bytes_left(&ranges) && !note.overrun) {
		OpCoreMapping mapping;

		mapping.start = op_bytes_uint(&ranges, word);
		mapping.end = op_bytes_uint(&ranges, word);
		mapping.offset = op_bytes_uint(&ranges, word) * page;
		mapping.path = op_bytes_string(&note);
		g_array_append_val(core->mappings, mapping);
	}
	return !note.overrun || op_fail(error, "its list of mapped files is damaged");
}

static void read_kernel_facts(OpCore *core, OpBytes note)
{
	static const char key[] = "KERNELOFFSET=";
	g_autofree char *text = g_strndup((const char *)note.at, op_bytes_left(&note));
	const char *line = strstr(text, key);

	if (line)
		core->kernel_slide = g_ascii_strtoull(line + strlen(key), NULL, 16);
}

static gboolean read_note(OpCore *core, const char *owner, guint type, OpBytes note, GError **error)
{
	if (g_str_equal(owner, "VMCOREINFO"))
		read_kernel_facts(core, note);
	if (!g_str_equal(owner, "CORE"))
		return TRUE;
	if (type == NT_PRSTATUS)
		return read_thread(core, note, error);
	if (type == NT_FILE)
		return read_mappings(core, note, error);
	if (type == NT_PRPSINFO)
		read_process(core, note);
	if (type == NT_AUXV)
		core->auxv = note;
	return TRUE;
}

static gboolean read_notes(OpCore *core, const GElf_Phdr *segment, GError **error)
{
	OpBytes notes = file_range(core, segment->p_offset, segment->p_filesz);

	if (op_bytes_left(&notes) < segment->p_filesz)
		return op_fail(error, "the file ends before its notes do: it was cut short");
	while (op_bytes_left(&notes) >= sizeof(GElf_Nhdr)) {
		guint64 name_size = op_bytes_uint(&notes, 4), size = op_bytes_uint(&notes, 4);
		guint type = op_bytes_uint(&notes, 4);
		OpBytes name = op_bytes_slice(&notes, (name_size + 3) & ~3ULL);
		OpBytes note = op_bytes_slice(&notes, size);

		if (note.overrun || name.overrun)
			return op_fail(error, "its notes are damaged");
		if (!read_note(core, op_bytes_string(&name), type, note, error))
			return FALSE;
		op_bytes_take(&notes, -size & 3);
	}
	return TRUE;
}

static gint by_address(gconstpointer left, gconstpointer right)
{
	const GElf_Phdr *a = left, *b = right;

	return (a->p_vaddr > b->p_vaddr) - (a->p_vaddr < b->p_vaddr);
}

static void add_piece(OpCore *core, const GElf_Phdr *segment)
{
	OpBytes bytes = file_range(core, segment->p_offset, segment->p_filesz);
	OpPiece piece = { segment->p_vaddr, bytes.at, op_bytes_left(&bytes) };
	OpPiece *last = core->pieces->len
	                        ? &g_array_index(core->pieces, OpPiece, core->pieces->len - 1)
	                        : NULL;

	core->is_cut |= piece.size < segment->p_filesz;
	piece.size = MIN(piece.size, G_MAXUINT64 - piece.address);
	if (!piece.size || (last && piece.address < last->address + last->size))
		return;
	if (last && piece.address == last->address + last->size &&
	    piece.data == last->data + last->size)
		last->size += piece.size;
	else
		g_array_append_val(core->pieces, piece);
}

static gboolean read_segments(OpCore *core, GError **error)
{
	guint64 notes_end = 0;
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(op_image_elf(core->image), i, &segment); i++) {
		if (segment.p_type == PT_LOAD)
			g_array_append_val(core->segments, segment);
		/* Notes that overlap earlier ones would count their threads again. */
		if (segment.p_type != PT_NOTE || segment.p_offset < notes_end)
			continue;
		if (!read_notes(core, &segment, error))
			return FALSE;
		notes_end = segment.p_offset + segment.p_filesz;
	}
	g_array_sort(core->segments, by_address);
	for (guint i = 0; i < core->segments->len; i++)
		add_piece(core, &g_array_index(core->segments, GElf_Phdr, i));
	return core->threads->len || op_fail(error, "it holds no thread's registers");
}

OpCore *op_core_open(int fd, const char *path, GError **error)
{
	g_autoptr(OpCore) core = g_new0(OpCore, 1);

	core->segments = g_array_new(FALSE, FALSE, sizeof(GElf_Phdr));
	core->pieces = g_array_new(FALSE, FALSE, sizeof(OpPiece));
	core->threads = g_array_new(FALSE, FALSE, sizeof(OpCoreThread));
	core->mappings = g_array_new(FALSE, FALSE, sizeof(OpCoreMapping));
	core->auxv = op_bytes(NULL, 0, FALSE);
	core->image = op_image_new(fcntl(fd, F_DUPFD_CLOEXEC, 0), path, error);
	if (!core->image)
		return NULL;
	core->arch = op_image_arch(core->image);
	core->big_endian = op_image_is_big_endian(core->image);
	if (!core->arch) {
		op_fail(error, "it is of ELF machine %u, which opwalk cannot walk",
		        op_image_header(core->image)->e_machine);
		return NULL;
	}
	core->bytes = g_mapped_file_new_from_fd(fd, FALSE, error);
	return core->bytes && read_segments(core, error) ? g_steal_pointer(&core) : NULL;
}

void op_core_free(OpCore *core)
{
	g_clear_pointer(&core->bytes, g_mapped_file_unref);
	op_image_free(core->image);
	g_array_unref(core->segments);
	g_array_unref(core->pieces);
	g_array_unref(core->threads);
	g_array_unref(core->mappings);
	g_free(core);
}

const OpPiece *op_core_piece(const OpCore *core, guint64 address)
{
	const OpPiece *pieces = (const OpPiece *)core->pieces->data;
	guint low = 0;

	for (guint count = core->pieces->len; count;) {
		const OpPiece *middle = &pieces[low + count / 2];
		gboolean is_below = middle->address + middle->size <= address;

		low += is_below ? count / 2 + 1 : 0;
		count = (count - is_below) / 2;
	}
	return low < core->pieces->len ? &pieces[low] : NULL;
}

static int compare_with_segment(const void *key, const void *element)
{
	guint64 address = *(const guint64 *)key;
	const GElf_Phdr *segment = element;

	return address < segment->p_vaddr ? -1 : address - segment->p_vaddr >= segment->p_memsz;
}

const GElf_Phdr *op_core_segment(const OpCore *core, guint64 address)
{
	return core->segments->len ? bsearch(&address, core->segments->data, core->segments->len,
	                                     sizeof(GElf_Phdr), compare_with_segment)
	                           : NULL;
}

OpBytes op_core_memory(const OpCore *core, guint64 address)
{
	const OpPiece *piece = op_core_piece(core, address);

	if (!piece || piece->address > address)
		return op_bytes(NULL, 0, core->big_endian);
	return op_bytes(piece->data + (address - piece->address),
	                piece->size - (address - piece->address), core->big_endian);
}

guint64 op_core_word(const OpCore *core, guint64 address)
{
	OpBytes memory = op_core_memory(core, address & core->arch->abi.address_mask);

	return op_bytes_uint(&memory, word_size(core));
}

guint64 op_core_auxv(const OpCore *core, guint64 type)
{
	for (OpBytes auxv = core->auxv; op_bytes_left(&auxv);) {
		guint64 key = op_bytes_uint(&auxv, word_size(core));
		guint64 value = op_bytes_uint(&auxv, word_size(core));

		if (key == type)
			return value;
	}
	return 0;
}

const char *op_core_path(const OpCore *core, guint64 address)
{
	OpBytes memory = op_core_memory(core, address);
	OpBytes text = op_bytes_slice(&memory, MIN(op_bytes_left(&memory), PATH_MAX));
	const char *path = op_bytes_string(&text);

	return *path ? path : NULL;
}
