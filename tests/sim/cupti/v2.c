/* The V2 calls of CUPTI 13.3. Records keep their usual layout, also if fields are chosen. */
#include <stdlib.h>
#include <string.h>

#include "cupti_sim.h"
#include "record.h"

#define ATTRIBUTE_ALLOWS_OTHERS 12

static _Thread_local uint64_t external_ids[SIM_N_SUBSCRIBERS]; /* Stacks of one; 0 is empty. */

SIM_NEW_CALL(cuptiSubscribe_v2, CUpti_SubscriberHandle *out, CUpti_CallbackFunc callback,
             void *data, struct gmd_subscriber_params *params)
{
    return sim_subscribe_v2(out, callback, data, params);
}

static CUptiResult begin(CUpti_SubscriberHandle handle)
{
    CUptiResult result = sim_use_version(2);
    if (result == CUPTI_SUCCESS && sim_subscriber_find(handle) < 0)
        return sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);
    return result;
}

static CUptiResult set_enabled(CUpti_SubscriberHandle handle, CUpti_ActivityKind kind, bool enable)
{
    CUptiResult result = sim_switch_with_version(2);
    if (result != CUPTI_SUCCESS || !handle)
        return result;

    int subscriber = sim_subscriber_find(handle);
    return subscriber < 0 ? sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER)
                          : sim_activity_switch(subscriber, kind, enable);
}

SIM_NEW_CALL(cuptiActivityEnable_v2, CUpti_SubscriberHandle handle, CUpti_ActivityKind kind,
             void *config)
{
    (void)config;
    return set_enabled(handle, kind, true);
}

SIM_NEW_CALL(cuptiActivityEnableAndDump_v2, CUpti_SubscriberHandle handle, CUpti_ActivityKind kind,
             void *config)
{
    (void)config;
    return set_enabled(handle, kind, true);
}

SIM_NEW_CALL(cuptiActivityDisable_v2, CUpti_SubscriberHandle handle, CUpti_ActivityKind kind,
             void *config)
{
    (void)config;
    return set_enabled(handle, kind, false);
}

SIM_NEW_CALL(cuptiActivityRegisterCallbacks_v2, CUpti_SubscriberHandle handle,
             gmd_request_v2_fn *on_request, gmd_complete_v2_fn *on_complete)
{
    CUptiResult result = begin(on_request && on_complete ? handle : NULL);
    if (result == CUPTI_SUCCESS)
        sim_buffers_register(
            sim_subscriber_find(handle),
            (struct sim_buffer_callbacks){.request_v2 = on_request, .complete_v2 = on_complete});
    return result;
}

SIM_NEW_CALL(cuptiActivityGetNextRecord_v2, CUpti_SubscriberHandle handle, uint8_t *buffer,
             size_t valid_bytes, CUpti_Activity **record)
{
    CUptiResult result = begin(handle);
    return result ? result : sim_records_next(buffer, valid_bytes, record);
}

SIM_NEW_CALL(cuptiActivityGetNumDroppedRecords_v2, CUpti_SubscriberHandle handle, CUcontext context,
             uint32_t stream_id, size_t *out)
{
    (void)context, (void)stream_id;
    CUptiResult result = begin(handle);
    return result ? result : sim_activity_dropped(sim_subscriber_find(handle), out);
}

SIM_NEW_CALL(cuptiGetTimestamp_v2, CUpti_SubscriberHandle handle, uint64_t *out)
{
    CUptiResult result = begin(handle);
    return result ? result : sim_activity_time(out);
}

/* Attributes need no subscriber, but CUPTI crashes if it has never had one. */
static CUptiResult begin_attribute(CUpti_SubscriberHandle handle, const size_t *size,
                                   const void *value)
{
    if (!size || !value || *size == 0)
        return sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);
    if (!sim_is_initialized())
        abort();
    return handle ? begin(handle) : sim_use_version(2);
}

SIM_NEW_CALL(cuptiActivitySetAttribute_v2, CUpti_SubscriberHandle handle, int attribute,
             size_t *size, void *value)
{
    CUptiResult result = begin_attribute(handle, size, value);
    if (result == CUPTI_SUCCESS && attribute == GMD_ATTRIBUTE_CLOCK)
        sim_activity_set_clock(*(CUpti_TimestampCallbackFunc *)value, false);
    return result;
}

SIM_NEW_CALL(cuptiActivityGetAttribute_v2, CUpti_SubscriberHandle handle, int attribute,
             size_t *size, void *value)
{
    CUptiResult result = begin_attribute(handle, size, value);
    if (result != CUPTI_SUCCESS)
        return result;
    memset(value, 0, *size);
    if (attribute == ATTRIBUTE_ALLOWS_OTHERS)
        *(uint8_t *)value = sim_allows_others();
    return CUPTI_SUCCESS;
}

SIM_NEW_CALL(cuptiActivityPushExternalCorrelationId_v2, CUpti_SubscriberHandle handle,
             CUpti_ExternalCorrelationKind kind, uint64_t id)
{
    (void)kind;
    CUptiResult result = begin(handle);
    if (result == CUPTI_SUCCESS)
        external_ids[sim_subscriber_find(handle)] = id;
    return result;
}

SIM_NEW_CALL(cuptiActivityPopExternalCorrelationId_v2, CUpti_SubscriberHandle handle,
             CUpti_ExternalCorrelationKind kind, uint64_t *out)
{
    (void)kind;
    CUptiResult result = begin(handle);
    if (result != CUPTI_SUCCESS)
        return result;

    uint64_t *id = &external_ids[sim_subscriber_find(handle)];
    if (*id == 0)
        return sim_cupti_fail(CUPTI_ERROR_QUEUE_EMPTY);
    if (out)
        *out = *id;
    *id = 0;
    return CUPTI_SUCCESS;
}

/* The simulator makes no records of calls. */
SIM_NEW_CALL(cuptiActivityEnableDriverApi_v2, CUpti_SubscriberHandle handle, CUpti_CallbackId id,
             uint8_t enable)
{
    (void)id, (void)enable;
    return begin(handle);
}

SIM_NEW_CALL(cuptiActivityEnableRuntimeApi_v2, CUpti_SubscriberHandle handle, CUpti_CallbackId id,
             uint8_t enable)
{
    (void)id, (void)enable;
    return begin(handle);
}
