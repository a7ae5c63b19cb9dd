/*
 * A capture's summary: a small capture of its final state, in pieces just before the Trailer, whose
 * last bytes say where those start.
 */
#include <endian.h>
#include <errno.h>
#include <string.h>

#include "common/common.h"
#include "model/capture/capture.h"

#define PIECE_BYTES ((size_t)1 << 20)
#define OFFSET_TAG "\xf9\x7f" /* Of Trailer.summary_offset. */

int gmd_summary_write(const struct gmd_buffer *state, const Gmd__Event *trailer, uint64_t offset,
                      struct gmd_buffer *out)
{
    Gmd__Event event = GMD__EVENT__INIT;
    Gmd__Trailer last = *trailer->trailer;
    int r = 0;

    event.time_ns = trailer->time_ns;
    event.body_case = GMD__EVENT__BODY_SUMMARY;
    for (size_t at = 0; r == 0 && at < state->size_bytes; at += PIECE_BYTES) {
        event.summary.data = state->data + at;
        event.summary.len = GMD_MIN(state->size_bytes - at, PIECE_BYTES);
        r = gmd_frame_append(out, &event.base, GMD_CAPTURE_FRAME_MAX_BYTES);
    }
    last.summary_offset = offset;
    event.body_case = GMD__EVENT__BODY_TRAILER;
    event.trailer = &last;
    return r < 0 ? r : gmd_frame_append(out, &event.base, GMD_CAPTURE_FRAME_MAX_BYTES);
}

uint64_t gmd_capture_summary_offset(const uint8_t last[static GMD_CAPTURE_LAST_BYTES])
{
    uint64_t offset;

    memcpy(&offset, last + 2, sizeof(offset));
    return memcmp(last, OFFSET_TAG, 2) == 0 ? le64toh(offset) : 0;
}

int gmd_capture_summary_unwrap(const struct gmd_buffer *ending, struct gmd_buffer *out)
{
    struct gmd_frame frame;
    int r = 0;

    for (size_t at = 0; r == 0; at += frame.total_bytes) {
        if (gmd_frame_parse(&frame, ending->data + at, ending->size_bytes - at,
                            GMD_CAPTURE_FRAME_MAX_BYTES) < 0)
            return -EBADMSG;
        Gmd__Event *event = gmd__event__unpack(NULL, frame.payload_bytes, frame.payload);
        if (!event)
            return -EBADMSG;

        bool is_last = event->body_case == GMD__EVENT__BODY_TRAILER && at > 0 &&
                       at + frame.total_bytes == ending->size_bytes;
        r = event->body_case == GMD__EVENT__BODY_SUMMARY
                ? gmd_buffer_append(out, event->summary.data, event->summary.len)
                : -EBADMSG;
        gmd__event__free_unpacked(event, NULL);
        if (is_last)
            return 0;
    }
    return r;
}
