#include "injector/cupti/subscription.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "injector/base/base.h"
#include "injector/cupti/activity.h"
#include "injector/cupti/clock.h"
#include "injector/cupti/open_calls.h"
#include "injector/ledger/ledger.h"

enum version {
    UNDECIDED,
    V1,
    V2
};

struct request {
    CUpti_SubscriberHandle *out;
    CUpti_CallbackFunc callback;
    void *data;
    bool is_v2;
    struct gmd_subscriber_params *params;
};

static _Atomic enum version version; /* Of the activity calls that CUPTI would take without us. */
static bool is_made_for_v2_guest;
static bool allows_others;
static _Atomic unsigned n_others; /* Guests with a real subscription beside the shared one. */
static unsigned n_finalizing;
static char guest_name[64];

static CUptiResult unlock_with(CUptiResult result)
{
    gmd_share_unlock();
    return result;
}

static CUptiResult call_cupti(const struct request *request)
{
    return request->is_v2
               ? gmd_cupti.cuptiSubscribe_v2(request->out, request->callback, request->data,
                                             request->params)
               : gmd_cupti.cuptiSubscribe(request->out, request->callback, request->data);
}

/* Makes the shared subscription, with that call and those parameters. */
static CUptiResult subscribe(bool is_v2, struct gmd_subscriber_params *params)
{
    CUpti_SubscriberHandle handle = NULL;
    CUptiResult result =
        call_cupti(&(struct request){&handle, gmd_share_dispatch, NULL, is_v2, params});

    if (result == CUPTI_SUCCESS) {
        allows_others = gmd_subscriber_allows_others(params);
        gmd_share_set_subscriber(handle);
    }
    gmd_open_calls_resume();
    return result;
}

static CUptiResult subscribe_beside_others(void)
{
    return subscribe(
        true, &(struct gmd_subscriber_params){.size_bytes = sizeof(struct gmd_subscriber_params),
                                              .name = "gpumem",
                                              .allows_others = 1});
}

static CUptiResult unsubscribe(void)
{
    CUpti_SubscriberHandle handle = gmd_share_subscriber();
    if (!handle)
        return CUPTI_SUCCESS;

    if (gmd_share_we_listen_to(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2))
        gmd_ledger_mark_incomplete(
            "memory calls went unseen for a moment while CUPTI was handed to another profiler");
    gmd_open_calls_drain();
    /* The handle stays until it is done, as CUPTI may give the guest its last buffers in there. */
    CUptiResult result = gmd_cupti.cuptiUnsubscribe(handle);
    gmd_share_set_subscriber(NULL);
    is_made_for_v2_guest = allows_others = false;
    return result;
}

static void subscribe_again(void)
{
    CUptiResult result = n_others > 0 ? CUPTI_ERROR_NOT_READY : subscribe(false, NULL);
    if (result != CUPTI_SUCCESS)
        result = subscribe_beside_others();
    if (result != CUPTI_SUCCESS) {
        gmd_job_log("CUPTI would not take us back: %s", gmd_cupti_describe(result));
        gmd_cupti.cuptiGetLastError();
    }
}

/* CUPTI then takes V1 or V2 calls again, whichever come first. */
static void renew(void)
{
    if (gmd_share_is_joined()) {
        unsubscribe();
        subscribe_again();
    }
}

CUptiResult gmd_subscription_join(gmd_callback_fn *ours)
{
    CUptiResult result = CUPTI_SUCCESS;

    gmd_share_lock();
    if (n_finalizing > 0)
        result = CUPTI_ERROR_NOT_READY;
    else if (!gmd_share_has_guest())
        result = n_others > 0 ? subscribe_beside_others() : subscribe(false, NULL);
    if (result == CUPTI_SUCCESS)
        gmd_share_set_ours(ours);
    return unlock_with(result);
}

void gmd_share_unsubscribe(void)
{
    gmd_share_lock();
    gmd_share_set_ours(NULL);
    if (!gmd_share_has_guest())
        unsubscribe();
    gmd_share_unlock();
}

bool gmd_subscription_allow_v1(void)
{
    if (version == V2 && !gmd_share_has_guest() && n_others == 0) {
        renew();
        version = UNDECIDED;
    }
    return gmd_share_subscriber() && !allows_others &&
           (is_made_for_v2_guest ? version == V1 : version != V2);
}

void gmd_subscription_expect_v1(void)
{
    if (version == UNDECIDED)
        version = V1;
}

CUpti_SubscriberHandle gmd_subscription_expect_v2(CUpti_SubscriberHandle handle)
{
    if (!gmd_share_is_active())
        return handle;

    /* With no lock once it is settled: a guest calls from CUPTI's thread while another flushes. */
    bool has_guests = gmd_share_has_guest() || n_others > 0;
    if (has_guests ? version == UNDECIDED : !handle) {
        gmd_share_lock();
        gmd_activity_yield();
        if (version == UNDECIDED) {
            if (!is_made_for_v2_guest && !allows_others)
                renew();
            version = V2;
        }
        gmd_share_unlock();
    }
    return gmd_share_is_guest(handle) ? gmd_share_subscriber() : handle;
}

static CUptiResult subscribe_other(const struct request *request)
{
    CUptiResult result = call_cupti(request);
    n_others += result == CUPTI_SUCCESS;
    return result;
}

