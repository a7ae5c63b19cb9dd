#include "injector/counters/lane.h"

#include <errno.h>
#include <stdlib.h>

#include "common/array.h"
#include "common/host_memory.h"
#include "common/units.h"
#include "injector/counters/collector.h"
#include "injector/host.h"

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

void gmd_lane_init(struct gmd_lane *lane, struct gmd_collector *collector, uint32_t device,
                   const char *metrics)
{
    *lane = (struct gmd_lane){
        .collector = collector,
        .gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .session = {.nvidia = &collector->nvidia, .metrics = metrics, .device = device},
    };
}

void gmd_lane_deinit(struct gmd_lane *lane)
{
    if (!is_exiting)
        gmd_session_deinit(&lane->session);
}

static void tell_busy(const struct gmd_lane *lane, bool is_busy)
{
    if (lane->collector->hooks->on_busy)
        lane->collector->hooks->on_busy(lane->session.device, is_busy);
}

void gmd_lane_take(struct gmd_lane *lane)
{
    pthread_mutex_lock(&lane->lock);
    is_taken_here = true;
    tell_busy(lane, true);

    /* In any other mode the profiler's calls would invalidate a capture on another GPU. */
    lane->mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    gmd_driver.cuThreadExchangeStreamCaptureMode(&lane->mode);
}

void gmd_lane_give(struct gmd_lane *lane)
{
    gmd_driver.cuThreadExchangeStreamCaptureMode(&lane->mode);
    tell_busy(lane, false);
    is_taken_here = false;
    pthread_mutex_unlock(&lane->lock);
}

/* A copy that is still under way on another stream would be undone by the replay. */
static bool drain(const struct gmd_lane *lane, CUcontext context)
{
    if (gmd_driver.cuCtxPushCurrent(context) != CUDA_SUCCESS)
        return false;
    CUresult result = lane->collector->nvidia.synchronize();
    gmd_driver.cuCtxPopCurrent(&context);
    return result == CUDA_SUCCESS;
}

int gmd_lane_open(struct gmd_lane *lane, CUcontext context, struct gmd_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct gmd_collector *collector = lane->collector;

    /* Counted before the look, so that whoever ends the counters either sees it or is seen. */
    CUcontext before = atomic_exchange(&lane->context, context);
    collector->n_taken += before == NULL;
    if (collector->is_over || is_exiting || !drain(lane, context)) {
        gmd_lane_close(lane);
        return -EAGAIN;
    }

    int r = gmd_session_open(&lane->session, context, error);
    if (r < 0) {
        gmd_lane_close(lane);
        return r;
    }
    pthread_once(&once, watch_for_exit);

    uint32_t n_passes = (uint32_t)lane->session.plan->n_passes;
    for (uint32_t most = collector->n_passes; most < n_passes;)
        if (atomic_compare_exchange_weak(&collector->n_passes, &most, n_passes))
            break;
    if (before != context)
        gmd_log("took the counters of GPU %u, a %s; %u passes", lane->session.device,
                gmd_catalogue_chip(lane->session.catalogue), n_passes);
    return 0;
}

int gmd_lane_check_room(const struct gmd_lane *lane, struct gmd_error *error)
{
    const struct gmd_collector *collector = lane->collector;
    CUcontext context = lane->context;
    size_t free_bytes = 0;
    size_t total_bytes = 0;

    if (gmd_driver.cuCtxPushCurrent(context) != CUDA_SUCCESS)
        return 0;
    collector->nvidia.get_memory(&free_bytes, &total_bytes);
    gmd_driver.cuCtxPopCurrent(&context);

    uint64_t held_bytes = total_bytes - free_bytes;
    if (held_bytes <= free_bytes)
        return 0;
    uint64_t spare_bytes = gmd_host_memory_room("/proc", "/sys/fs/cgroup") / 4 * 3;
    if (held_bytes > free_bytes + spare_bytes && collector->hooks->find_held_bytes) {
        uint64_t own_bytes = collector->hooks->find_held_bytes(lane->session.device);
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

void gmd_lane_close(struct gmd_lane *lane)
{
    if (!is_exiting)
        gmd_session_close(&lane->session);
    lane->collector->n_taken -= atomic_exchange(&lane->context, NULL) != NULL;
}

void gmd_lane_take_and_close(struct gmd_lane *lane, CUcontext only_in)
{
    if (!lane->context)
        return;
    gmd_lane_take(lane);
    if (!only_in || lane->context == only_in)
        gmd_lane_close(lane);
    gmd_lane_give(lane);
}

bool gmd_lane_is_taken_here(void)
{
    return is_taken_here;
}

bool gmd_lanes_are_abandoned(void)
{
    return is_exiting;
}
