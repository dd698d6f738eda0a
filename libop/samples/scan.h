/* Finds the blocks of one sample file, and counts what lies between them as damage. */
#pragma once

#include "libop/samples/format.h"
#include "libop/samples/reader.h"

typedef struct {
	int fd;
	OpDamage *damage;
	guint64 size;         /* as last seen */
	guint64 position;     /* where the next block should begin */
	guint64 counted;      /* the samples before it, whether read or lost */
	guint64 searched_end; /* of the last block whose inside was searched for headers */
	gboolean in_damage;
	guint32 claimed_version; /* by a header that failed its checksum */
	OpBlockHeader header;    /* of the current block */
	guint64 start, end;      /* likewise */
} OpScan;

/* Reads the last trailer. FALSE if either end of the file is torn, damaged or foreign. */
gboolean op_scan_summary(OpScan *scan, OpBlockTrailer *summary);

/* Moves to the next block that has an intact header and lies wholly in the file. */
OpReadResult op_scan_next(OpScan *scan, GError **error);

/* Reads the current block's stored bytes of a section, which may have been damaged. */
gboolean op_scan_read(OpScan *scan, guint section, GByteArray *stored, GError **error);

/* Counts the current block's samples as lost. */
void op_scan_reject(OpScan *scan);
