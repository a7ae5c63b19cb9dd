/* CUPTI's activity API: the kinds that are on, the clock, and the V1 calls. */
#include <stdatomic.h>

#include "common/clock.h"
#include "cupti_sim.h"
#include "record.h"

static atomic_bool enabled[CUPTI_ACTIVITY_KIND_COUNT][SIM_N_SUBSCRIBERS];
static _Atomic CUpti_TimestampCallbackFunc read_clock;
static _Atomic CUpti_TimestampCallbackFunc kernel_clock;
static _Atomic clockid_t default_clock = -1;

static uint64_t now_ns(CUpti_TimestampCallbackFunc clock)
{
    if (default_clock < 0)
        default_clock = sim_fault("cupti-raw-clock") ? CLOCK_MONOTONIC_RAW : CLOCK_REALTIME;
    return clock ? clock() : gmd_clock_ns(default_clock);
}

void sim_activity_set_clock(CUpti_TimestampCallbackFunc clock, bool times_kernels)
{
    read_clock = clock;
    if (times_kernels)
        kernel_clock = clock;
}

CUptiResult sim_activity_time(uint64_t *out)
{
    if (!out)
        return sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);
    *out = now_ns(read_clock);
    return CUPTI_SUCCESS;
}

bool sim_activity_is_enabled(CUpti_ActivityKind kind)
{
    for (int subscriber = 0; subscriber < SIM_N_SUBSCRIBERS; subscriber++)
        if (enabled[kind][subscriber])
            return true;
    return false;
}

void sim_activity_record(const struct sim_work *work)
{
    uint64_t end_ns = now_ns(kernel_clock) + (work->end_ns ? work->end_ns - gmd_now_ns() : 0);

    for (int subscriber = 0; subscriber < SIM_N_SUBSCRIBERS; subscriber++)
        if (enabled[work->kind][subscriber])
            sim_buffers_add(subscriber, work, end_ns);
}

void sim_activity_reset(int subscriber)
{
    for (size_t kind = 0; kind < CUPTI_ACTIVITY_KIND_COUNT; kind++)
        enabled[kind][subscriber] = false;
    sim_buffers_flush(subscriber, true);
    sim_buffers_register(subscriber, (struct sim_buffer_callbacks){0});
}

CUptiResult sim_activity_switch(int subscriber, CUpti_ActivityKind kind, bool enable)
{
    if (kind <= CUPTI_ACTIVITY_KIND_INVALID || kind >= CUPTI_ACTIVITY_KIND_COUNT)
        return sim_cupti_fail(CUPTI_ERROR_NOT_COMPATIBLE);
    if (sim_fault("cupti-too-new"))
        return sim_cupti_fail(CUPTI_ERROR_NOT_INITIALIZED);
    enabled[kind][subscriber] = enable;
    return CUPTI_SUCCESS;
}

CUptiResult sim_activity_dropped(int subscriber, size_t *out)
{
    if (!out)
        return sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);
    if (sim_fault("cupti-drop-count-fails"))
        return sim_cupti_fail(CUPTI_ERROR_NOT_INITIALIZED);
    *out = sim_buffers_take_dropped(subscriber);
    return CUPTI_SUCCESS;
}

/* It serves both versions. */
SIM_EXPORT CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
    for (int subscriber = 0; subscriber < SIM_N_SUBSCRIBERS; subscriber++)
        sim_buffers_flush(subscriber, flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    return CUPTI_SUCCESS;
}

SIM_EXPORT CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc on_request,
                                                      CUpti_BuffersCallbackCompleteFunc on_complete)
{
    if (!on_request || !on_complete)
        return sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);
    CUptiResult result = sim_use_version(1);
    if (result == CUPTI_SUCCESS)
        sim_buffers_register(
            SIM_V1_SUBSCRIBER,
            (struct sim_buffer_callbacks){.request = on_request, .complete = on_complete});
    return result;
}

static CUptiResult set_enabled(CUpti_ActivityKind kind, bool enable)
{
    CUptiResult result = sim_switch_with_version(1);
    return result ? result : sim_activity_switch(SIM_V1_SUBSCRIBER, kind, enable);
}

SIM_EXPORT CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
    return set_enabled(kind, true);
}

SIM_EXPORT CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
    return set_enabled(kind, false);
}

/* The simulator does not keep kinds apart by context. */
SIM_EXPORT CUptiResult cuptiActivityEnableContext(CUcontext context, CUpti_ActivityKind kind)
{
    (void)context;
    return set_enabled(kind, true);
}

SIM_EXPORT CUptiResult cuptiActivityDisableContext(CUcontext context, CUpti_ActivityKind kind)
{
    (void)context;
    return set_enabled(kind, false);
}

/* The attributes size buffers on the device, which the simulator does not have. */
SIM_EXPORT CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t *size,
                                                 void *value)
{
    (void)attribute;
    return size && value ? sim_use_version(1) : sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);
}

SIM_EXPORT CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream_id,
                                                         size_t *out)
{
    (void)context;
    (void)stream_id;
    CUptiResult result = sim_use_version(1);
    return result ? result : sim_activity_dropped(SIM_V1_SUBSCRIBER, out);
}

SIM_EXPORT CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid_bytes,
                                                  CUpti_Activity **record)
{
    CUptiResult result = sim_use_version(1);
    return result ? result : sim_records_next(buffer, valid_bytes, record);
}

SIM_EXPORT CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock)
{
    CUptiResult result = clock ? sim_use_version(1) : sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);
    if (result == CUPTI_SUCCESS)
        sim_activity_set_clock(clock, true);
    return result;
}

SIM_EXPORT CUptiResult cuptiGetTimestamp(uint64_t *out)
{
    CUptiResult result = sim_use_version(1);
    return result ? result : sim_activity_time(out);
}