static CUptiResult subscribe_for_guest(const struct request *request)
{
    bool may_use_v2 = request->is_v2 && gmd_cupti_has_v2();

    if (may_use_v2)
        gmd_activity_yield();
    bool was_subscribed = gmd_share_subscriber() != NULL;
    unsubscribe();
    CUptiResult result = subscribe(request->is_v2, request->params);
    if (result == CUPTI_SUCCESS)
        is_made_for_v2_guest = may_use_v2;
    else if (was_subscribed)
        subscribe_again();
    return result;
}

/* Answers as CUPTI would, and leaves our own subscription be. */
static CUptiResult offer_share(struct gmd_subscriber_params *params)
{
    bool is_taken =
        gmd_share_has_guest() || (version == V1 && gmd_subscriber_allows_others(params));

    if (params && params->holder && params->holder_bytes > 0) {
        memset(params->holder, 0, params->holder_bytes);
        if (gmd_share_has_guest() && !gmd_subscriber_allows_others(params))
            snprintf(params->holder, params->holder_bytes, "%s", guest_name);
    }
    return is_taken ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED : CUPTI_SUCCESS;
}

static CUptiResult admit(const struct request *request)
{
    if (!gmd_share_is_active() || !request->out)
        return call_cupti(request);

    gmd_share_lock();
    /* CUPTI keeps the subscriber of our V1 calls, and would name it or even hand it out. */
    if (gmd_share_is_joined() && gmd_share_has_guest() && !allows_others)
        return unlock_with(offer_share(request->params));

    bool is_ours =
        gmd_share_is_joined() && gmd_share_subscriber() && !is_made_for_v2_guest && !allows_others;
    if (!is_ours && (gmd_share_subscriber() || n_others > 0))
        return unlock_with(subscribe_other(request));

    bool needs_own = request->is_v2 && gmd_cupti_has_v2() && version != V1;
    CUptiResult result =
        is_ours && !needs_own ? offer_share(request->params) : subscribe_for_guest(request);
    if (result != CUPTI_SUCCESS)
        return unlock_with(result);

    const char *name = request->params ? request->params->name : NULL;
    snprintf(guest_name, sizeof(guest_name), "CUPTI for %s", name ? name : "<not provided>");
    gmd_job_log("a profiler in the job subscribes to CUPTI");
    gmd_share_add_guest(request->callback, request->data);
    *request->out = gmd_share_subscriber();
    return unlock_with(CUPTI_SUCCESS);
}

CUptiResult gmd_guest_subscribe(CUpti_SubscriberHandle *out, CUpti_CallbackFunc callback,
                                void *data)
{
    return admit(&(struct request){out, callback, data, false, NULL});
}

CUptiResult gmd_guest_subscribe_v2(CUpti_SubscriberHandle *out, CUpti_CallbackFunc callback,
                                   void *data, struct gmd_subscriber_params *params)
{
    return admit(&(struct request){out, callback, data, true, params});
}

static void forget_version(void)
{
    if (gmd_share_has_guest() || n_others > 0)
        return;
    if (version == V2)
        gmd_activity_forget_guest_kinds();
    version = UNDECIDED;
}

/* Ends the shared guest's subscription, if there is one. */
static CUptiResult dismiss(void)
{
    CUptiResult result = CUPTI_SUCCESS;
    bool is_joined = gmd_share_is_joined();
    bool is_real = !is_joined || is_made_for_v2_guest || allows_others || version == V2;

    if (is_real && is_joined)
        gmd_activity_yield();
    if (is_real)
        result = unsubscribe();
    if (gmd_share_has_guest())
        gmd_share_remove_guest();
    if (is_real && is_joined)
        subscribe_again();
    forget_version();
    return result;
}

CUptiResult gmd_guest_unsubscribe(CUpti_SubscriberHandle handle)
{
    if (!gmd_share_is_active())
        return gmd_cupti.cuptiUnsubscribe(handle);

    gmd_share_lock();
    if (gmd_share_is_guest(handle))
        return unlock_with(dismiss());
    if (handle && handle == gmd_share_subscriber())
        return unlock_with(CUPTI_ERROR_INVALID_PARAMETER);

    CUptiResult result = gmd_cupti.cuptiUnsubscribe(handle);
    if (result != CUPTI_SUCCESS)
        return unlock_with(result);
    n_others -= n_others > 0;
    if (!gmd_share_has_guest() && n_others == 0 && (allows_others || !gmd_share_subscriber())) {
        renew();
        forget_version();
    }
    return unlock_with(result);
}

/* Without the lock, as CUPTI may wait in there for other threads that finalise it too. */
static CUptiResult finalize_for_real(void)
{
    n_finalizing++;
    gmd_share_unlock();
    CUptiResult result = gmd_cupti.cuptiFinalize();
    gmd_share_lock();
    n_finalizing--;

    if (result == CUPTI_SUCCESS) {
        gmd_share_set_subscriber(NULL);
        gmd_share_remove_guest();
        gmd_activity_forget_guest();
        is_made_for_v2_guest = allows_others = false;
        n_others = 0;
        version = UNDECIDED;
    }
    return result;
}

CUptiResult gmd_guest_finalize(void)
{
    if (!gmd_share_is_active())
        return gmd_cupti.cuptiFinalize();

    gmd_share_lock();
    if (!gmd_share_is_joined())
        return unlock_with(finalize_for_real());

    gmd_job_log("the job's profiler finalises CUPTI, which stays up for us");
    gmd_activity_end_guest_records(version == V2);
    dismiss();
    gmd_cupti_clock_restore(); /* The next profiler expects CUPTI's own. */
    return unlock_with(CUPTI_SUCCESS);
}
