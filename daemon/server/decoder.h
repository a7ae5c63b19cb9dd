/* Decodes requests into memory that is bounded and reused. */
#ifndef GMD_DAEMON_SERVER_DECODER_H
#define GMD_DAEMON_SERVER_DECODER_H

#include <stdbool.h>

#include "proto/wire.pb-c.h"

/* Zero means empty. */
struct gmd_decoder {
    uint8_t *memory;
    size_t used_bytes;
    bool is_exhausted;
};

/*
 * The request lasts until the next call on the decoder. Returns 0, -EBADMSG, -ENOMEM, or -EMSGSIZE
 * for a frame that unpacks to more than any honest one.
 */
__attribute__((warn_unused_result)) int gmd_decoder_decode(struct gmd_decoder *decoder,
                                                           Gmd__Request **out, const uint8_t *data,
                                                           size_t size_bytes);

/* Gives back the pages that a large request has touched. */
void gmd_decoder_trim(struct gmd_decoder *decoder);

void gmd_decoder_deinit(struct gmd_decoder *decoder);

#endif
