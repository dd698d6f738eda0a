#include "libop/symbols/dwarf-file.h"

#include <libdeflate.h>
#include <sys/mman.h>
#include <zstd.h>

#include "libop/base/bytes.h"

#define COMPRESS_ZSTD 2
#define MAX_RATIO 1032 /* the best that deflate can do, and far beyond zstd on real DWARF */
#define ALIGNMENT 8
#define WORTH_A_THREAD (1 << 20)

static const char *const wanted[] = {
	".debug_info",     ".debug_abbrev",      ".debug_line",    ".debug_line_str",
	".debug_str",      ".debug_str_offsets", ".debug_addr",    ".debug_ranges",
	".debug_rnglists", ".debug_types",       ".debug_aranges",
};

/* The null section and the section names come first. */
#define SECTIONS (G_N_ELEMENTS(wanted) + 2)

typedef struct {
	Elf64_Ehdr file;
	Elf64_Shdr sections[SECTIONS];
	char names[256];
} Headers;

/* A section as the file has it. */
typedef struct {
	guint64 offset;
	guint64 packed_size;
	guint64 size;
	guint compression; /* 0 for none */
} Source;

/* Leaves `source` empty if the section is absent or its header is damaged. */
static Source find_source(const OpImage *image, const char *name)
{
	g_autofree char *old_name = g_strconcat(".z", name + 1, NULL);
	gboolean is_old = !op_image_section(image, name, NULL);
	guint word = op_image_header(image)->e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
	guint8 start[sizeof(Elf64_Chdr)];
	GElf_Shdr header;

	if (!op_image_section(image, is_old ? old_name : name, &header) ||
	    header.sh_type == SHT_NOBITS || header.sh_size > op_image_size(image))
		return (Source){ 0 };

	Source source = { header.sh_offset, header.sh_size, header.sh_size };
	OpBytes bytes = op_bytes(
		start, op_image_read(image, source.offset, start, MIN(sizeof(start), source.size)),
		is_old || op_image_is_big_endian(image));

	if (is_old) {
		op_bytes_take(&bytes, strlen("ZLIB"));
		source.compression = ELFCOMPRESS_ZLIB;
		source.size = op_bytes_uint(&bytes, 8);
	} else if (header.sh_flags & SHF_COMPRESSED) {
		source.compression = op_bytes_uint(&bytes, 4);
		op_bytes_take(&bytes, word - 4);
		source.size = op_bytes_uint(&bytes, word);
		op_bytes_take(&bytes, word);
	}
	source.offset += bytes.at - start;
	source.packed_size -= bytes.at - start;
	return bytes.overrun || source.size / MAX_RATIO > source.packed_size ? (Source){ 0 }
	                                                                     : source;
}

/* Large pages spare most of the page faults. */
static guint8 *allocate(guint64 size)
{
	void *memory = size > G_MAXSIZE ? MAP_FAILED
	                                : mmap(NULL, size, PROT_READ | PROT_WRITE,
	                                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, MADV_HUGEPAGE);
	return memory;
}

static gboolean unpack(const Source *source, const guint8 *packed, guint8 *to)
{
	if (source->compression == COMPRESS_ZSTD)
		return ZSTD_decompress(to, source->size, packed, source->packed_size) ==
		       source->size;

	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
	gboolean done = inflater && source->compression == ELFCOMPRESS_ZLIB &&
	                libdeflate_zlib_decompress(inflater, packed, source->packed_size, to,
	                                           source->size, NULL) == LIBDEFLATE_SUCCESS;

	libdeflate_free_decompressor(inflater);
	return done;
}

static gboolean read_source(const OpImage *image, const Source *source, guint8 *to)
{
	if (!source->compression)
		return op_image_read(image, source->offset, to, source->size) == source->size;

	guint8 *packed = allocate(source->packed_size);

	if (!packed)
		return FALSE;

	gboolean done = op_image_read(image, source->offset, packed, source->packed_size) ==
	                        source->packed_size &&
	                unpack(source, packed, to);

	munmap(packed, source->packed_size);
	return done;
}

