#include "libop/samples/format.h"

#include <xxhash.h>

guint64 op_format_checksum(const void *data, gsize size)
{
	return XXH3_64bits(data, size);
}

static void swap_header(OpBlockHeader *header)
{
	header->version = GUINT32_TO_LE(header->version);
	header->name_count = GUINT32_TO_LE(header->name_count);
	header->run_start = GUINT64_TO_LE(header->run_start);
	header->first_time = GUINT64_TO_LE(header->first_time);
	header->last_time = GUINT64_TO_LE(header->last_time);
	header->samples_before = GUINT64_TO_LE(header->samples_before);
	header->samples = GUINT64_TO_LE(header->samples);
	for (guint i = 0; i < OP_SECTIONS; i++) {
		OpSectionHeader *section = &header->sections[i];

		section->stored_size = GUINT32_TO_LE(section->stored_size);
		section->size = GUINT32_TO_LE(section->size);
		section->checksum = GUINT64_TO_LE(section->checksum);
	}
}

static guint64 stored_checksum(const void *data, gsize size)
{
	return GUINT64_TO_LE(op_format_checksum(data, size));
}

static guint64 header_checksum(const OpBlockHeader *header)
{
	gsize skipped = offsetof(OpBlockHeader, version);

	return stored_checksum((const char *)header + skipped, sizeof(*header) - skipped);
}

void op_format_seal_header(OpBlockHeader *header)
{
	memcpy(header->marker, OP_MARKER, OP_MARKER_SIZE);
	swap_header(header);
	header->checksum = header_checksum(header);
}

gboolean op_format_open_header(OpBlockHeader *header)
{
	gboolean intact = memcmp(header->marker, OP_MARKER, OP_MARKER_SIZE) == 0 &&
	                  header->checksum == header_checksum(header);

	swap_header(header);
	return intact;
}

static void swap_trailer(OpBlockTrailer *trailer)
{
	trailer->samples = GUINT64_TO_LE(trailer->samples);
	trailer->run_start = GUINT64_TO_LE(trailer->run_start);
	trailer->first_time = GUINT64_TO_LE(trailer->first_time);
	trailer->last_time = GUINT64_TO_LE(trailer->last_time);
	trailer->generated_names = GUINT64_TO_LE(trailer->generated_names);
}

void op_format_seal_trailer(OpBlockTrailer *trailer)
{
	swap_trailer(trailer);
	trailer->checksum = stored_checksum(trailer, offsetof(OpBlockTrailer, checksum));
}

gboolean op_format_open_trailer(OpBlockTrailer *trailer)
{
	gboolean intact =
		trailer->checksum == stored_checksum(trailer, offsetof(OpBlockTrailer, checksum));

	swap_trailer(trailer);
	return intact;
}

guint64 op_format_block_size(const OpBlockHeader *header)
{
	guint64 size = sizeof(OpBlockHeader) + sizeof(OpBlockTrailer);

	for (guint i = 0; i < OP_SECTIONS; i++)
		size += header->sections[i].stored_size;
	return size;
}
