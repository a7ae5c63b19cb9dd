#include "counters/collector/sharing.h"

#include <stdatomic.h>

#include "common/units.h"
#include "common/wakeup.h"
#include "counters/collector/sharing_calls.h"
#include "counters/collector/watch.h"
#include "cuda/cuda.h"
#include "cuda/cupti.h"
#include "proto/proto.h"

static const struct gmd_sharing_call *_Atomic calls[GMD_WATCH_N_IDS];

static const char *_Atomic cause;
static const char *_Atomic pending_cause; /* That of the last of the n_pending calls. */
static _Atomic uint64_t n_pending;        /* Calls under way that share memory if they succeed. */
static _Atomic uint64_t n_replays;

static _Atomic uint32_t first_gpu = UINT32_MAX;
static _Atomic bool has_several_gpus;
static _Atomic bool has_managed_memory;
static _Atomic bool has_missed_calls;

static _Thread_local CUpti_CallbackId pending_id; /* 0 if this thread is in no such call. */

static void wait_for_replays(void)
{
    while (n_replays > 0)
        gmd_sleep_ns(GMD_MS);
}

static void share(const char *how)
{
    const char *none = NULL;
    atomic_compare_exchange_strong(&cause, &none, how);
}

/* Every GPU can write managed memory, with no call that allows it. */
static void check_managed_memory(void)
{
    if (has_managed_memory && has_several_gpus)
        share("managed memory on several GPUs");
}

static void add_gpu(uint32_t device)
{
    uint32_t first = UINT32_MAX;
    if (!atomic_compare_exchange_strong(&first_gpu, &first, device) && first != device)
        has_several_gpus = true;
}

bool gmd_sharing_watch(CUpti_CallbackId id, const char *name)
{
    const struct gmd_sharing_call *call = gmd_sharing_call_find(name);
    calls[id] = call;
    return call != NULL;
}

static bool shares(const struct gmd_sharing_call *call, const CUpti_CallbackData *data)
{
    if (call->kind == GMD_SHARING_BETWEEN_GPUS && !has_several_gpus)
        return false;
    return !call->test || call->test(data->functionParams);
}

void gmd_sharing_hear(CUpti_CallbackId id, const CUpti_CallbackData *data)
{
    const struct gmd_sharing_call *call = id < GMD_WATCH_N_IDS ? calls[id] : NULL;
    bool is_exit = data->callbackSite == CUPTI_API_EXIT;
    if (!call)
        return;

    if (cause) {
        wait_for_replays();
    } else if (call->kind == GMD_SHARING_MANAGED) {
        has_managed_memory = true;
        check_managed_memory();
    } else if (!is_exit && !pending_id && shares(call, data)) {
        pending_id = id;
        pending_cause = call->prefix;
        n_pending++;
        wait_for_replays();
    } else if (is_exit && id == pending_id) {
        /* A test that could not tell at the entry may be able to now. */
        CUresult result = *(const CUresult *)data->functionReturnValue;
        if ((result == CUDA_SUCCESS || result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) &&
            shares(call, data))
            share(call->prefix);
        pending_id = 0;
        n_pending--;
    }
}

void gmd_sharing_hear_context(CUcontext created)
{
    uint32_t device;
    if (gmd_cupti.cuptiGetDeviceId(created, &device) == CUPTI_SUCCESS)
        add_gpu(device);
    check_managed_memory();
}

void gmd_sharing_hear_launch(bool is_collective)
{
    if (is_collective && has_missed_calls)
        share("a collective kernel");
    if (cause)
        wait_for_replays();
}

void gmd_sharing_begin_late(void)
{
    CUcontext current = NULL;
    bool has_context = gmd_driver.cuCtxGetCurrent(&current) == CUDA_SUCCESS && current;
    if (has_context)
        gmd_sharing_hear_context(current);

    for (CUdevice device = 0; device < (CUdevice)GMD_GPUS_MAX; device++) {
        unsigned flags;
        int is_active;
        if (gmd_driver.cuDevicePrimaryCtxGetState(device, &flags, &is_active) != CUDA_SUCCESS)
            break;
        if (is_active)
            add_gpu((uint32_t)device);
        has_context |= is_active != 0;
    }

    /* The driver has no query for what is shared. */
    has_missed_calls |= has_context;
    if (has_context && has_several_gpus)
        share("several GPUs were in use before the counters were made");
}

bool gmd_sharing_has_missed_calls(void)
{
    return has_missed_calls;
}

const char *gmd_sharing_cause(void)
{
    return cause;
}

const char *gmd_sharing_begin_replay(void)
{
    /* Counted before the look, so that a call which shares either sees it or is seen. */
    n_replays++;
    bool is_pending = n_pending > 0;
    const char *found = cause;
    if (!found && is_pending)
        found = pending_cause;
    n_replays -= found != NULL;
    return found;
}

void gmd_sharing_end_replay(void)
{
    n_replays--;
}
