#include "injector/cupti/activity_v2.h"

#include "injector/cupti/activity.h"
#include "injector/cupti/clock.h"
#include "injector/cupti/subscription.h"
#include "injector/cupti/v1_threads.h"

#define CALL(name, ...) gmd_cupti.name(gmd_subscription_expect_v2(handle), __VA_ARGS__)

static CUptiResult switch_kind(gmd_switch_v2_fn *function, CUpti_SubscriberHandle handle,
                               CUpti_ActivityKind kind, void *config, bool enable)
{
    CUptiResult result =
        gmd_v1_threads_switch_v2(function, gmd_subscription_expect_v2(handle), kind, config);
    return gmd_activity_note_switch(result, kind, enable);
}

CUptiResult gmd_guest_cuptiActivityEnable_v2(CUpti_SubscriberHandle handle, CUpti_ActivityKind kind,
                                             void *config)
{
    return switch_kind(gmd_cupti.cuptiActivityEnable_v2, handle, kind, config, true);
}

CUptiResult gmd_guest_cuptiActivityEnableAndDump_v2(CUpti_SubscriberHandle handle,
                                                    CUpti_ActivityKind kind, void *config)
{
    return switch_kind(gmd_cupti.cuptiActivityEnableAndDump_v2, handle, kind, config, true);
}

CUptiResult gmd_guest_cuptiActivityDisable_v2(CUpti_SubscriberHandle handle,
                                              CUpti_ActivityKind kind, void *config)
{
    return switch_kind(gmd_cupti.cuptiActivityDisable_v2, handle, kind, config, false);
}

CUptiResult gmd_guest_cuptiActivitySetAttribute_v2(CUpti_SubscriberHandle handle, int attribute,
                                                   size_t *size, void *value)
{
    CUpti_SubscriberHandle real = gmd_subscription_expect_v2(handle);

    if (attribute == GMD_ATTRIBUTE_CLOCK && real && gmd_share_is_active()) {
        gmd_share_lock();
        gmd_cupti_clock_will_change(real);
        gmd_share_unlock();
    }
    return gmd_cupti.cuptiActivitySetAttribute_v2(real, attribute, size, value);
}

CUptiResult gmd_guest_cuptiActivityGetAttribute_v2(CUpti_SubscriberHandle handle, int attribute,
                                                   size_t *size, void *value)
{
    return CALL(cuptiActivityGetAttribute_v2, attribute, size, value);
}

CUptiResult gmd_guest_cuptiGetTimestamp_v2(CUpti_SubscriberHandle handle, uint64_t *out)
{
    return CALL(cuptiGetTimestamp_v2, out);
}

CUptiResult gmd_guest_cuptiActivityRegisterCallbacks_v2(CUpti_SubscriberHandle handle,
                                                        gmd_request_v2_fn *on_request,
                                                        gmd_complete_v2_fn *on_complete)
{
    return CALL(cuptiActivityRegisterCallbacks_v2, on_request, on_complete);
}

CUptiResult gmd_guest_cuptiActivityGetNextRecord_v2(CUpti_SubscriberHandle handle, uint8_t *buffer,
                                                    size_t valid_bytes, CUpti_Activity **record)
{
    return CALL(cuptiActivityGetNextRecord_v2, buffer, valid_bytes, record);
}

CUptiResult gmd_guest_cuptiActivityGetNumDroppedRecords_v2(CUpti_SubscriberHandle handle,
                                                           CUcontext context, uint32_t stream,
                                                           size_t *out)
{
    return CALL(cuptiActivityGetNumDroppedRecords_v2, context, stream, out);
}

CUptiResult gmd_guest_cuptiActivityPushExternalCorrelationId_v2(CUpti_SubscriberHandle handle,
                                                                CUpti_ExternalCorrelationKind kind,
                                                                uint64_t id)
{
    return CALL(cuptiActivityPushExternalCorrelationId_v2, kind, id);
}

CUptiResult gmd_guest_cuptiActivityPopExternalCorrelationId_v2(CUpti_SubscriberHandle handle,
                                                               CUpti_ExternalCorrelationKind kind,
                                                               uint64_t *out)
{
    return CALL(cuptiActivityPopExternalCorrelationId_v2, kind, out);
}

CUptiResult gmd_guest_cuptiActivityEnableDriverApi_v2(CUpti_SubscriberHandle handle,
                                                      CUpti_CallbackId id, uint8_t enable)
{
    return CALL(cuptiActivityEnableDriverApi_v2, id, enable);
}

CUptiResult gmd_guest_cuptiActivityEnableRuntimeApi_v2(CUpti_SubscriberHandle handle,
                                                       CUpti_CallbackId id, uint8_t enable)
{
    return CALL(cuptiActivityEnableRuntimeApi_v2, id, enable);
}
