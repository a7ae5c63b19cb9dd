#include "counters/collector/gpu_session.h"

#include <errno.h>
#include <stdlib.h>

#include "common/common.h"
#include "common/host_memory.h"
#include "common/job_log.h"
#include "common/units.h"
#include "counters/collector/collector.h"

static _Thread_local bool is_taken_here;
static _Atomic bool is_exiting;

static void note_exit(void)
{
    is_exiting = true;
}

/* Only now are the libraries loaded whose destructors it has to run before. */
static void watch_for_exit(void)
{
    atexit(note_exit);
}

void gmd_gpu_session_init(struct gmd_gpu_session *gpu, struct gmd_collector *collector,
                          uint32_t device, const char *metrics)
{
    *gpu = (struct gmd_gpu_session){
        .collector = collector,
        .gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .session = {.api = &collector->api, .metrics = metrics, .device = device},
    };
}

void gmd_gpu_session_deinit(struct gmd_gpu_session *gpu)
{
    if (!is_exiting)
        gmd_session_deinit(&gpu->session);
}

static void tell_busy(const struct gmd_gpu_session *gpu, bool is_busy)
{
    if (gpu->collector->hooks->on_busy)
        gpu->collector->hooks->on_busy(gpu->session.device, is_busy);
}

void gmd_gpu_session_take(struct gmd_gpu_session *gpu)
{
    pthread_mutex_lock(&gpu->lock);
    is_taken_here = true;
    tell_busy(gpu, true);

    /* In any other mode the profiler's calls would invalidate a capture on another GPU. */
    gpu->mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    gmd_driver.cuThreadExchangeStreamCaptureMode(&gpu->mode);
}

void gmd_gpu_session_give(struct gmd_gpu_session *gpu)
{
    gmd_driver.cuThreadExchangeStreamCaptureMode(&gpu->mode);
    tell_busy(gpu, false);
    is_taken_here = false;
    pthread_mutex_unlock(&gpu->lock);
}

/* A copy that is still under way on another stream would be undone by the replay. */
static bool drain(const struct gmd_gpu_session *gpu, CUcontext context)
{
    if (gmd_driver.cuCtxPushCurrent(context) != CUDA_SUCCESS)
        return false;
    CUresult result = gpu->collector->api.synchronize();
    gmd_driver.cuCtxPopCurrent(&context);
    return result == CUDA_SUCCESS;
}

int gmd_gpu_session_open(struct gmd_gpu_session *gpu, CUcontext context, struct gmd_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct gmd_collector *collector = gpu->collector;

    /* Counted before the look, so that whoever ends the counters either sees it or is seen. */
    CUcontext before = atomic_exchange(&gpu->context, context);
    collector->n_taken += before == NULL;
    if (collector->is_over || is_exiting || !drain(gpu, context)) {
        gmd_gpu_session_close(gpu);
        return -EAGAIN;
    }

    int r = gmd_session_open(&gpu->session, context, error);
    if (r < 0) {
        gmd_gpu_session_close(gpu);
        return r;
    }
    pthread_once(&once, watch_for_exit);

    uint32_t n_passes = (uint32_t)gpu->session.plan->n_passes;
    for (uint32_t most = collector->n_passes; most < n_passes;)
        if (atomic_compare_exchange_weak(&collector->n_passes, &most, n_passes))
            break;
    if (before != context)
        gmd_job_log("took the counters of GPU %u, a %s; %u passes", gpu->session.device,
                    gmd_catalogue_chip(gpu->session.catalogue), n_passes);
    return 0;
}

int gmd_gpu_session_check_room(const struct gmd_gpu_session *gpu, struct gmd_error *error)
{
    const struct gmd_collector *collector = gpu->collector;
    CUcontext context = gpu->context;
    size_t free_bytes = 0;
    size_t total_bytes = 0;

    if (gmd_driver.cuCtxPushCurrent(context) != CUDA_SUCCESS)
        return 0;
    collector->api.get_memory(&free_bytes, &total_bytes);
    gmd_driver.cuCtxPopCurrent(&context);

    uint64_t held_bytes = total_bytes - free_bytes;
    if (held_bytes <= free_bytes)
        return 0;
    uint64_t spare_bytes = gmd_host_memory_room("/proc", "/sys/fs/cgroup") / 4 * 3;
    if (held_bytes > free_bytes + spare_bytes && collector->hooks->find_held_bytes) {
        uint64_t own_bytes = collector->hooks->find_held_bytes(gpu->session.device);
        held_bytes = GMD_MIN(held_bytes, own_bytes);
    }
    if (held_bytes <= free_bytes + spare_bytes)
        return 0;
    return GMD_FAIL(error, -ENOMEM,
                    "a replay would copy up to %s of GPU memory to the host, which can "
                    "spare %s; ask for metrics that take one pass, or leave more of the "
                    "GPU free",
                    gmd_format_size((int64_t)(held_bytes - free_bytes)).text,
                    gmd_format_size((int64_t)spare_bytes).text);
}

void gmd_gpu_session_close(struct gmd_gpu_session *gpu)
{
    if (!is_exiting)
        gmd_session_close(&gpu->session);
    gpu->collector->n_taken -= atomic_exchange(&gpu->context, NULL) != NULL;
}

void gmd_gpu_session_take_and_close(struct gmd_gpu_session *gpu, CUcontext only_in)
{
    if (!gpu->context)
        return;
    gmd_gpu_session_take(gpu);
    if (!only_in || gpu->context == only_in)
        gmd_gpu_session_close(gpu);
    gmd_gpu_session_give(gpu);
}

bool gmd_gpu_session_is_taken_here(void)
{
    return is_taken_here;
}

bool gmd_gpu_sessions_are_abandoned(void)
{
    return is_exiting;
}
