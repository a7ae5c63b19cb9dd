#include "injector/cupti/clock.h"

#include <stdatomic.h>

#include "common/clock.h"

static _Atomic clockid_t default_clock = CLOCK_REALTIME;
static bool knows_default;
static bool is_replaced;

/* CUPTI has no call to go back to its own clock, so this one is registered in its place. */
static uint64_t read_default(void)
{
    return gmd_clock_ns(default_clock);
}

static uint64_t read_cupti(void)
{
    uint64_t cupti_ns;
    return gmd_cupti.cuptiGetTimestamp(&cupti_ns) == CUPTI_SUCCESS ? cupti_ns : read_default();
}

uint64_t gmd_cupti_clock_offset_ns(void)
{
    return 0 - gmd_clock_offset_ns(read_cupti);
}

static uint64_t distance_ns(clockid_t clock, uint64_t time_ns)
{
    uint64_t now_ns = gmd_clock_ns(clock);
    return now_ns > time_ns ? now_ns - time_ns : time_ns - now_ns;
}

void gmd_cupti_clock_will_change(CUpti_SubscriberHandle v2_subscriber)
{
    uint64_t cupti_ns;

    is_replaced = true;
    if (knows_default)
        return;

    CUptiResult result = v2_subscriber && gmd_cupti.cuptiGetTimestamp_v2
                             ? gmd_cupti.cuptiGetTimestamp_v2(v2_subscriber, &cupti_ns)
                             : gmd_cupti.cuptiGetTimestamp(&cupti_ns);
    knows_default = result == CUPTI_SUCCESS;
    if (knows_default &&
        distance_ns(CLOCK_MONOTONIC_RAW, cupti_ns) < distance_ns(CLOCK_REALTIME, cupti_ns))
        default_clock = CLOCK_MONOTONIC_RAW;
}

bool gmd_cupti_clock_restore(void)
{
    if (is_replaced)
        is_replaced =
            gmd_cupti.cuptiActivityRegisterTimestampCallback(read_default) != CUPTI_SUCCESS;
    return !is_replaced;
}
