#include "injector/cupti/activity.h"

#include <stdatomic.h>

#include "common/common.h"
#include "injector/base/base.h"
#include "injector/cupti/activity_buffers.h"
#include "injector/cupti/activity_queue.h"
#include "injector/cupti/clock.h"
#include "injector/cupti/launch_places.h"
#include "injector/cupti/share.h"
#include "injector/cupti/v1_threads.h"

/* A guest sets up in several calls, with nothing switched on in between. */
#define GUEST_QUIET_NS (500 * GMD_MS)
#define N_KINDS 128U

/* Always together: with kernels alone, each replay of a graph that also copies leaks memory. */
static const CUpti_ActivityKind our_kinds[] = {
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMSET,
};

/* All but the atomics are under the share's lock. */
static _Atomic bool is_on;
static _Atomic bool is_held;
static _Atomic bool is_released;
static bool is_wanted;
static _Atomic bool is_started;
static bool is_unusable;
static bool (*allow_v1)(void);

static struct {
    _Atomic bool has_api;
    _Atomic bool has_unseen_buffers;
    uint64_t last_call_ns;
    _Atomic bool kinds[N_KINDS];
    CUpti_TimestampCallbackFunc clock;
} guest;

static void publish_state(void)
{
    Gmd__KernelState idle = is_wanted && guest.has_api ? GMD__KERNEL_STATE__KERNEL_STATE_PAUSED
                                                       : GMD__KERNEL_STATE__KERNEL_STATE_OFF;
    if (is_started)
        gmd_activity_queue_set_state(is_on || is_held ? GMD__KERNEL_STATE__KERNEL_STATE_ON : idle);
}

static void switch_off(uint32_t flush_flags)
{
    for (size_t i = 0; i < GMD_COUNT(our_kinds); i++)
        gmd_v1_threads_switch(our_kinds[i], false);
    gmd_cupti.cuptiActivityFlushAll(flush_flags);
    gmd_launch_places_set_recording(false);
    is_on = false;
}

static void switch_on(void)
{
    if (!gmd_cupti_clock_restore()) {
        gmd_activity_queue_mark_incomplete("CUPTI keeps another profiler's clock");
        is_unusable = true;
        return;
    }

    gmd_launch_places_set_recording(true);
    CUptiResult result = gmd_activity_buffers_register();
    for (size_t i = 0; result == CUPTI_SUCCESS && i < GMD_COUNT(our_kinds); i++)
        result = gmd_v1_threads_switch(our_kinds[i], true);
    is_on = true;

    if (result != CUPTI_SUCCESS) {
        gmd_job_log("no kernel records: %s", gmd_cupti_describe(result));
        gmd_activity_queue_mark_incomplete("CUPTI would not record kernels");
        switch_off(0);
        is_unusable = true;
    }
}

static bool guest_is_done(void)
{
    for (size_t kind = 0; kind < N_KINDS; kind++)
        if (guest.kinds[kind])
            return false;
    return !guest.has_unseen_buffers && !gmd_activity_buffers_guest_has_any() &&
           gmd_now_ns() - guest.last_call_ns >= GUEST_QUIET_NS;
}

static void steer(bool wanted)
{
    is_wanted = wanted;
    if (wanted && !is_unusable && guest.has_api && guest_is_done() && allow_v1()) {
        gmd_job_log("the job's profiler is done; kernel records resume");
        guest.has_api = false;
        gmd_activity_buffers_serve_guest(false);
    }

    bool is_free = !is_held || is_released;
    if (wanted && !is_on && !guest.has_api && !is_unusable && is_free)
        switch_on();
    else if (!wanted && is_on)
        switch_off(0);
    /* Only now, so that no launch falls between being claimed and being recorded. */
    if (is_free && atomic_exchange(&is_held, false) && !is_on)
        gmd_activity_queue_forget_claims();
    if (wanted && guest.has_api)
        gmd_activity_queue_mark_incomplete("kernel records paused while another profiler ran");
    publish_state();
}

void gmd_activity_steer(bool wanted)
{
    if (!is_started)
        return;

    gmd_share_lock();
    steer(wanted);
    gmd_share_unlock();
}

