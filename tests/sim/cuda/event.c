/* Events, for timing alone. Each takes its turn in the GPU's queue, as a kernel of no length. */
#include <stdlib.h>

#include "common/clock.h"
#include "driver.h"

#undef cuEventElapsedTime
#if CUDA_VERSION >= 13000
CUresult cuEventElapsedTime(float *out, CUevent start, CUevent end);
#endif

struct CUevent_st {
    CUcontext context;
    uint64_t time_ns; /* 0 until it is recorded. */
};

static struct gmd_map events = SIM_SET_INIT;

static CUresult check_event(CUevent event)
{
    if (sim_object_exists(&events, event))
        return CUDA_SUCCESS;
    if (sim_fault("dead-handles-crash"))
        abort();
    return CUDA_ERROR_INVALID_HANDLE;
}

void sim_events_reclaim(CUcontext context)
{
    CUevent event;
    for (size_t cursor = 0; (event = sim_object_next(&events, &cursor));) {
        if (event->context == context) {
            sim_object_free(&events, event);
            cursor--;
        }
    }
}

SIM_API(cuEventCreate, (CUevent * out, unsigned flags), out, flags)
{
    CUcontext context;
    SIM_REQUIRE(p->phEvent);
    SIM_TRY(sim_context_current(&context));
    *p->phEvent = sim_object_new(&events, sizeof(**p->phEvent));
    (*p->phEvent)->context = context;
    return CUDA_SUCCESS;
}

SIM_API(cuEventDestroy_v2, (CUevent event), event)
{
    SIM_TRY(check_event(p->hEvent));
    sim_object_free(&events, p->hEvent);
    return CUDA_SUCCESS;
}

SIM_API(cuEventRecord, (CUevent event, CUstream stream), event, stream)
{
    struct CUstream_st stream;
    SIM_TRY(check_event(p->hEvent));
    SIM_TRY(sim_stream_get(p->hStream, &stream));
    if (stream.capture)
        abort(); /* It would become part of the job's graph. */
    if (stream.context != p->hEvent->context)
        return CUDA_ERROR_INVALID_HANDLE;

    uint64_t time_ns = sim_engine_queue(stream.context->device, 0);
    SIM_TRY(check_event(p->hEvent));
    p->hEvent->time_ns = time_ns;
    return CUDA_SUCCESS;
}

static CUresult query(CUevent event)
{
    SIM_TRY(check_event(event));
    SIM_TRY(sim_capture_check());
    return event->time_ns <= gmd_now_ns() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

SIM_API(cuEventQuery, (CUevent event), event)
{
    return query(p->hEvent);
}

SIM_API(cuEventSynchronize, (CUevent event), event)
{
    SIM_TRY(check_event(p->hEvent));
    SIM_TRY(sim_capture_check());
    sim_engine_drain(p->hEvent->context->device);
    sim_pools_trim();
    return CUDA_SUCCESS;
}

SIM_API(cuEventElapsedTime, (float *out, CUevent start, CUevent end), out, start, end)
{
    SIM_REQUIRE(p->pMilliseconds);
    SIM_TRY(query(p->hStart));
    SIM_TRY(query(p->hEnd));
    if (!p->hStart->time_ns || !p->hEnd->time_ns)
        return CUDA_ERROR_INVALID_HANDLE;
    *p->pMilliseconds = (float)(int64_t)(p->hEnd->time_ns - p->hStart->time_ns) / (float)GMD_MS;
    return CUDA_SUCCESS;
}
