/* Streams, and the rules of stream capture. */
#include "driver.h"

#define DEFAULT_STREAM_ID 7
#define STREAMS_PER_BLOCK 4

static struct gmd_map streams = SIM_SET_INIT;
static uint32_t last_stream_id = 12;
static size_t n_captures;

/* Its address also tells threads apart. */
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static bool is_default(CUstream stream)
{
    return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

static CUresult check_created(CUstream stream)
{
    return sim_object_exists(&streams, stream) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult copy_stream(CUstream stream, struct CUstream_st *out)
{
    if (is_default(stream)) {
        *out = (struct CUstream_st){.id = DEFAULT_STREAM_ID};
        return sim_context_current(&out->context);
    }
    SIM_TRY(check_created(stream));
    *out = *stream;
    return CUDA_SUCCESS;
}

CUresult sim_stream_get(CUstream stream, struct CUstream_st *out)
{
    SIM_TRY(copy_stream(stream, out));
    return out->capture_broken ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

static bool forbids_this_thread(CUstream stream)
{
    if (!stream->capture || stream->capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    return stream->capturing_thread == &thread_mode ||
           (stream->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
            thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CUresult sim_capture_check(void)
{
    if (n_captures == 0 || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_SUCCESS;

    CUresult result = CUDA_SUCCESS;
    CUstream stream;
    for (size_t cursor = 0; (stream = sim_object_next(&streams, &cursor));) {
        if (forbids_this_thread(stream)) {
            stream->capture_broken = true;
            result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
        }
    }
    return result;
}

static CUgraph take_capture(CUstream stream)
{
    CUgraph graph = stream->capture;
    n_captures -= graph != NULL;
    stream->capture = NULL;
    stream->capture_broken = false;
    return graph;
}

static void destroy(CUstream stream)
{
    sim_graph_free(take_capture(stream));
    sim_object_free(&streams, stream);
}

void sim_streams_reclaim(CUcontext context)
{
    CUstream stream;
    for (size_t cursor = 0; (stream = sim_object_next(&streams, &cursor));) {
        if (stream->context == context) {
            destroy(stream);
            cursor--;
        }
    }
}

SIM_API(cuStreamCreate, (CUstream * out, unsigned flags), out, flags)
{
    CUcontext context;
    SIM_REQUIRE(p->phStream);
    SIM_TRY(sim_context_current(&context));
    if (++context->n_streams_made % STREAMS_PER_BLOCK == 0)
        SIM_TRY(sim_context_grow(context, SIM_BLOCK_BYTES));
    CUstream stream = sim_object_new(&streams, sizeof(*stream));
    *stream = (struct CUstream_st){.context = context, .id = ++last_stream_id};
    *p->phStream = stream;
    return CUDA_SUCCESS;
}

SIM_API(cuStreamDestroy_v2, (CUstream stream), stream)
{
    SIM_TRY(check_created(p->hStream));
    destroy(p->hStream);
    return CUDA_SUCCESS;
}

SIM_API(cuStreamGetCtx, (CUstream stream, CUcontext *out), stream, out)
{
    struct CUstream_st stream;
    SIM_REQUIRE(p->pctx);
    SIM_TRY(copy_stream(p->hStream, &stream));
    *p->pctx = stream.context;
    return CUDA_SUCCESS;
}

SIM_TWIN(cuStreamGetCtx_ptsz, cuStreamGetCtx, (CUstream stream, CUcontext *out), stream, out)

SIM_API(cuStreamSynchronize, (CUstream stream), stream)
{
    struct CUstream_st stream;
    SIM_TRY(sim_stream_get(p->hStream, &stream));
    if (stream.capture) {
        p->hStream->capture_broken = true;
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
    sim_engine_drain(stream.context->device);
    sim_pools_trim();
    return CUDA_SUCCESS;
}

SIM_TWIN(cuStreamSynchronize_ptsz, cuStreamSynchronize, (CUstream stream), stream)

SIM_API(cuStreamQuery, (CUstream stream), stream)
{
    struct CUstream_st stream;
    SIM_TRY(sim_stream_get(p->hStream, &stream));
    if (stream.capture) {
        p->hStream->capture_broken = true;
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
    return sim_engine_is_idle(stream.context->device) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

SIM_API(cuStreamBeginCapture_v2, (CUstream stream, CUstreamCaptureMode mode), stream, mode)
{
    if (is_default(p->hStream))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    SIM_TRY(check_created(p->hStream));
    if (p->hStream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    p->hStream->capture = sim_graph_new();
    p->hStream->capture_mode = p->mode;
    p->hStream->capturing_thread = &thread_mode;
    n_captures++;
    return CUDA_SUCCESS;
}

SIM_TWIN(cuStreamBeginCapture_v2_ptsz, cuStreamBeginCapture_v2,
         (CUstream stream, CUstreamCaptureMode mode), stream, mode)

#if CUDA_VERSION < 13030
#define CUPTI_DRIVER_TRACE_CBID_cuStreamBeginRecaptureToGraph 846
typedef struct {
    CUstream hStream;
    CUstreamCaptureMode mode;
    CUgraph hGraph;
    void *callbackFunc;
    void *userData;
} cuStreamBeginRecaptureToGraph_params;
typedef void *CUgraphRecaptureCallback;
#endif

/* It makes a new graph, where the driver would update the one that it is given. */
SIM_API(cuStreamBeginRecaptureToGraph,
        (CUstream stream, CUstreamCaptureMode mode, CUgraph graph,
         CUgraphRecaptureCallback callback, void *data),
        stream, mode, graph, callback, data)
{
    return run_cuStreamBeginCapture_v2(&(cuStreamBeginCapture_v2_params){p->hStream, p->mode});
}

SIM_API(cuStreamEndCapture, (CUstream stream, CUgraph *out), stream, out)
{
    SIM_REQUIRE(p->phGraph);
    SIM_TRY(check_created(p->hStream));
    if (!p->hStream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    bool broken = p->hStream->capture_broken;
    *p->phGraph = take_capture(p->hStream);
    if (!broken)
        return CUDA_SUCCESS;
    sim_graph_free(*p->phGraph);
    *p->phGraph = NULL;
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

SIM_TWIN(cuStreamEndCapture_ptsz, cuStreamEndCapture, (CUstream stream, CUgraph *out), stream, out)

SIM_API(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus *out), stream, out)
{
    struct CUstream_st stream;
    SIM_REQUIRE(p->captureStatus);
    SIM_TRY(copy_stream(p->hStream, &stream));
    *p->captureStatus = stream.capture_broken ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                        : stream.capture      ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                              : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

SIM_TWIN(cuStreamIsCapturing_ptsz, cuStreamIsCapturing,
         (CUstream stream, CUstreamCaptureStatus *out), stream, out)

SIM_API(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode * mode), mode)
{
    SIM_REQUIRE(p->mode);
    CUstreamCaptureMode before = thread_mode;
    thread_mode = *p->mode;
    *p->mode = before;
    return CUDA_SUCCESS;
}

/* No mode allows waiting for a stream that is being captured. */
static CUresult break_captures_in(CUcontext context)
{
    CUresult result = CUDA_SUCCESS;
    CUstream stream;
    for (size_t cursor = 0; (stream = sim_object_next(&streams, &cursor));) {
        if (stream->capture && stream->context == context) {
            stream->capture_broken = true;
            result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
        }
    }
    return result;
}

/* CUPTI has no struct for a call without arguments. */
typedef struct {
    char unused;
} cuCtxSynchronize_params;

SIM_API(cuCtxSynchronize, (void), 0)
{
    CUcontext context;
    SIM_TRY(sim_context_current(&context));
    SIM_TRY(sim_capture_check());
    SIM_TRY(break_captures_in(context));
    sim_engine_drain(context->device);
    sim_pools_trim();
    return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 13000
SIM_API(cuCtxSynchronize_v2, (CUcontext context), context)
{
    return run_cuCtxSynchronize(NULL);
}
#endif
