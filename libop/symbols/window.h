/* Many small reads of a file, mostly in order, with few system calls. */
#pragma once

#include <string.h>

#include "libop/image/image.h"

/* All zeros but for `image` is an empty one. */
typedef struct {
	OpImage *image;
	guint64 start;
	gsize size;
	guint8 bytes[4096];
} OpWindow;

/* Like op_image_read(). */
static inline gsize op_window_read(OpWindow *window, guint64 offset, void *buffer, gsize size)
{
	if (size > sizeof(window->bytes))
		return op_image_read(window->image, offset, buffer, size);
	if (offset - window->start > window->size ||
	    size > window->size - (offset - window->start)) {
		window->start = offset;
		window->size =
			op_image_read(window->image, offset, window->bytes, sizeof(window->bytes));
		size = MIN(size, window->size);
	}
	memcpy(buffer, window->bytes + (offset - window->start), size);
	return size;
}
