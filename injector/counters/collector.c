#include "injector/counters/collector.h"

#include <errno.h>
#include <string.h>

#include "common/array.h"
#include "injector/bell.h"
#include "injector/counters/watch.h"

#define MISSED "some launches were not measured, as "

static const char unnamed[] = "(unnamed)";
static struct gmd_collector *_Atomic running;
static _Atomic uint64_t n_inside; /* Threads that may be using it. */

/* The call that this thread is in. */
static _Thread_local struct call {
    struct gmd_collector *collector; /* NULL if there is none. */
    struct gmd_lane *lane;           /* Whose gate it holds, or NULL. */
    const char *name;
    uint32_t correlation_id;
    uint32_t depth; /* Of calls inside it that look the same. */
    bool is_leaving;
    bool is_chosen;
    bool is_measured; /* It has taken the lane, and the counters run. */
    uint64_t index;
} here;

static struct gmd_collector *join(void)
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

void gmd_collector_give_up(struct gmd_collector *collector, int code, const char *message)
{
    if (!atomic_exchange(&collector->is_over, true))
        collector->hooks->on_problem(collector, code, message);
    conclude_if_over(collector);
}

static void miss(struct gmd_collector *collector, const char *message)
{
    collector->n_failed++;
    if (!collector->is_over && !atomic_exchange(&collector->has_missed, true))
        collector->hooks->on_problem(collector, 0, message);
}

static struct gmd_lane *find_lane(struct gmd_collector *collector, CUcontext context)
{
    uint32_t device = UINT32_MAX;
    if (context)
        gmd_cupti.cuptiGetDeviceId(context, &device);
    return device < GMD_COUNT(collector->lanes) ? &collector->lanes[device] : NULL;
}

static void close_lane(struct gmd_lane *lane, CUcontext only_in)
{
    if (!lane->context)
        return;
    gmd_lane_take(lane);
    if (!only_in || lane->context == only_in)
        gmd_lane_close(lane);
    gmd_lane_give(lane);
}

static void close_lanes(struct gmd_collector *collector)
{
    for (size_t i = 0; i < GMD_COUNT(collector->lanes); i++)
        close_lane(&collector->lanes[i], NULL);
}

static bool enter(const CUpti_CallbackData *data)
{
    here = (struct call){
        .collector = join(), .name = data->functionName, .correlation_id = data->correlationId};
    return here.collector != NULL;
}

static void leave(void)
{
    struct gmd_collector *collector = here.collector;

    if (here.is_chosen && ++collector->n_settled == collector->n_to_measure)
        collector->is_over = true;
    if (here.is_chosen && collector->is_over && collector->n_captures == 0)
        close_lane(here.lane, NULL);
    if (here.lane)
        pthread_rwlock_unlock(&here.lane->gate);
    conclude_if_over(collector);
    here = (struct call){0};
    n_inside--;
}

const char *gmd_collector_symbol(const struct gmd_collector *collector,
                                 const struct gmd_launch *launch)
{
    const char *name = launch->data->symbolName;
    if (!name)
        name = gmd_nvidia_name(&collector->nvidia, launch->function);
    return name ? name : unnamed;
}

static bool choose(struct gmd_collector *collector, const struct gmd_launch *launch)
{
    if (collector->is_over || gmd_lanes_are_abandoned())
        return false;

    /* A launch on several devices at once is a collective too. */
    enum gmd_verdict verdict =
        launch->function
            ? gmd_filter_judge(&collector->filter, gmd_collector_symbol(collector, launch))
            : GMD_VERDICT_COLLECTIVE;
    if (verdict == GMD_VERDICT_COLLECTIVE && collector->n_matched >= collector->n_to_skip)
        ++*(launch->graph ? &collector->n_skipped_graphs : &collector->n_skipped_collectives);
    if (verdict != GMD_VERDICT_WANTED)
        return false;

    here.index = collector->n_matched++;
    return here.index >= collector->n_to_skip &&
           (!collector->n_to_measure ||
            here.index - collector->n_to_skip < collector->n_to_measure);
}

