#include "injector/cupti/v1_threads.h"

#include <pthread.h>
#include <signal.h>

#include "injector/base/base.h"
#include "injector/cupti/share.h"

struct call {
    gmd_switch_v2_fn *function;
    CUpti_SubscriberHandle handle;
    CUpti_ActivityKind kind;
    void *config;
    CUptiResult result;
};

static _Thread_local bool was_used_by_us;
static _Thread_local bool was_used_by_guest;

CUptiResult gmd_v1_threads_switch(CUpti_ActivityKind kind, bool enable)
{
    was_used_by_us = true;
    return enable ? gmd_cupti.cuptiActivityEnable(kind) : gmd_cupti.cuptiActivityDisable(kind);
}

void gmd_v1_threads_note_guest(CUpti_ActivityKind kind)
{
    /* Our counters library pauses the injector with this kind, which no profiler uses alone. */
    if (kind == CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION)
        was_used_by_us = true;
    else
        was_used_by_guest = true;
}

static void *make_call(void *argument)
{
    struct call *call = argument;
    call->result = call->function(call->handle, call->kind, call->config);
    return NULL;
}

/* False if there is no thread to be had. */
static bool call_on_new_thread(struct call *call)
{
    sigset_t all;
    sigset_t signals_before;
    pthread_t thread;
    int cancel_before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &signals_before);
    int r = pthread_create(&thread, NULL, make_call, call);
    pthread_sigmask(SIG_SETMASK, &signals_before, NULL);
    if (r != 0)
        return false;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_before);
    pthread_join(thread, NULL);
    gmd_job_log("a profiler's V2 call for kind %d was made on a new thread: %d", call->kind,
                call->result);
    pthread_setcancelstate(cancel_before, NULL);
    return true;
}

CUptiResult gmd_v1_threads_switch_v2(gmd_switch_v2_fn *function, CUpti_SubscriberHandle handle,
                                     CUpti_ActivityKind kind, void *config)
{
    struct call call = {function, handle, kind, config, CUPTI_SUCCESS};
    bool must_move = was_used_by_us && !was_used_by_guest && gmd_share_is_active();

    /* The new thread might wait for ever for a lock that this one holds. */
    if (!must_move || gmd_share_may_hold_driver_locks() || !call_on_new_thread(&call))
        make_call(&call);
    return call.result;
}
