#include "libop/samples/scan.h"

#include <sys/stat.h>
#include <unistd.h>

#include "libop/base/error.h"
#include "libop/samples/files.h"

#define SEARCH_WINDOW 16384

static gboolean read_header(OpScan *scan, guint64 position, OpBlockHeader *header)
{
	if (pread(scan->fd, header, sizeof(*header), position) != sizeof(*header))
		return FALSE;
	if (op_format_open_header(header))
		return TRUE;
	if (memcmp(header->marker, OP_MARKER, OP_MARKER_SIZE) == 0)
		scan->claimed_version = header->version;
	return FALSE;
}

static gboolean read_trailer(const OpScan *scan, OpBlockTrailer *trailer)
{
	return pread(scan->fd, trailer, sizeof(*trailer), scan->size - sizeof(*trailer)) ==
	               sizeof(*trailer) &&
	       op_format_open_trailer(trailer);
}

static void note_damage(OpScan *scan)
{
	scan->damage->parts += !scan->in_damage;
	scan->in_damage = TRUE;
}

static void lose_up_to(OpScan *scan, guint64 count)
{
	if (count <= scan->counted)
		return;
	note_damage(scan);
	scan->damage->samples += count - scan->counted;
	scan->counted = count;
}

/* Moves to the next intact header, or to the end. */
static gboolean resynchronize(OpScan *scan, GError **error)
{
	char window[SEARCH_WINDOW];
	OpBlockHeader header;
	OpBlockTrailer trailer;

	for (;;) {
		ssize_t size = pread(scan->fd, window, sizeof(window), scan->position);

		if (size < 0)
			return op_fail_errno(error, "cannot be read");
		if ((gsize)size < sizeof(header))
			break;
		const char *last = window + size - sizeof(header);
		for (const char *at = window;
		     (at = memmem(at, last + OP_MARKER_SIZE - at, OP_MARKER, OP_MARKER_SIZE));
		     at++) {
			memcpy(&header, at, sizeof(header));
			if (op_format_open_header(&header)) {
				scan->position += at - window;
				return TRUE;
			}
		}
		scan->position += last + 1 - window;
	}
	scan->position = MAX(scan->position, scan->size);
	if (read_trailer(scan, &trailer))
		lose_up_to(scan, trailer.samples);
	return TRUE;
}

static gboolean check_header(const OpBlockHeader *header, GError **error)
{
	if (header->version != OP_FORMAT_VERSION)
		return op_fail(error,
		               "is in sample format version %u, and " PACKAGE_STRING
		               " reads version %u. Use a newer opwalk.",
		               header->version, OP_FORMAT_VERSION);
	for (guint i = 0; i < OP_SECTIONS; i++) {
		if (MAX(header->sections[i].size, header->sections[i].stored_size) >
		    OP_MAX_SECTION_BYTES)
			return op_fail(error, "has a block past the limit of %u MiB for a section",
			               OP_MAX_SECTION_BYTES >> 20);
	}
	return TRUE;
}

/* If a block has lost bytes, the next one begins inside it. No byte is searched twice. */
static gboolean step_back(OpScan *scan)
{
	if (scan->position != scan->end || scan->start == scan->end ||
	    scan->start < scan->searched_end)
		return FALSE;
	scan->searched_end = scan->end;
	scan->position = scan->start + OP_MARKER_SIZE;
	return TRUE;
}

void op_scan_reject(OpScan *scan)
{
	note_damage(scan);
	scan->damage->samples += scan->header.samples;
	if (scan->end >= scan->size)
		step_back(scan);
}

static void enter_block(OpScan *scan)
{
	lose_up_to(scan, scan->header.samples_before);
	scan->counted += scan->header.samples;
	scan->start = scan->position;
	scan->end = scan->position += op_format_block_size(&scan->header);
}

static gboolean refresh_size(OpScan *scan, GError **error)
{
	struct stat status;

	if (fstat(scan->fd, &status) < 0)
		return op_fail_errno(error, "cannot be read");
	scan->size = status.st_size;
	return TRUE;
}

gboolean op_scan_summary(OpScan *scan, OpBlockTrailer *summary)
{
	OpBlockHeader first;

	return refresh_size(scan, NULL) && read_header(scan, 0, &first) &&
	       check_header(&first, NULL) && read_trailer(scan, summary);
}

OpReadResult op_scan_next(OpScan *scan, GError **error)
{
	OpBlockHeader *header = &scan->header;
	gboolean size_is_fresh = FALSE;
	gboolean is_live = FALSE;

	for (;;) {
		gboolean intact = read_header(scan, scan->position, header);

		if (intact && !check_header(header, error))
			return OP_READ_FAILED;
		guint64 end =
			scan->position + (intact ? op_format_block_size(header) : sizeof(*header));
		if (end > scan->size && !size_is_fresh) {
			/* In this order: once its writer is gone, the size of a file is final. */
			is_live = op_files_is_held(scan->fd);
			if (!refresh_size(scan, error))
				return OP_READ_FAILED;
			size_is_fresh = TRUE;
			continue;
		}
		if (scan->position >= scan->size || (end > scan->size && is_live))
			return OP_READ_END;

		if (!intact || header->samples_before < scan->counted) {
			note_damage(scan);
			if (intact || !step_back(scan))
				scan->position++;
			if (!resynchronize(scan, error))
				return OP_READ_FAILED;
			continue;
		}
		enter_block(scan);
		if (end <= scan->size)
			return OP_READ_BLOCK;
		op_scan_reject(scan);
	}
}

gboolean op_scan_read(OpScan *scan, guint section, GByteArray *stored, GError **error)
{
	guint64 position = scan->start + sizeof(OpBlockHeader);

	for (guint i = 0; i < section; i++)
		position += scan->header.sections[i].stored_size;
	g_byte_array_set_size(stored, scan->header.sections[section].stored_size);
	ssize_t size = pread(scan->fd, stored->data, stored->len, position);
	if (size < 0)
		return op_fail_errno(error, "cannot be read");
	g_byte_array_set_size(stored, size);
	return TRUE;
}