static void begin_measuring(struct gmd_collector *collector, CUcontext context)
{
    struct gmd_metric_error error;

    gmd_lane_take(here.lane);
    int r = gmd_lane_open(here.lane, context, &error);
    if (r == 0)
        r = gmd_lane_check_room(here.lane, &error);
    if (r == 0)
        r = gmd_session_begin(&here.lane->session, &error);
    here.is_measured = r == 0;
    if (r == 0)
        return;

    gmd_lane_close(here.lane);
    gmd_lane_give(here.lane);
    if (r != -EAGAIN)
        gmd_collector_give_up(collector, r, error.message);
    else
        miss(collector, MISSED "earlier work in their context had failed; mend that error first");
}

/* With no launch, the values are thrown away. */
static void end_measuring(struct gmd_collector *collector, const struct gmd_launch *launch)
{
    struct gmd_metric_error error;
    bool has_run = launch && *(const CUresult *)launch->data->functionReturnValue == CUDA_SUCCESS;

    int r = gmd_lanes_are_abandoned() ? -ENODATA : gmd_session_end(&here.lane->session, &error);
    if (r == 0 && has_run)
        collector->hooks->on_values(collector, launch, here.index, &here.lane->session);
    if (r < 0)
        gmd_lane_close(here.lane);
    gmd_lane_give(here.lane);
    here.is_measured = false;

    if (r < 0 && r != -ENODATA)
        gmd_collector_give_up(collector, r, error.message);
    else if (!has_run)
        miss(collector, MISSED "they failed; if they succeed without counters, leave the replay "
                               "more memory, or ask for metrics that take one pass");
    else if (r < 0)
        miss(collector, MISSED "CUPTI gave no values for them; see whether ncu can measure them");
}

static void enter_launch(struct gmd_collector *collector, const struct gmd_launch *launch)
{
    CUstream stream = launch->stream;
    CUcontext context = launch->data->context;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;

    if (stream && stream != CU_STREAM_LEGACY)
        gmd_driver.cuStreamIsCapturing(stream, &status);
    if (status != CU_STREAM_CAPTURE_STATUS_NONE)
        return; /* Nothing runs. */
    if (stream && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD)
        gmd_driver.cuStreamGetCtx(stream, &context);
    if (!(here.lane = find_lane(collector, context)))
        return;

    const char *obstacle =
        collector->hooks->find_obstacle ? collector->hooks->find_obstacle() : NULL;
    bool must_close = here.lane->context && (obstacle || collector->is_over);
    here.is_chosen = choose(collector, launch);
    if (!here.is_chosen && !must_close) {
        pthread_rwlock_rdlock(&here.lane->gate);
        return;
    }

    /* The profiler waits for the whole context, which would invalidate any capture in it. */
    pthread_rwlock_wrlock(&here.lane->gate);
    if (collector->n_captures > 0)
        obstacle = MISSED "another stream was being captured into a graph; skip past that part";
    else if (must_close)
        close_lane(here.lane, NULL);
    if (!obstacle && here.is_chosen && gmd_collector_symbol(collector, launch) == unnamed)
        obstacle = MISSED "the driver gave no name, and they might be collectives; try ncu on them";

    if (here.is_chosen && obstacle)
        miss(collector, obstacle);
    else if (here.is_chosen)
        begin_measuring(collector, context);
}

void gmd_collector_hear_launch(const struct gmd_launch *launch)
{
    if (here.is_leaving) {
        if (here.is_measured)
            end_measuring(here.collector, launch);
        leave();
    } else if (!launch->is_exit && !here.collector && enter(launch->data)) {
        enter_launch(here.collector, launch);
    }
}

static void enter_other(struct gmd_collector *collector, enum gmd_role role, CUcontext context)
{
    here.lane = find_lane(collector, context);
    if (here.lane)
        pthread_rwlock_rdlock(&here.lane->gate);
    collector->n_captures += role == GMD_ROLE_BEGIN_CAPTURE;
}

