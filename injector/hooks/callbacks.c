#include "injector/hooks/callbacks.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "common/units.h"
#include "cuda/launch.h"
#include "injector/base/base.h"
#include "injector/base/gpus.h"
#include "injector/calls/calls.h"
#include "injector/cupti/activity_queue.h"
#include "injector/cupti/cupti.h"
#include "injector/limits/limits.h"

#define N_IDS 2048U
#define FIRST_NEWER_ID 700U /* CUPTI 12.1 refuses these, and its jobs do not make such calls. */
#define MAX_DEPTH 4U

/* Every sample makes this call, so its callbacks show that ours still come. */
#define HEARTBEAT_ID CUPTI_DRIVER_TRACE_CBID_cuDeviceGetGraphMemAttribute

static const CUpti_CallbackId cupti_ids[] = {
#define CALL(name, cupti_id, ...) cupti_id,
#include "injector/calls/list.h"
#undef CALL
};

static uint8_t call_numbers[N_IDS]; /* One more than the gmd_call_id, or 0. */
_Static_assert(GMD_N_CALLS < UINT8_MAX, "call_numbers is too narrow");
static _Atomic uint64_t n_heartbeats;

static _Thread_local struct thread {
    bool is_hearing; /* A signal handler that calls CUDA must not take our locks again. */
    unsigned depth;
    struct open_call {
        struct gmd_call call;
        CUpti_CallbackId id;
        CUresult refusal;
        void *result_pointer; /* Of a call that is refused. */
    } open[MAX_DEPTH];
} this_thread;

/*
 * A callback cannot keep the call from the driver. With its result pointer, the first argument,
 * cleared, the driver fails it at once and allocates nothing. The error is changed at the exit.
 */
static void spoil(struct open_call *open, const CUpti_CallbackData *data)
{
    memcpy(&open->result_pointer, data->functionParams, sizeof(void *));
    memset((void *)data->functionParams, 0, sizeof(void *));
}

static void overrule(const struct open_call *open, const CUpti_CallbackData *data)
{
    CUresult *result = data->functionReturnValue;

    memcpy((void *)data->functionParams, &open->result_pointer, sizeof(void *));
    if (*result == CUDA_SUCCESS)
        gmd_limits_note_refusal_failed();
    else if (*result == CUDA_ERROR_INVALID_VALUE)
        *result = open->refusal;
}

static void on_entry(struct thread *thread, CUpti_CallbackId id, const CUpti_CallbackData *data)
{
    if (thread->depth == MAX_DEPTH) {
        gmd_ledger_mark_incomplete("driver calls were nested too deeply to follow");
        return;
    }

    struct open_call *open = &thread->open[thread->depth++];
    enum gmd_call_id call = call_numbers[id] - 1;
    open->id = id;
    gmd_call_pass_over(&open->call);
    if (!gmd_host_on_own_thread())
        open->refusal = gmd_call_enter(&open->call, call, data->functionParams);
    else /* See try_refusal. */
        open->refusal = call == GMD_CALL_cuMemCreate ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
    if (open->refusal != CUDA_SUCCESS)
        spoil(open, data);
}

static void on_return(struct thread *thread, CUpti_CallbackId id, const CUpti_CallbackData *data)
{
    if (thread->depth == 0 || thread->open[thread->depth - 1].id != id)
        return;

    struct open_call *open = &thread->open[--thread->depth];
    if (open->refusal != CUDA_SUCCESS)
        overrule(open, data);
    open->call.params = data->functionParams;
    gmd_call_leave(&open->call, call_numbers[id] - 1, *(const CUresult *)data->functionReturnValue);
}

/* A launch may be made to wait by a listener, which must not fall between its timer's events. */
static void hear(struct thread *thread, CUpti_CallbackId id, const CUpti_CallbackData *data)
{
    bool is_traced = id < N_IDS && call_numbers[id] != 0;

    if (is_traced && data->callbackSite == CUPTI_API_EXIT)
        on_return(thread, id, data);
    gmd_launch_dispatch(id, data);
    if (is_traced && data->callbackSite == CUPTI_API_ENTER)
        on_entry(thread, id, data);
    if (id == HEARTBEAT_ID)
        n_heartbeats++;
}

void gmd_callbacks_hear(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    int saved_errno = errno;
    struct thread *thread = &this_thread;

    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && gmd_host_is_claimed() && !thread->is_hearing) {
        thread->is_hearing = true;
        hear(thread, id, data);
        thread->is_hearing = false;
    }
    errno = saved_errno;
}

const char *gmd_callbacks_start(void)
{
    static char reason[200];

    const char *refusal = gmd_cupti_start();
    if (refusal)
        return refusal;

    gmd_launch_keep_callbacks();
    CUptiResult result = gmd_share_enable(CUPTI_CB_DOMAIN_DRIVER_API, HEARTBEAT_ID);
    for (size_t call = 0; result == CUPTI_SUCCESS && call < GMD_N_CALLS; call++) {
        call_numbers[cupti_ids[call]] = (uint8_t)(call + 1);
        result = gmd_share_enable(CUPTI_CB_DOMAIN_DRIVER_API, cupti_ids[call]);
        if (cupti_ids[call] >= FIRST_NEWER_ID)
            result = CUPTI_SUCCESS;
    }
    gmd_cupti.cuptiGetLastError();
    if (result == CUPTI_SUCCESS)
        return NULL;

    gmd_share_unsubscribe();
    snprintf(reason, sizeof(reason), "tracing could not start (%s)", gmd_cupti_describe(result));
    return reason;
}

/* Under a memory limit, tries once whether this driver can be made to refuse. */
static void try_refusal(void)
{
    static bool is_done;
    CUstreamCaptureMode mode;

    if (is_done || !gmd_limits_has_memory() || !gmd_driver_relax(&mode))
        return;

    /* This call needs no context, and is always refused on the injector's own threads. */
    CUmemGenericAllocationHandle handle = 0;
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gmd_gpus_get(1)->ordinal}};
    CUresult result = gmd_driver.cuMemCreate(&handle, 2 * GMD_MIB, &properties, 0);
    if (result == CUDA_SUCCESS)
        gmd_driver.cuMemRelease(handle);
    gmd_driver_unrelax(mode);

    is_done = result != CUDA_ERROR_DEINITIALIZED;
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        gmd_job_log("checked that allocations can be refused");
    else if (result == CUDA_SUCCESS)
        gmd_limits_note_refusal_failed();
    else if (is_done)
        gmd_job_say(
            "the memory limit may not work as it should: a trial allocation that was refused "
            "gave error %d, not out of memory",
            result);
}

/* They stop if a tool that got past the redirect finalises CUPTI. */
const char *gmd_callbacks_check(void)
{
    static const char reason[] = "another tool in the job switched CUPTI's callbacks off";
    static uint64_t n_seen;

    try_refusal();
    bool have_stopped = n_seen > 0 && n_heartbeats == n_seen;
    n_seen = n_heartbeats;
    if (have_stopped)
        gmd_activity_queue_mark_incomplete(reason);
    return have_stopped ? reason : NULL;
}
