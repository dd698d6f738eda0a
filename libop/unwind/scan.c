#include "libop/unwind/scan.h"

#define CHUNK (32 << 10)

GArray *op_scan(OpTarget *target, guint64 start, guint64 end, const OpPattern *patterns,
                guint count)
{
	GArray *matches = g_array_new(FALSE, FALSE, sizeof(OpMatch));
	guint8 buffer[CHUNK + 2 * OP_SCAN_MARGIN];
	guint64 low, high;

	if (!op_target_code_range(target, start, &low, &high))
		return matches;
	for (guint64 size; start < end; start += size) {
		guint64 from = start - MIN(start - low, OP_SCAN_MARGIN);
		OpBytes text;

		size = MIN(end - start, CHUNK);
		text = op_target_read(target, from, buffer, size + 2 * OP_SCAN_MARGIN);
		for (guint i = 0; i < count; i++) {
			for (const guint8 *at = text.at;
			     (at = memmem(at, text.end - at, patterns[i].bytes, patterns[i].size));
			     at++)
				g_array_append_val(matches,
				                   ((OpMatch){ from + (at - text.at), i }));
		}
	}
	return matches;
}