static void leave_other(struct gmd_collector *collector, enum gmd_role role, CUresult result)
{
    bool has_ended = result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
                     result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    bool is_gone = role == GMD_ROLE_BEGIN_CAPTURE ? result != CUDA_SUCCESS
                                                  : role == GMD_ROLE_END_CAPTURE && has_ended;

    /* One that began before the collector did was never counted. */
    for (uint64_t n = collector->n_captures; is_gone && n > 0;)
        is_gone = !atomic_compare_exchange_weak(&collector->n_captures, &n, n - 1);
    leave();
}

static void forget_context(CUcontext context)
{
    struct gmd_collector *collector = gmd_lane_is_taken_here() ? NULL : join();
    if (!collector)
        return;

    for (size_t i = 0; i < GMD_COUNT(collector->lanes); i++)
        if (collector->lanes[i].context == context)
            close_lane(&collector->lanes[i], context);
    conclude_if_over(collector);
    n_inside--;
}

static bool hear_call(enum gmd_role role, const CUpti_CallbackData *data)
{
    bool is_exit = data->callbackSite == CUPTI_API_EXIT;

    if (here.collector && data->correlationId == here.correlation_id &&
        strcmp(data->functionName, here.name) == 0) {
        here.is_leaving = is_exit && here.depth == 0;
        here.depth = is_exit ? here.depth - 1 : here.depth + 1;
    }
    if (gmd_lane_is_taken_here() && !here.is_leaving)
        return true;

    if (role != GMD_ROLE_NONE && here.is_leaving)
        leave_other(here.collector, role, *(const CUresult *)data->functionReturnValue);
    else if (role != GMD_ROLE_NONE && !is_exit && !here.collector && enter(data))
        enter_other(here.collector, role, data->context);
    return false;
}

bool gmd_collector_hear(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API)
        return hear_call(gmd_watch_role(id), data);
    if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
        forget_context(((const CUpti_ResourceData *)data)->context);
    return false;
}

void gmd_collector_give_way(struct gmd_collector *collector, const char *message)
{
    gmd_collector_give_up(collector, -EBUSY, message);
    if (here.is_measured)
        end_measuring(collector, NULL);
    close_lanes(collector);
    conclude_if_over(collector);
}

int gmd_collector_init(struct gmd_collector *collector, const char *metrics, const char *pattern,
                       struct gmd_metric_error *error)
{
    struct gmd_metric_plan *names = NULL;

    for (uint32_t i = 0; i < GMD_COUNT(collector->lanes); i++)
        gmd_lane_init(&collector->lanes[i], collector, i, metrics);
    int r = gmd_filter_init(&collector->filter, pattern, error);
    if (r == 0)
        r = gmd_metric_plan_new(&names, NULL, metrics, error);
    gmd_metric_plan_free(names);
    return r < 0 ? r : gmd_nvidia_init(&collector->nvidia, error);
}

void gmd_collector_deinit(struct gmd_collector *collector)
{
    for (size_t i = 0; i < GMD_COUNT(collector->lanes); i++)
        gmd_lane_deinit(&collector->lanes[i]);
    gmd_filter_deinit(&collector->filter);
}

int gmd_collector_prepare(struct gmd_collector *collector, struct gmd_metric_error *error)
{
    CUcontext context = NULL;

    collector->is_over = collector->has_missed = false;
    collector->nvidia.get_context(&context);
    struct gmd_lane *lane = find_lane(collector, context);
    if (!lane)
        return 0;

    gmd_lane_take(lane);
    int r = gmd_lane_open(lane, context, error);
    gmd_lane_give(lane);
    return r == -EAGAIN ? gmd_metric_fail(error, -EIO, "earlier work in the context has failed")
                        : r;
}

int gmd_collector_start(struct gmd_collector *collector, struct gmd_metric_error *error)
{
    CUptiResult result = gmd_watch_enable(&collector->nvidia);
    if (result != CUPTI_SUCCESS)
        return gmd_nvidia_explain(result, "watch the job's calls", error);

    collector->n_captures = 0;
    running = collector;
    return 0;
}

void gmd_collector_stop(struct gmd_collector *collector)
{
    /* Other threads' calls must still wait their turn until the last replay has ended. */
    collector->is_over = true;
    close_lanes(collector);
    running = NULL;
    while (n_inside > 0)
        gmd_sleep_ns(GMD_MS);
}
