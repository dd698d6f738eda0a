#include "libop/image/image.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "libop/base/arch.h"
#include "libop/base/bytes.h"
#include "libop/base/error.h"

/* libelf holds these tables whole, and a sparse file can back any size that they claim. */
#define MAX_SEGMENTS 4096
#define MAX_CORE_SEGMENTS (1 << 20)
#define MAX_SECTIONS 65535
#define MAX_SECTION_NAMES (4 << 20)
#define MAX_NOTES 4096 /* bytes of a note segment that are searched for the build id */
/* Anyone can map a sparse file of terabytes. Past this, only the file's size counts. */
#define MAX_HASHED ((guint64)1 << 30)

struct OpImage {
	int fd;
	char *path;
	Elf *elf;
	GElf_Ehdr header;
	GElf_Phdr *segments;
	guint segment_count;
	guint64 size;
	gint64 mtime;
	gboolean looked_for_build_id;
	OpIdentity build_id;
	OpIdentity hash;
};

/* A count that the ELF header has no room for is the size of section 0. */
static guint64 extended_section_count(const OpImage *image)
{
	guint8 buffer[sizeof(Elf64_Ehdr)] = { 0 };
	gsize size = op_image_read(image, 0, buffer, sizeof(buffer));
	guint word = buffer[EI_CLASS] == ELFCLASS64 ? 8 : 4;
	OpBytes bytes = op_bytes(buffer, size, buffer[EI_DATA] == ELFDATA2MSB);

	op_bytes_take(&bytes, offsetof(Elf32_Ehdr, e_entry) + 2 * (gsize)word);
	guint64 table = op_bytes_uint(&bytes, word);

	op_bytes_take(&bytes, offsetof(Elf32_Ehdr, e_shnum) - offsetof(Elf32_Ehdr, e_flags));
	if (op_bytes_uint(&bytes, 2) || !table || memcmp(buffer, ELFMAG, SELFMAG) != 0)
		return 0;
	bytes = op_bytes(buffer, op_image_read(image, table, buffer, sizeof(buffer)),
	                 bytes.big_endian);
	op_bytes_take(&bytes, offsetof(Elf32_Shdr, sh_flags) + 3 * (gsize)word);
	return op_bytes_uint(&bytes, word);
}

static gboolean read_headers(OpImage *image, GError **error)
{
	struct stat status;
	size_t count = 0;

	if (fstat(image->fd, &status) < 0)
		return op_fail_errno(error, "cannot read %s", image->path);
	if (!S_ISREG(status.st_mode))
		return op_fail(error, "%s is not a regular file", image->path);
	image->size = status.st_size;
	image->mtime = status.st_mtime;

	if (extended_section_count(image) > MAX_SECTIONS)
		return op_fail(error, "%s has more than %u sections", image->path, MAX_SECTIONS);
	elf_version(EV_CURRENT);
	image->elf = elf_begin(image->fd, ELF_C_READ, NULL);
	if (elf_kind(image->elf) != ELF_K_ELF || !gelf_getehdr(image->elf, &image->header))
		return op_fail(error, "%s is not an ELF file", image->path);
	if (elf_getphdrnum(image->elf, &count) < 0)
		return op_fail(error, "%s has damaged program headers", image->path);

	guint most = image->header.e_type == ET_CORE ? MAX_CORE_SEGMENTS : MAX_SEGMENTS;

	if (count > most)
		return op_fail(error, "%s has more than %u segments", image->path, most);
	/* The reader of core files asks libelf for the rest. */
	image->segment_count = MIN(count, MAX_SEGMENTS);
	image->segments = g_new(GElf_Phdr, image->segment_count);
	for (guint i = 0; i < image->segment_count; i++) {
		if (!gelf_getphdr(image->elf, i, &image->segments[i]))
			return op_fail(error, "%s has damaged program headers", image->path);
	}
	return TRUE;
}

OpImage *op_image_new(int fd, const char *path, GError **error)
{
	g_autoptr(OpImage) image = g_new0(OpImage, 1);

	image->fd = fd;
	image->path = g_strdup(path);
	return read_headers(image, error) ? g_steal_pointer(&image) : NULL;
}

