#include "daemon/server/decoder.h"

#include <errno.h>
#include <stdalign.h>
#include <stddef.h>
#include <sys/mman.h>

#include "proto/proto.h"

/* A one-byte varint unpacks to eight bytes. Only the pages that are touched cost memory. */
#define MEMORY_BYTES ((size_t)10 * GMD_FRAME_MAX_BYTES)
#define KEPT_BYTES ((size_t)GMD_FRAME_MAX_BYTES)

static void *allocate(void *context, size_t size_bytes)
{
    struct gmd_decoder *decoder = context;
    if (size_bytes > MEMORY_BYTES - decoder->used_bytes) {
        decoder->is_exhausted = true;
        return NULL;
    }
    void *block = decoder->memory + decoder->used_bytes;
    decoder->used_bytes += (size_bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    return block;
}

static void keep(void *context, void *block)
{
    (void)context;
    (void)block;
}

int gmd_decoder_decode(struct gmd_decoder *decoder, Gmd__Request **out, const uint8_t *data,
                       size_t size_bytes)
{
    if (!decoder->memory) {
        void *memory = mmap(NULL, MEMORY_BYTES, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (memory == MAP_FAILED)
            return -ENOMEM;
        decoder->memory = memory;
    }
    gmd_decoder_trim(decoder);

    ProtobufCAllocator allocator = {.alloc = allocate, .free = keep, .allocator_data = decoder};
    Gmd__Request *request = gmd__request__unpack(&allocator, size_bytes, data);
    if (!request)
        return decoder->is_exhausted ? -EMSGSIZE : -EBADMSG;
    *out = request;
    return 0;
}

void gmd_decoder_trim(struct gmd_decoder *decoder)
{
    if (decoder->used_bytes > KEPT_BYTES)
        madvise(decoder->memory + KEPT_BYTES, MEMORY_BYTES - KEPT_BYTES, MADV_DONTNEED);
    decoder->used_bytes = 0;
    decoder->is_exhausted = false;
}

void gmd_decoder_deinit(struct gmd_decoder *decoder)
{
    if (decoder->memory)
        munmap(decoder->memory, MEMORY_BYTES);
    *decoder = (struct gmd_decoder){0};
}
