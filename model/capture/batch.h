/*
 * Decodes the events that hold a MemoryBatch or an ActivityBatch, which are nearly all of a large
 * capture. It takes one pass and reuses its memory, where protobuf-c takes two and allocates.
 */
#ifndef GMD_MODEL_CAPTURE_BATCH_H
#define GMD_MODEL_CAPTURE_BATCH_H

#include <stdbool.h>

#include "common/buffer.h"
#include "proto/capture.pb-c.h"

/* Zero it to start. */
struct gmd_batch_decoder {
    bool totals_only; /* Columns that no total of memory needs are checked, and read as zeros. */
    struct gmd_buffer columns;
    struct gmd_buffer zeros;
    Gmd__Event event;
    Gmd__Report report;
    Gmd__MemoryBatch memory;
    Gmd__ActivityBatch activity;
};

/*
 * The event is valid until the next call. Returns NULL for any other event, and for one that is
 * damaged or not laid out as our own writer does: give those to protobuf-c.
 */
const Gmd__Event *gmd_batch_decode(struct gmd_batch_decoder *decoder, const uint8_t *data,
                                   size_t size_bytes);

void gmd_batch_decoder_deinit(struct gmd_batch_decoder *decoder);

#endif
