/* The calls that begin and end graph captures, and those that make and destroy streams. */
#include "injector/queries/streams.h"
#include "injector/calls/call.h"

static void before_capture(struct gmd_call *call)
{
    (void)call;
    gmd_streams_begin_capture();
}

static void after_begin_capture(struct gmd_call *call)
{
    if (call->result != CUDA_SUCCESS)
        gmd_streams_end_capture();
}

static void after_end_capture(struct gmd_call *call)
{
    if (gmd_capture_has_ended(call->result))
        gmd_streams_end_capture();
}

static void before_stream_memory(struct gmd_call *call)
{
    gmd_load_begin(&call->load, NULL, false);
}

static void after_stream_destroy(struct gmd_call *call)
{
    (void)call;
    gmd_loads_note_release(false);
}

const struct gmd_handler gmd_handler_capture_begin = {.before = before_capture,
                                                      .after = after_begin_capture};
const struct gmd_handler gmd_handler_capture_end = {.after = after_end_capture};
const struct gmd_handler gmd_handler_stream_memory = {.before = before_stream_memory};
const struct gmd_handler gmd_handler_stream_destroy = {.after = after_stream_destroy};
