/* Framing for sockets and captures: a 32-bit little-endian length, then one protobuf message. */
#ifndef GMD_FRAME_H
#define GMD_FRAME_H

#include <protobuf-c/protobuf-c.h>

#include "common/buffer.h"
#include "proto/proto.h"

#define GMD_FRAME_HEADER_BYTES 4U

struct gmd_frame {
    const uint8_t *payload; /* Borrowed from the parsed bytes. */
    size_t payload_bytes;
    size_t total_bytes; /* With the header. */
};

/* Returns 0, or -EMSGSIZE or -ENOMEM with out unchanged. */
__attribute__((warn_unused_result)) int
gmd_frame_append(struct gmd_buffer *out, const ProtobufCMessage *message, size_t max_bytes);

/* Finds the frame that data starts with. Returns 0, -EAGAIN if it is not whole, or -EMSGSIZE. */
__attribute__((warn_unused_result)) int gmd_frame_parse(struct gmd_frame *out, const uint8_t *data,
                                                        size_t size_bytes, size_t max_bytes);

#endif
