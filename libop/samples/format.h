/*
 * The sample file format, which docs/sample-format.md explains. A file is a run of blocks:
 *
 *   header | catalog section | samples section | trailer
 *
 * Fixed-size numbers are little-endian and checksums are XXH3-64. A section is one or more zstd
 * frames. Inside, a number is an unsigned LEB128, a difference is zigzag-coded first, and a
 * string ends with a NUL.
 */
#pragma once

#include "libop/samples/sample.h"

#define OP_FORMAT_VERSION 1
#define OP_FILE_SUFFIX ".ops"
#define OP_MARKER "\x89OPWALK"
#define OP_MARKER_SIZE 8 /* with the NUL, so that no name can hold one */

/* A reader refuses a block that is past any of these. */
#define OP_MAX_SECTION_BYTES (16 << 20)
#define OP_MAX_BLOCK_SAMPLES (1 << 19)
#define OP_MAX_BLOCK_NODES (1 << 19)
#define OP_MAX_BLOCK_ENTRIES (1 << 18) /* images, threads or names */

enum {
	OP_SECTION_CATALOG, /* the run, the images and the names */
	OP_SECTION_SAMPLES, /* the size of each column, then the columns */
	OP_SECTIONS
};

typedef struct {
	guint32 stored_size;
	guint32 size;
	guint64 checksum; /* of the stored bytes */
} OpSectionHeader;

/* Every version keeps the size of this, and the meaning of its first three fields. */
typedef struct {
	char marker[OP_MARKER_SIZE];
	guint64 checksum; /* of the rest of the header */
	guint32 version;
	guint32 name_count;
	guint64 run_start;
	guint64 first_time;
	guint64 last_time;
	guint64 samples_before; /* in this file, so that a gap tells how many it held */
	guint64 samples;        /* the sum of the counts, caller-callee pairs aside */
	OpSectionHeader sections[OP_SECTIONS];
} OpBlockHeader;
G_STATIC_ASSERT(sizeof(OpBlockHeader) == 96);

/*
 * Sums up the file so far. The last one lets a reader pass over the file, and gives the count
 * when the last header is damaged.
 */
typedef struct {
	guint64 samples;
	guint64 run_start;
	guint64 first_time;
	guint64 last_time;
	guint64 generated_names; /* of OP_IMAGE_ANON, which earlier files may need */
	guint64 checksum;        /* of the rest */
} OpBlockTrailer;
G_STATIC_ASSERT(sizeof(OpBlockTrailer) == 48);

/*
 * A wide number is split: its low byte, which is noise, goes to the _LOW column that follows, so
 * that the rest compresses well.
 */
typedef enum {
	OP_COLUMN_TABLES, /* the tally, the counts of samples and nodes, and the threads */
	/* One entry for each sample: */
	OP_COLUMN_KIND,   /* end, flags, event, cpu, thread and count */
	OP_COLUMN_TIME,   /* microseconds, less those of the last sample in its lane */
	OP_COLUMN_PERIOD, /* less that of the last sample in its lane */
	OP_COLUMN_GROWTH, /* how many nodes its stack adds */
	OP_COLUMN_ANCHOR, /* how far back the node is that they hang from, or 0 for none */
	OP_COLUMN_ANCHOR_LOW,
	/* One for each new node, outermost first: */
	OP_COLUMN_STEP,
	/* One for each OP_STEP_OLD_FRAME: */
	OP_COLUMN_FRAME, /* how far back the frame is */
	OP_COLUMN_FRAME_LOW,
	/* One for each OP_STEP_NEW_FRAME, against the caller's latest callee, else the caller: */
	OP_COLUMN_IMAGE,  /* 0 if it is the same, else its number plus 1 */
	OP_COLUMN_OFFSET, /* less that frame's, or else that of the image's last new frame */
	OP_COLUMN_OFFSET_LOW,
	OP_COLUMNS
} OpSampleColumn;

/* Most frames are only ever followed by a few others, so a node is one small number. */
enum {
	OP_STEP_NEW_FRAME,
	OP_STEP_OLD_FRAME, /* that has not yet been seen under this caller's frame */
	OP_STEP_CALLEE,    /* plus N: the Nth frame that was seen under this caller's frame */
};

enum {
	OP_EVENT_KERNEL = 1 << 0,
	OP_EVENT_USER = 1 << 1,
	OP_EVENT_TIMER = 1 << 2,
};

#define OP_LANES 256

/* Times and periods are regular for one event on one CPU. */
static inline guint op_format_lane(const OpSample *sample)
{
	return (sample->cpu + sample->event * OP_LANES / OPW_MAX_EVENTS) % OP_LANES;
}

static inline guint64 op_zigzag(guint64 difference)
{
	return difference << 1 ^ -(difference >> 63);
}

static inline guint64 op_unzigzag(guint64 number)
{
	return number >> 1 ^ -(number & 1);
}

/* These turn a structure in host order into its stored form, checksum and all, and back. */
void op_format_seal_header(OpBlockHeader *header);
gboolean op_format_open_header(OpBlockHeader *header);
void op_format_seal_trailer(OpBlockTrailer *trailer);
gboolean op_format_open_trailer(OpBlockTrailer *trailer);

guint64 op_format_checksum(const void *data, gsize size);
guint64 op_format_block_size(const OpBlockHeader *header);
