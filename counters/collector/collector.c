#include "counters/collector/collector.h"

#include <errno.h>

#include "common/common.h"
#include "common/wakeup.h"
#include "counters/collector/callbacks.h"
#include "counters/collector/watch.h"

static struct gmd_collector *_Atomic running;
static _Atomic uint64_t n_inside; /* Threads that may be using it. */

struct gmd_collector *gmd_collector_join(void)
{
    if (!running)
        return NULL;
    n_inside++;
    struct gmd_collector *collector = running;
    n_inside -= collector == NULL;
    return collector;
}

static void conclude_if_over(struct gmd_collector *collector)
{
    struct gmd_collector *expected = collector;
    if (collector->is_over && collector->n_taken == 0 &&
        atomic_compare_exchange_strong(&running, &expected, NULL) && collector->hooks->on_over)
        collector->hooks->on_over();
}

void gmd_collector_leave(struct gmd_collector *collector)
{
    conclude_if_over(collector);
    n_inside--;
}

void gmd_collector_give_up(struct gmd_collector *collector, int code, const char *message)
{
    if (!atomic_exchange(&collector->is_over, true))
        collector->hooks->on_problem(collector, code, message);
    conclude_if_over(collector);
}

struct gmd_gpu_session *gmd_collector_find_gpu_session(struct gmd_collector *collector,
                                                       CUcontext context)
{
    uint32_t device = UINT32_MAX;
    if (context)
        gmd_cupti.cuptiGetDeviceId(context, &device);
    return device < GMD_COUNT(collector->gpus) ? &collector->gpus[device] : NULL;
}

void gmd_collector_close_gpu_sessions(struct gmd_collector *collector)
{
    for (size_t i = 0; i < GMD_COUNT(collector->gpus); i++)
        gmd_gpu_session_take_and_close(&collector->gpus[i], NULL);
    conclude_if_over(collector);
}

void gmd_collector_forget_context(CUcontext context)
{
    struct gmd_collector *collector = gmd_gpu_session_is_taken_here() ? NULL : gmd_collector_join();
    if (!collector)
        return;

    gmd_collectives_forget(&collector->collectives, context);
    for (size_t i = 0; i < GMD_COUNT(collector->gpus); i++)
        if (collector->gpus[i].context == context)
            gmd_gpu_session_take_and_close(&collector->gpus[i], context);
    gmd_collector_leave(collector);
}

int gmd_collector_init(struct gmd_collector *collector, const char *metrics, const char *pattern,
                       struct gmd_error *error)
{
    struct gmd_metric_plan *names = NULL;

    for (uint32_t i = 0; i < GMD_COUNT(collector->gpus); i++)
        gmd_gpu_session_init(&collector->gpus[i], collector, i, metrics);
    gmd_collectives_init(&collector->collectives, &collector->api);
    int r = gmd_filter_init(&collector->filter, pattern, error);
    if (r == 0)
        r = gmd_metric_plan_new(&names, NULL, metrics, error);
    gmd_metric_plan_free(names);
    return r < 0 ? r : gmd_profiler_api_init(&collector->api, error);
}

void gmd_collector_deinit(struct gmd_collector *collector)
{
    for (size_t i = 0; i < GMD_COUNT(collector->gpus); i++)
        gmd_gpu_session_deinit(&collector->gpus[i]);
    gmd_filter_deinit(&collector->filter);
}

int gmd_collector_prepare(struct gmd_collector *collector, struct gmd_error *error)
{
    CUcontext context = NULL;

    collector->is_over = false;
    collector->causes_told = 0;
    collector->api.get_context(&context);
    struct gmd_gpu_session *gpu = gmd_collector_find_gpu_session(collector, context);
    if (!gpu)
        return 0;

    gmd_gpu_session_take(gpu);
    int r = gmd_gpu_session_open(gpu, context, error);
    gmd_gpu_session_give(gpu);
    return r == -EAGAIN ? GMD_FAIL(error, -EIO, "earlier work in the context has failed") : r;
}

int gmd_collector_start(struct gmd_collector *collector, struct gmd_error *error)
{
    CUptiResult result = gmd_watch_enable(&collector->api);
    if (result != CUPTI_SUCCESS)
        return gmd_profiler_api_explain(result, "watch the job's calls", error);

    collector->n_captures = 0;
    running = collector;
    return 0;
}

void gmd_collector_stop(struct gmd_collector *collector)
{
    /* Other threads' calls must still wait their turn until the last replay has ended. */
    collector->is_over = true;
    gmd_collector_close_gpu_sessions(collector);
    running = NULL;
    while (n_inside > 0)
        gmd_sleep_ns(GMD_MS);
    gmd_collectives_clear(&collector->collectives);
}
