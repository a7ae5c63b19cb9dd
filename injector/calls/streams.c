#include "injector/calls/streams.h"

#include <stdatomic.h>

#include "injector/bell.h"
#include "injector/calls/call.h"
#include "injector/calls/owner.h"
#include "injector/gpus.h"

/* Never too low. */
static _Atomic uint64_t n_captures;

static void before_capture(struct gmd_call *call)
{
    (void)call;
    n_captures++;
}

static void count_capture_end(void)
{
    uint64_t n = n_captures;
    while (n > 0 && !atomic_compare_exchange_weak(&n_captures, &n, n - 1))
        continue;
    if (n == 0)
        gmd_ledger_mark_incomplete("a graph capture was begun by a call that is not traced");
}

static void after_begin_capture(struct gmd_call *call)
{
    if (call->result != CUDA_SUCCESS)
        count_capture_end();
}

static void after_end_capture(struct gmd_call *call)
{
    if (call->result == CUDA_SUCCESS || call->result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
        call->result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
        count_capture_end();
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

bool gmd_streams_may_be_captured(void)
{
    return n_captures > 0;
}

bool gmd_stream_is_captured(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;

    if (n_captures > 0 && stream && stream != CU_STREAM_LEGACY)
        gmd_driver.cuStreamIsCapturing(stream, &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/*
 * A query would invalidate a capture of the stream, and on the legacy stream that of any blocking
 * one. cuStreamIsCapturing tells of both, and harms neither.
 */
static CUresult query_unless_captured(CUstream stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;

    if (n_captures > 0 && (gmd_driver.cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS ||
                           status != CU_STREAM_CAPTURE_STATUS_NONE))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return gmd_driver.cuStreamQuery(stream);
}

bool gmd_stream_drain(CUstream stream, uint64_t deadline_ns)
{
    CUstreamCaptureMode mode;
    CUresult result;

    if (!gmd_driver_relax(&mode))
        return false;
    /* A synchronize alone could wait for ever, on work that waits for this thread. */
    while ((result = query_unless_captured(stream)) == CUDA_ERROR_NOT_READY &&
           gmd_now_ns() < deadline_ns)
        gmd_sleep_ns(GMD_MS);
    if (result == CUDA_SUCCESS)
        result = gmd_driver.cuStreamSynchronize(stream);
    gmd_driver_unrelax(mode);
    return result == CUDA_SUCCESS;
}

static bool is_default(CUstream stream)
{
    return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

CUcontext gmd_stream_context(CUstream stream)
{
    CUcontext context = NULL;

    if (is_default(stream))
        return gmd_current_context();
    gmd_driver.cuStreamGetCtx(stream, &context);
    return context;
}

uint32_t gmd_stream_gpu(CUcontext current, CUstream stream)
{
    if (gmd_gpus_count() == 1)
        return 1;
    if (!is_default(stream))
        return gmd_owner_of(gmd_stream_context(stream)).gpu;
    return (current ? gmd_owner_of(current) : gmd_current_owner()).gpu;
}

const struct gmd_handler gmd_handler_capture_begin = {.before = before_capture,
                                                      .after = after_begin_capture};
const struct gmd_handler gmd_handler_capture_end = {.after = after_end_capture};
const struct gmd_handler gmd_handler_stream_memory = {.before = before_stream_memory};
const struct gmd_handler gmd_handler_stream_destroy = {.after = after_stream_destroy};