OpImage *op_image_open(const char *path, GError **error)
{
	int fd = op_open_regular(path, error);

	return fd < 0 ? NULL : op_image_new(fd, path, error);
}

OpImage *op_image_from_bytes(const void *data, gsize size, const char *name, GError **error)
{
	int fd = memfd_create("opwalk-image", MFD_CLOEXEC);

	for (gsize done = 0; fd >= 0 && done < size;) {
		ssize_t written = write(fd, (const char *)data + done, size - done);

		if (written > 0)
			done += written;
		else
			op_fd_close(&fd);
	}
	if (fd < 0) {
		op_fail_errno(error, "cannot hold %s in memory", name);
		return NULL;
	}
	return op_image_new(fd, name, error);
}

void op_image_free(OpImage *image)
{
	if (!image)
		return;
	elf_end(image->elf);
	op_fd_close(&image->fd);
	g_free(image->segments);
	g_free(image->path);
	g_free(image);
}

int op_image_fd(const OpImage *image)
{
	return image->fd;
}

const char *op_image_path(const OpImage *image)
{
	return image->path;
}

Elf *op_image_elf(const OpImage *image)
{
	return image->elf;
}

const struct opw_arch *op_image_arch(const OpImage *image)
{
	const GElf_Ehdr *header = &image->header;

	/* n32 has 64-bit registers in a 32-bit file. */
	if (header->e_machine == EM_MIPS && header->e_flags & EF_MIPS_ABI2)
		return NULL;
	return op_arch_from_elf(header->e_machine, header->e_ident[EI_CLASS] == ELFCLASS64);
}

gboolean op_image_is_big_endian(const OpImage *image)
{
	return image->header.e_ident[EI_DATA] == ELFDATA2MSB;
}

const GElf_Ehdr *op_image_header(const OpImage *image)
{
	return &image->header;
}

guint64 op_image_size(const OpImage *image)
{
	return image->size;
}

const GElf_Phdr *op_image_segments(const OpImage *image, guint *count)
{
	*count = image->segment_count;
	return image->segments;
}

const GElf_Phdr *op_image_segment(const OpImage *image, guint type)
{
	for (guint i = 0; i < image->segment_count; i++) {
		if (image->segments[i].p_type == type)
			return &image->segments[i];
	}
	return NULL;
}

static gboolean read_build_id(OpImage *image, guint64 offset, guint64 size, guint64 alignment)
{
	guint8 buffer[MAX_NOTES];
	gsize got = op_image_read(image, offset, buffer, MIN(size, sizeof(buffer)));
	OpBytes notes = op_bytes(buffer, got, op_image_is_big_endian(image));
	gsize mask = alignment == 8 ? 7 : 3;

	while (op_bytes_left(&notes)) {
		guint32 name_size = op_bytes_uint(&notes, 4);
		guint32 id_size = op_bytes_uint(&notes, 4);
		guint32 type = op_bytes_uint(&notes, 4);
		const guint8 *name = op_bytes_take(&notes, name_size);

		op_bytes_take(&notes, (buffer - notes.at) & mask);
		const guint8 *id = op_bytes_take(&notes, id_size);

		if (name && id && id_size && type == NT_GNU_BUILD_ID && name_size == 4 &&
		    memcmp(name, "GNU", 4) == 0) {
			image->build_id.kind = OP_IDENTITY_BUILD_ID;
			image->build_id.size = MIN(id_size, OP_IDENTITY_MAX);
			memcpy(image->build_id.bytes, id, image->build_id.size);
			return TRUE;
		}
		op_bytes_take(&notes, (buffer - notes.at) & mask);
	}
	return FALSE;
}

static void find_build_id(OpImage *image)
{
	GElf_Shdr section;

	for (guint i = 0; i < image->segment_count; i++) {
		const GElf_Phdr *segment = &image->segments[i];

		if (segment->p_type == PT_NOTE &&
		    read_build_id(image, segment->p_offset, segment->p_filesz, segment->p_align))
			return;
	}
	/* Modules have no segments, and those of a debug file need not match its contents. */
	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(image->elf, scn));) {
		if (gelf_getshdr(scn, &section) && section.sh_type == SHT_NOTE &&
		    read_build_id(image, section.sh_offset, section.sh_size, section.sh_addralign))
			return;
	}
}

