/* Finding an image's separate debug file, in the places that GDB's manual gives. */
#include "libop/image/image.h"

#include <zlib.h>

#include "libop/base/bytes.h"

#define DEBUG_ROOT "/usr/lib/debug"
#define MAX_CHECKSUMMED ((guint64)4 << 30)

typedef struct {
	char name[NAME_MAX + 1];
	guint32 crc;
} DebugLink;

static gboolean read_link(const OpImage *image, DebugLink *link)
{
	guint8 buffer[sizeof(link->name) + 4];
	GElf_Shdr section;

	if (!op_image_section(image, ".gnu_debuglink", &section))
		return FALSE;

	gsize size = op_image_read(image, section.sh_offset, buffer,
	                           MIN(section.sh_size, sizeof(buffer)));
	OpBytes bytes = op_bytes(buffer, size, op_image_is_big_endian(image));

	g_strlcpy(link->name, op_bytes_string(&bytes), sizeof(link->name));
	op_bytes_take(&bytes, (buffer - bytes.at) & 3);
	link->crc = op_bytes_uint(&bytes, 4);
	return !bytes.overrun && link->name[0] && !strchr(link->name, '/');
}

static gboolean has_checksum(const OpImage *file, guint32 expected)
{
	const gsize chunk = 128 << 10;
	g_autofree guint8 *buffer = g_malloc(chunk);
	uLong crc = 0;
	gsize got;

	if (op_image_size(file) > MAX_CHECKSUMMED)
		return FALSE;
	for (guint64 at = 0; (got = op_image_read(file, at, buffer, chunk)); at += got)
		crc = crc32(crc, buffer, got);
	return crc == expected;
}

static OpImage *try_file(OpImage *image, const DebugLink *link, const char *root, const char *path)
{
	g_autofree char *name = g_build_filename(root ? root : "", path, NULL);
	int fd = op_open_regular_in(root, path, NULL);
	g_autoptr(OpImage) file = fd < 0 ? NULL : op_image_new(fd, name, NULL);
	const OpIdentity *id = op_image_build_id(image);

	if (!file)
		return NULL;
	if (id && op_image_build_id(file) ? !op_image_matches(file, id)
	                                  : !link || !has_checksum(file, link->crc))
		return NULL;
	/* A debug link may bear the image's own name, and then finds the image first. */
	if (link && op_image_size(file) == op_image_size(image) &&
	    op_image_section(file, ".gnu_debuglink", NULL))
		return NULL;
	return g_steal_pointer(&file);
}

char *op_debug_path_of(const OpIdentity *build_id)
{
	g_autofree char *hex = op_identity_to_string(build_id);

	return g_strdup_printf(DEBUG_ROOT "/.build-id/%.2s/%s.debug", hex, hex + 2);
}

static OpImage *find_by_build_id(OpImage *image, const char *root)
{
	const OpIdentity *id = op_image_build_id(image);

	if (!id)
		return NULL;

	g_autofree char *path = op_debug_path_of(id);

	return try_file(image, NULL, root, path);
}

static OpImage *find_by_link(OpImage *image, const DebugLink *link, const char *root,
                             const char *image_path)
{
	static const char *const places[][2] = { { "", "" }, { "", ".debug" }, { DEBUG_ROOT, "" } };
	g_autofree char *folder = g_path_get_dirname(image_path);
	OpImage *file = NULL;

	for (gsize i = 0; !file && i < G_N_ELEMENTS(places); i++) {
		g_autofree char *path =
			g_build_filename(places[i][0], folder, places[i][1], link->name, NULL);

		file = try_file(image, link, root, path);
	}
	return file;
}

OpImage *op_image_open_debug_file(OpImage *image, const char *root)
{
	const char *path = op_image_path(image);
	OpImage *file = find_by_build_id(image, root);
	DebugLink link;

	if (file || !read_link(image, &link))
		return file;
	/* The image's path may be one inside the root, or one of ours. */
	if (root && g_str_has_prefix(path, root))
		file = find_by_link(image, &link, root, path + strlen(root));
	if (root && !file)
		file = find_by_link(image, &link, root, path);
	return file ? file : find_by_link(image, &link, NULL, path);
}
