#include "injector/cupti/activity_v1.h"

#include "injector/cupti/activity.h"
#include "injector/cupti/activity_buffers.h"
#include "injector/cupti/clock.h"
#include "injector/cupti/subscription.h"
#include "injector/cupti/v1_threads.h"

/* Returns false if the guest's call is only to be passed on. Else end_guest_call must follow. */
static bool begin_guest_call(void)
{
    if (!gmd_share_is_active())
        return false;

    gmd_share_lock();
    gmd_activity_yield();
    gmd_subscription_expect_v1();
    return true;
}

static CUptiResult end_guest_call(bool has_begun, CUptiResult result)
{
    if (has_begun) {
        gmd_activity_yield(); /* Its quiet time starts now. */
        gmd_share_unlock();
    }
    return result;
}

static CUptiResult end_guest_switch(bool has_begun, CUptiResult result, CUpti_ActivityKind kind,
                                    bool is_enabled)
{
    return end_guest_call(has_begun, gmd_activity_note_switch(result, kind, is_enabled));
}

CUptiResult gmd_guest_register_callbacks(CUpti_BuffersCallbackRequestFunc on_request,
                                         CUpti_BuffersCallbackCompleteFunc on_complete)
{
    if (!on_request || !on_complete || !begin_guest_call())
        return gmd_cupti.cuptiActivityRegisterCallbacks(on_request, on_complete);

    gmd_activity_note_buffers(on_request, on_complete);
    return end_guest_call(true, gmd_activity_buffers_register());
}

CUptiResult gmd_guest_register_clock(CUpti_TimestampCallbackFunc clock)
{
    bool has_begun = begin_guest_call();
    if (has_begun && clock)
        gmd_cupti_clock_will_change(NULL);
    CUptiResult result = gmd_cupti.cuptiActivityRegisterTimestampCallback(clock);
    if (has_begun && result == CUPTI_SUCCESS)
        gmd_activity_note_clock(clock);
    return end_guest_call(has_begun, result);
}

CUptiResult gmd_guest_set_attribute(CUpti_ActivityAttribute attribute, size_t *size, void *value)
{
    bool has_begun = begin_guest_call();
    return end_guest_call(has_begun, gmd_cupti.cuptiActivitySetAttribute(attribute, size, value));
}

static CUptiResult switch_for_guest(CUptiResult (*function)(CUpti_ActivityKind),
                                    CUpti_ActivityKind kind, bool enable)
{
    bool has_begun = begin_guest_call();
    gmd_v1_threads_note_guest(kind);
    return end_guest_switch(has_begun, function(kind), kind, enable);
}

CUptiResult gmd_guest_enable(CUpti_ActivityKind kind)
{
    return switch_for_guest(gmd_cupti.cuptiActivityEnable, kind, true);
}

CUptiResult gmd_guest_enable_and_dump(CUpti_ActivityKind kind)
{
    return switch_for_guest(gmd_cupti.cuptiActivityEnableAndDump, kind, true);
}

CUptiResult gmd_guest_disable(CUpti_ActivityKind kind)
{
    return switch_for_guest(gmd_cupti.cuptiActivityDisable, kind, false);
}

CUptiResult gmd_guest_enable_context(CUcontext context, CUpti_ActivityKind kind)
{
    bool has_begun = begin_guest_call();
    return end_guest_switch(has_begun, gmd_cupti.cuptiActivityEnableContext(context, kind), kind,
                            true);
}

CUptiResult gmd_guest_disable_context(CUcontext context, CUpti_ActivityKind kind)
{
    bool has_begun = begin_guest_call();
    return end_guest_switch(has_begun, gmd_cupti.cuptiActivityDisableContext(context, kind), kind,
                            false);
}