void gmd_activity_hold(void)
{
    is_held = true;
    gmd_activity_queue_mark_incomplete(
        "while counters are measured, launches are not timed, and graphs and copies not counted");
}

void gmd_activity_release(void)
{
    is_released = true;
}

bool gmd_activity_claim_launch(uint32_t correlation_id)
{
    if (!is_held)
        return false;
    gmd_activity_queue_claim(correlation_id);
    return true;
}

void gmd_activity_prepare(bool (*allow)(void))
{
    allow_v1 = allow;
}

void gmd_activity_expect_guest(void)
{
    guest.has_api = guest.has_unseen_buffers = true;
    gmd_activity_buffers_serve_guest(true);
}

void gmd_activity_init(bool wanted)
{
    is_started = true;
    gmd_activity_steer(wanted);
    gmd_cupti.cuptiGetLastError();
}

static void flush(uint32_t flags)
{
    if (!gmd_activity_buffers_need_flush(is_on))
        return;

    gmd_cupti.cuptiActivityFlushAll(flags);
    /* Locked, since one V1 call just after a guest has come would shut out its V2 calls. */
    gmd_share_lock();
    gmd_activity_buffers_count_dropped();
    gmd_share_unlock();
}

void gmd_activity_flush(void)
{
    flush(0);
}

void gmd_activity_finish(void)
{
    flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    gmd_activity_buffers_close();
}

void gmd_activity_yield(void)
{
    guest.last_call_ns = gmd_now_ns();
    if (atomic_exchange(&guest.has_api, true))
        return;

    if (is_on) {
        gmd_job_log("the job's profiler takes the activity API; kernel records pause");
        gmd_activity_queue_mark_incomplete("kernel records paused while another profiler ran");
    }
    /* Forced, so that none of the guest's records lands in a buffer of ours. */
    if (gmd_activity_buffers_need_flush(is_on))
        switch_off(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    gmd_activity_buffers_serve_guest(true);
    if (guest.clock) {
        gmd_cupti_clock_will_change(NULL);
        gmd_cupti.cuptiActivityRegisterTimestampCallback(guest.clock);
    }
    publish_state();
}

CUptiResult gmd_activity_note_switch(CUptiResult result, CUpti_ActivityKind kind, bool is_enabled)
{
    if (result == CUPTI_SUCCESS && kind < N_KINDS && gmd_share_is_active())
        guest.kinds[kind] = is_enabled;
    return result;
}

void gmd_activity_note_buffers(CUpti_BuffersCallbackRequestFunc on_request,
                               CUpti_BuffersCallbackCompleteFunc on_complete)
{
    guest.has_unseen_buffers = false;
    gmd_activity_buffers_set_guest(on_request, on_complete);
}

void gmd_activity_note_clock(CUpti_TimestampCallbackFunc clock)
{
    guest.clock = clock;
}

bool gmd_activity_is_on(void)
{
    return is_on;
}

bool gmd_activity_guest_records(CUpti_ActivityKind kind)
{
    return guest.kinds[kind];
}

void gmd_activity_forget_guest_kinds(void)
{
    for (unsigned kind = 0; kind < N_KINDS; kind++)
        guest.kinds[kind] = false;
}

void gmd_activity_forget_guest(void)
{
    gmd_activity_forget_guest_kinds();
    gmd_activity_buffers_forget_guest();
    guest.has_unseen_buffers = false;
    guest.clock = NULL;
}

void gmd_activity_end_guest_records(bool is_v2)
{
    for (CUpti_ActivityKind kind = 0; kind < N_KINDS; kind++) {
        if (!atomic_exchange(&guest.kinds[kind], false))
            continue;
        if (is_v2)
            gmd_v1_threads_switch_v2(gmd_cupti.cuptiActivityDisable_v2, gmd_share_subscriber(),
                                     kind, NULL);
        else
            gmd_v1_threads_switch(kind, false);
    }
    if (is_v2 || gmd_activity_buffers_guest_has_any())
        gmd_cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    guest.clock = NULL;
}
