/*
 * An injector of nothing but the CUPTI code, with counters in place of the record queue. Its thread
 * reads one letter at a time from the socket GMD_TEST_CONTROL, and answers each with a line.
 */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cuda/launch.h"
#include "injector/base/base.h"
#include "injector/cupti/activity.h"
#include "injector/cupti/activity_queue.h"
#include "injector/cupti/clock.h"
#include "injector/cupti/cupti.h"
#include "injector/cupti/launch_places.h"

static int control;
static _Atomic long n_launches;
static _Atomic long n_frees;
static _Atomic long n_unpaired; /* Entries with no exit, and exits with no entry. */
static _Atomic long n_kernels;  /* Whose times are right. */
static _Atomic Gmd__KernelState kernel_state;

void gmd_activity_queue_add(uint8_t *buffer, size_t valid_bytes)
{
    for (CUpti_Activity *record = NULL;
         gmd_cupti.cuptiActivityGetNextRecord(buffer, valid_bytes, &record) == CUPTI_SUCCESS;) {
        uint64_t end_ns = ((CUpti_ActivityKernel9 *)record)->end + gmd_cupti_clock_offset_ns();
        n_kernels += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL &&
                     llabs((long long)(gmd_now_ns() - end_ns)) < 60 * (long long)GMD_SECOND;
    }
}

void gmd_activity_queue_set_state(Gmd__KernelState state)
{
    kernel_state = state;
}

void gmd_activity_queue_mark_incomplete(const char *reason)
{
    gmd_job_log("%s", reason);
}

void gmd_activity_queue_count_dropped(uint64_t n_records)
{
    n_kernels -= (long)n_records;
}

void gmd_activity_queue_claim(uint32_t correlation_id)
{
    (void)correlation_id;
}

void gmd_activity_queue_forget_claims(void)
{
}

void gmd_launch_places_set_recording(bool is_recording)
{
    (void)is_recording;
}

static void on_launch(const struct gmd_launch *launch)
{
    n_launches += launch->is_exit;
}

static void on_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    static _Thread_local bool is_inside;
    const CUpti_CallbackData *call = data;

    if (domain != CUPTI_CB_DOMAIN_DRIVER_API)
        return;
    if (id != CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2) {
        gmd_launch_dispatch(id, call);
        return;
    }
    n_unpaired += is_inside != (call->callbackSite == CUPTI_API_EXIT);
    is_inside = call->callbackSite == CUPTI_API_ENTER;
    n_frees += is_inside;
    if (is_inside)
        usleep(200); /* So that the thread spends most of its time inside the call. */
}

static const char *start(void)
{
    bool was_started = gmd_cupti_is_started();
    const char *refusal = gmd_cupti_start();

    if (!refusal && !was_started)
        gmd_activity_init(true);
    return refusal ? refusal : "started";
}

/* One turn of the prober. Answers whether we record, and what we have counted since the last. */
static void take_turn(void)
{
    gmd_activity_flush();
    gmd_activity_steer(true);
    dprintf(control, "%d %ld %ld\n", kernel_state == GMD__KERNEL_STATE__KERNEL_STATE_ON,
            atomic_exchange(&n_launches, 0), atomic_exchange(&n_kernels, 0));
}

static void serve(void)
{
    for (char letter; read(control, &letter, 1) == 1;) {
        if (letter == 's')
            dprintf(control, "%s\n", start());
        else if (letter == 't')
            take_turn();
        else if (letter == 'f')
            dprintf(control, "%ld %ld\n", atomic_exchange(&n_frees, 0), (long)n_unpaired);
        else
            dprintf(control, "%s\n",
                    dlopen(getenv("GMD_TEST_OPEN"), RTLD_LAZY) ? "opened" : "not found");
    }
}

__attribute__((visibility("default"))) int InitializeInjection(void);

int InitializeInjection(void)
{
    const char *descriptor = getenv("GMD_TEST_CONTROL");

    gmd_host_init();
    if (!descriptor || gmd_host_claim() < 0 || gmd_driver_init())
        return 0;
    control = (int)strtol(descriptor, NULL, 10);
    gmd_cupti_prepare(on_callback);
    gmd_launch_listen(GMD_LISTENER_THROTTLE, on_launch);
    gmd_share_enable(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2);
    return gmd_host_start_thread("late-injector", serve) == 0;
}
