#include "common/buffer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"

int gmd_buffer_reserve(struct gmd_buffer *buffer, size_t extra_bytes)
{
    if (extra_bytes > SIZE_MAX / 2 - buffer->size_bytes)
        return -ENOMEM;
    return gmd_array_reserve(&buffer->data, &buffer->capacity_bytes,
                             buffer->size_bytes + extra_bytes, 1);
}

int gmd_buffer_append(struct gmd_buffer *buffer, const void *data, size_t size_bytes)
{
    int r = gmd_buffer_reserve(buffer, size_bytes);
    if (r < 0 || size_bytes == 0)
        return r;

    memcpy(buffer->data + buffer->size_bytes, data, size_bytes);
    buffer->size_bytes += size_bytes;
    return 0;
}

void gmd_buffer_consume(struct gmd_buffer *buffer, size_t size_bytes)
{
    buffer->size_bytes -= size_bytes;
    if (size_bytes > 0 && buffer->size_bytes > 0)
        memmove(buffer->data, buffer->data + size_bytes, buffer->size_bytes);
}

void gmd_buffer_deinit(struct gmd_buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct gmd_buffer){0};
}