const OpIdentity *op_image_build_id(OpImage *image)
{
	if (!image->looked_for_build_id)
		find_build_id(image);
	image->looked_for_build_id = TRUE;
	return image->build_id.kind ? &image->build_id : NULL;
}

static const OpIdentity *content_hash(OpImage *image)
{
	const gsize chunk = 128 << 10;
	XXH128_canonical_t digest;
	gsize got;

	if (image->hash.kind)
		return &image->hash;

	g_autofree guint8 *buffer = g_malloc(chunk);
	XXH3_state_t *state = XXH3_createState();

	XXH3_128bits_reset_withSeed(state, image->size > MAX_HASHED ? image->size : 0);
	for (guint64 at = 0; at < MAX_HASHED && (got = op_image_read(image, at, buffer, chunk));
	     at += got)
		XXH3_128bits_update(state, buffer, got);
	XXH128_canonicalFromHash(&digest, XXH3_128bits_digest(state));
	XXH3_freeState(state);

	image->hash.kind = OP_IDENTITY_HASH;
	image->hash.size = sizeof(digest);
	memcpy(image->hash.bytes, &digest, sizeof(digest));
	return &image->hash;
}

const OpIdentity *op_image_identity(OpImage *image)
{
	return op_image_build_id(image) ? &image->build_id : content_hash(image);
}

gboolean op_image_matches(OpImage *image, const OpIdentity *identity)
{
	OpBytes seconds = op_bytes(identity->bytes, 8, FALSE);

	switch (identity->kind) {
	case OP_IDENTITY_NONE:
		return TRUE;
	case OP_IDENTITY_BUILD_ID:
		return op_image_build_id(image) && op_identity_equal(&image->build_id, identity);
	case OP_IDENTITY_HASH:
		return op_identity_equal(content_hash(image), identity);
	case OP_IDENTITY_MTIME:
		return op_bytes_int(&seconds, 8) == image->mtime;
	default:
		return FALSE;
	}
}

gboolean op_image_offset_to_address(const OpImage *image, guint64 offset, guint64 *address)
{
	gboolean found = FALSE;

	for (guint i = 0; i < image->segment_count; i++) {
		const GElf_Phdr *segment = &image->segments[i];

		if (segment->p_type != PT_LOAD || offset - segment->p_offset >= segment->p_filesz)
			continue;
		*address = segment->p_vaddr + (offset - segment->p_offset);
		found = TRUE;
		/* Where segments share bytes of the file, it is the code that gets sampled. */
		if (segment->p_flags & PF_X)
			break;
	}
	return found;
}

gboolean op_image_address_to_offset(const OpImage *image, guint64 address, guint64 *offset)
{
	for (guint i = 0; i < image->segment_count; i++) {
		const GElf_Phdr *segment = &image->segments[i];

		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz) {
			*offset = segment->p_offset + (address - segment->p_vaddr);
			return TRUE;
		}
	}
	return FALSE;
}

gsize op_image_read(const OpImage *image, guint64 offset, void *buffer, gsize size)
{
	gsize done = 0;

	if (offset >= image->size)
		return 0;
	size = MIN(size, image->size - offset);
	while (done < size) {
		ssize_t got = pread(image->fd, (char *)buffer + done, size - done, offset + done);

		if (got > 0)
			done += got;
		else if (got == 0 || errno != EINTR)
			break;
	}
	return done;
}

gboolean op_image_table_fits(const OpImage *image, gsize index, guint64 limit)
{
	GElf_Shdr header;

	return gelf_getshdr(elf_getscn(image->elf, index), &header) && header.sh_size <= limit &&
	       !(header.sh_flags & SHF_COMPRESSED);
}

Elf_Scn *op_image_section(const OpImage *image, const char *name, GElf_Shdr *header)
{
	GElf_Shdr section;
	size_t names;

	if (elf_getshdrstrndx(image->elf, &names) < 0 ||
	    !op_image_table_fits(image, names, MAX_SECTION_NAMES))
		return NULL;
	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(image->elf, scn));) {
		if (!gelf_getshdr(scn, &section) ||
		    g_strcmp0(elf_strptr(image->elf, names, section.sh_name), name) != 0)
			continue;
		if (header)
			*header = section;
		return scn;
	}
	return NULL;
}