/* Some of the sections, for one thread to read. */
typedef struct {
	const OpImage *image;
	const Source *sources;
	const Elf64_Shdr *places;
	guint8 *memory;
	gsize first, end;
} Share;

static gpointer read_share(gpointer data)
{
	const Share *share = data;

	for (gsize i = share->first; i < share->end; i++) {
		if (share->sources[i].size &&
		    !read_source(share->image, &share->sources[i],
		                 share->memory + share->places[i].sh_offset))
			return NULL;
	}
	return data;
}

/* .debug_info is as large as the rest together. */
static gboolean read_sources(Share info)
{
	Share rest = info;

	rest.first = info.end = 1;

	GThread *helper = info.sources[0].size >= WORTH_A_THREAD
	                          ? g_thread_try_new("dwarf", read_share, &rest, NULL)
	                          : NULL;
	gboolean has_info = read_share(&info) != NULL;

	return (helper ? g_thread_join(helper) : read_share(&rest)) && has_info;
}

static void to_byte_order(void *data, gsize size, Elf_Type type, guint order)
{
	Elf_Data chunk = { .d_buf = data, .d_size = size, .d_type = type, .d_version = EV_CURRENT };

	elf64_xlatetof(&chunk, &chunk, order);
}

/* DWARF states its own address size, so the copy is a 64-bit file whatever the original is. */
static void finish_headers(Headers *headers, const GElf_Ehdr *original)
{
	guint order = original->e_ident[EI_DATA];
	gsize used = 1;

	headers->file = (Elf64_Ehdr){
		.e_type = ET_DYN,
		.e_machine = original->e_machine,
		.e_version = EV_CURRENT,
		.e_shoff = offsetof(Headers, sections),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = SECTIONS,
		.e_shstrndx = 1,
	};
	memcpy(headers->file.e_ident, original->e_ident, EI_NIDENT);
	headers->file.e_ident[EI_CLASS] = ELFCLASS64;
	headers->sections[1] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
		                             .sh_offset = offsetof(Headers, names),
		                             .sh_size = sizeof(headers->names) };
	for (gsize i = 0; i < G_N_ELEMENTS(wanted); i++) {
		headers->sections[i + 2].sh_name = used;
		headers->sections[i + 2].sh_type = SHT_PROGBITS;
		used += g_strlcpy(headers->names + used, wanted[i], sizeof(headers->names) - used) +
		        1;
	}
	to_byte_order(&headers->file, sizeof(headers->file), ELF_T_EHDR, order);
	to_byte_order(headers->sections, sizeof(headers->sections), ELF_T_SHDR, order);
}

gboolean op_dwarf_file_open(OpDwarfFile *file, const OpImage *image)
{
	Source sources[G_N_ELEMENTS(wanted)];
	Headers headers = { 0 };
	guint64 size = sizeof(headers);

	for (gsize i = 0; i < G_N_ELEMENTS(wanted); i++) {
		sources[i] = find_source(image, wanted[i]);
		headers.sections[i + 2] =
			(Elf64_Shdr){ .sh_offset = size, .sh_size = sources[i].size };
		/* The zeros after a section also end a string that a damaged file left open. */
		size += sources[i].size + ALIGNMENT - sources[i].size % ALIGNMENT;
	}
	*file = (OpDwarfFile){ .memory = allocate(size), .size = size };
	if (!file->memory || !read_sources((Share){ image, sources, headers.sections + 2,
	                                            file->memory, 0, G_N_ELEMENTS(wanted) }))
		return FALSE;
	finish_headers(&headers, op_image_header(image));
	file->elf = elf_memory(memcpy(file->memory, &headers, sizeof(headers)), size);
	file->dwarf = file->elf ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL) : NULL;
	return file->dwarf != NULL;
}

void op_dwarf_file_clear(OpDwarfFile *file)
{
	dwarf_end(file->dwarf);
	elf_end(file->elf);
	if (file->memory)
		munmap(file->memory, file->size);
}
