/* Turns the bytes of one capture file into events. The contract is in feed.h. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "model/capture/batch.h"
#include "model/capture/capture.h"
#include "model/state/state.h"
#include "model/state/thinning.h"

/* Only a frame that spans two pieces of input is copied, this much at a time. */
#define COPY_BYTES ((size_t)4096)

enum stage {
    AT_MAGIC,
    AT_NODE,
    AT_EVENTS,
    AFTER_TRAILER,
};

struct gmd_capture_reader {
    struct gmd_model *model;
    enum stage stage;
    struct gmd_buffer pending; /* The start of a frame whose rest has not come. */
    struct gmd_batch_decoder batches;
    gmd_watch_fn *watch;
    void *watch_context;
    uint64_t offset; /* In the file, of the first byte not yet applied. */
    int failure;
    struct gmd_error failure_error;
};

int gmd_capture_reader_new(struct gmd_capture_reader **out, struct gmd_model *model)
{
    struct gmd_capture_reader *reader = calloc(1, sizeof(*reader));
    if (!reader)
        return -ENOMEM;

    reader->model = model;
    reader->batches.totals_only = model->options.totals_only;
    *out = reader;
    return 0;
}

void gmd_capture_reader_free(struct gmd_capture_reader *reader)
{
    if (!reader)
        return;

    gmd_buffer_deinit(&reader->pending);
    gmd_batch_decoder_deinit(&reader->batches);
    free(reader);
}

void gmd_capture_reader_watch(struct gmd_capture_reader *reader, gmd_watch_fn *watch, void *context)
{
    reader->watch = watch;
    reader->watch_context = context;
}

bool gmd_capture_reader_was_thinned(const struct gmd_capture_reader *reader,
                                    struct gmd_error *out_message)
{
    return reader->stage >= AT_EVENTS &&
           gmd_source_describe_thinning(reader->model->source, out_message);
}

static int damaged(struct gmd_capture_reader *reader, const char *cause)
{
    return GMD_BAD_EVENT(&reader->failure_error, "the capture is damaged at byte %" PRIu64 ": %s",
                         reader->offset, cause);
}

static int take_event(struct gmd_capture_reader *reader, const Gmd__Event *event)
{
    struct gmd_model *model = reader->model;
    bool is_node = event->body_case == GMD__EVENT__BODY_NODE;

    if (is_node != (reader->stage == AT_NODE))
        return damaged(reader, is_node ? "it has a second header" : "its header is missing");
    if (is_node && event->node->format_version > GMD_CAPTURE_VERSION)
        return GMD_FAIL(&reader->failure_error, -EPROTONOSUPPORT,
                        "the capture has format %u, and this release reads up to %u; "
                        "use release %.40s or a later one",
                        event->node->format_version, GMD_CAPTURE_VERSION, event->node->release);

    /* As in the daemon, an event that is refused marks only its own process incomplete. */
    struct gmd_error refusal;
    int r = gmd_model_apply(model, event, &refusal);
    if (r == -ENOMEM)
        return GMD_FAIL(&reader->failure_error, r, "out of memory");
    if (r < 0 && !gmd_model_find_in(model, model->source, event->process))
        return damaged(reader, refusal.message);

    reader->stage = event->body_case == GMD__EVENT__BODY_TRAILER ? AFTER_TRAILER : AT_EVENTS;
    return 0;
}

/* Applies the magic or the frame that data starts with. Returns -EAGAIN if that is not whole. */
static int take_next(struct gmd_capture_reader *reader, const uint8_t *data, size_t size_bytes)
{
    if (reader->stage == AFTER_TRAILER)
        return damaged(reader, "bytes follow its end");
    if (reader->stage == AT_MAGIC) {
        if (memcmp(data, GMD_CAPTURE_MAGIC, GMD_MIN(size_bytes, GMD_CAPTURE_MAGIC_BYTES)) != 0)
            return GMD_FAIL(&reader->failure_error, -EPROTO, "not a gpumem capture");
        if (size_bytes < GMD_CAPTURE_MAGIC_BYTES)
            return -EAGAIN;
        reader->stage = AT_NODE;
        reader->offset += GMD_CAPTURE_MAGIC_BYTES;
        return 0;
    }

    struct gmd_frame frame;
    int r = gmd_frame_parse(&frame, data, size_bytes, GMD_CAPTURE_FRAME_MAX_BYTES);
    if (r < 0)
        return r == -EAGAIN ? r : damaged(reader, "a record is too long");
    /* What a crash leaves at the end of a file is often zeros. */
    if (frame.payload_bytes == 0)
        return damaged(reader, "a record is empty");
    const Gmd__Event *event =
        gmd_batch_decode(&reader->batches, frame.payload, frame.payload_bytes);
    Gmd__Event *unpacked = NULL;
    if (!event)
        event = unpacked = gmd__event__unpack(NULL, frame.payload_bytes, frame.payload);
    if (!event)
        return damaged(reader, "a record cannot be decoded");

    r = take_event(reader, event);
    if (r == 0 && reader->watch && reader->watch(reader->watch_context, event, &frame) < 0)
        r = GMD_FAIL(&reader->failure_error, -ENOMEM, "out of memory");
    if (unpacked)
        gmd__event__free_unpacked(unpacked, NULL);
    if (r == 0)
        reader->offset += frame.total_bytes;
    return r;
}

/* Takes one frame or keeps its start, and says how much of the data that used. */
static int take_some(struct gmd_capture_reader *reader, const uint8_t *data, size_t size_bytes,
                     size_t *out_bytes)
{
    struct gmd_buffer *pending = &reader->pending;
    uint64_t first_offset = reader->offset + pending->size_bytes;
    int r = pending->size_bytes ? -EAGAIN : take_next(reader, data, size_bytes);

    if (r == -EAGAIN) {
        *out_bytes = GMD_MIN(size_bytes, COPY_BYTES);
        if (gmd_buffer_append(pending, data, *out_bytes) < 0)
            return GMD_FAIL(&reader->failure_error, -ENOMEM, "out of memory");
        r = take_next(reader, pending->data, pending->size_bytes);
    }
    if (r == 0) {
        *out_bytes = (size_t)(reader->offset - first_offset);
        pending->size_bytes = 0;
    }
    return r == -EAGAIN ? 0 : r;
}

int gmd_capture_reader_feed(struct gmd_capture_reader *reader, const uint8_t *data,
                            size_t size_bytes, struct gmd_error *error)
{
    for (size_t at = 0, used_bytes = 0; !reader->failure && at < size_bytes; at += used_bytes)
        reader->failure = take_some(reader, data + at, size_bytes - at, &used_bytes);
    if (reader->failure)
        *error = reader->failure_error;
    return reader->failure;
}

int gmd_capture_reader_finish(struct gmd_capture_reader *reader, struct gmd_error *error)
{
    if (reader->stage == AFTER_TRAILER && !reader->failure)
        return 0;

    /* Before its Node, the model's current source is still another capture's. */
    if (reader->stage >= AT_EVENTS)
        gmd_model_source_cut(reader->model);
    return GMD_FAIL(error, -ENODATA,
                    "the capture is cut short after byte %" PRIu64 "; its figures are incomplete",
                    reader->offset);
}
