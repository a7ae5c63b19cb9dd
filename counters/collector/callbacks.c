#include "counters/collector/callbacks.h"

#include <errno.h>
#include <string.h>

#include "common/clock.h"
#include "common/units.h"
#include "counters/collector/missed.h"
#include "counters/collector/sharing.h"
#include "counters/collector/watch.h"

#define GATE_WAIT_NS (2 * GMD_MS)

static const char unnamed[] = "(unnamed)";

/* The call that this thread is in. */
static _Thread_local struct call {
    struct gmd_collector *collector; /* NULL if there is none. */
    struct gmd_gpu_session *gpu;     /* Whose gate it holds, or NULL. */
    const char *name;
    uint32_t correlation_id;
    uint32_t depth; /* Of calls inside it that look the same. */
    bool is_leaving;
    bool is_chosen;
    bool is_alone;    /* It holds the gate for writing, and no collective is running. */
    bool is_measured; /* It has taken the session, and the counters run. */
    bool is_replayed;
    CUcontext
        waits_in; /* NULL unless it puts work into the stream that may wait for another rank. */
    CUstream stream;
    uint64_t index;
} here;

static bool enter(const CUpti_CallbackData *data)
{
    here = (struct call){.collector = gmd_collector_join(),
                         .name = data->functionName,
                         .correlation_id = data->correlationId};
    return here.collector != NULL;
}

static void leave(const CUpti_CallbackData *data)
{
    struct gmd_collector *collector = here.collector;

    if (here.waits_in && *(const CUresult *)data->functionReturnValue == CUDA_SUCCESS)
        gmd_collectives_add(&collector->collectives, here.waits_in, here.stream);
    if (here.is_chosen && ++collector->n_settled == collector->n_to_measure)
        collector->is_over = true;
    if (here.is_chosen && here.is_alone && collector->is_over && collector->n_captures == 0)
        gmd_gpu_session_take_and_close(here.gpu, NULL);
    if (here.gpu)
        pthread_rwlock_unlock(&here.gpu->gate);
    gmd_collector_leave(collector);
    here = (struct call){0};
}

const char *gmd_collector_symbol(const struct gmd_collector *collector,
                                 const struct gmd_launch *launch)
{
    const char *name = launch->data->symbolName;
    if (!name)
        name = gmd_profiler_api_name(&collector->api, launch->function);
    return name ? name : unnamed;
}

/* A launch on several devices at once is a collective too. */
static enum gmd_filter_verdict judge(struct gmd_collector *collector,
                                     const struct gmd_launch *launch)
{
    if (!launch->function)
        return GMD_VERDICT_COLLECTIVE;
    return gmd_filter_judge(&collector->filter, gmd_collector_symbol(collector, launch));
}

static bool is_named_collective(const struct gmd_launch *launch, enum gmd_filter_verdict verdict)
{
    return launch->function &&
           (verdict == GMD_VERDICT_COLLECTIVE || verdict == GMD_VERDICT_UNWANTED_COLLECTIVE);
}

/* Not a launch on several devices, whose kernels all start together. */
static bool may_hide_collective(const struct gmd_collector *collector,
                                const struct gmd_launch *launch)
{
    if (launch->graph)
        return collector->has_captured_collective || gmd_sharing_cause() ||
               gmd_sharing_has_missed_calls();
    return launch->function && gmd_collector_symbol(collector, launch) == unnamed;
}

static bool choose(struct gmd_collector *collector, const struct gmd_launch *launch,
                   enum gmd_filter_verdict verdict)
{
    if (collector->is_over || gmd_gpu_sessions_are_abandoned())
        return false;

    if (verdict == GMD_VERDICT_COLLECTIVE && collector->n_matched >= collector->n_to_skip)
        ++*(launch->graph ? &collector->n_skipped_graphs : &collector->n_skipped_collectives);
    if (verdict != GMD_VERDICT_WANTED)
        return false;

    here.index = collector->n_matched++;
    return here.index >= collector->n_to_skip &&
           (!collector->n_to_measure ||
            here.index - collector->n_to_skip < collector->n_to_measure);
}

static void give_gpu_session(void)
{
    if (here.is_replayed)
        gmd_sharing_end_replay();
    here.is_replayed = here.is_measured = false;
    gmd_gpu_session_give(here.gpu);
}

static void begin_measuring(struct gmd_collector *collector, CUcontext context)
{
    struct gmd_error error;
    const char *shared = NULL;

    gmd_gpu_session_take(here.gpu);
    int r = gmd_gpu_session_open(here.gpu, context, &error);
    if (r == 0 && here.gpu->session.plan->n_passes > 1) {
        shared = gmd_sharing_begin_replay();
        here.is_replayed = !shared;
    }
    if (here.is_replayed)
        r = gmd_gpu_session_check_room(here.gpu, &error);
    if (r == 0 && !shared)
        r = gmd_session_begin(&here.gpu->session, &error);
    here.is_measured = r == 0 && !shared;
    if (here.is_measured)
        return;

    gmd_gpu_session_close(here.gpu);
    give_gpu_session();
    if (shared)
        gmd_miss_shared(collector, shared);
    else if (r != -EAGAIN)
        gmd_collector_give_up(collector, r, error.message);
    else
        gmd_miss(collector, GMD_MISS_EARLIER_FAILURE);
}

/* With no launch, the values are thrown away. */
static void end_measuring(struct gmd_collector *collector, const struct gmd_launch *launch)
{
    struct gmd_error error;
    bool has_run = launch && *(const CUresult *)launch->data->functionReturnValue == CUDA_SUCCESS;

    int r =
        gmd_gpu_sessions_are_abandoned() ? -ENODATA : gmd_session_end(&here.gpu->session, &error);
    if (r == 0 && has_run)
        collector->hooks->on_values(collector, launch, here.index, &here.gpu->session);
    if (r < 0)
        gmd_gpu_session_close(here.gpu);
    give_gpu_session();

    if (r < 0 && r != -ENODATA)
        gmd_collector_give_up(collector, r, error.message);
    else if (!has_run)
        gmd_miss(collector, GMD_MISS_FAILURE);
    else if (r < 0)
        gmd_miss(collector, GMD_MISS_NO_VALUES);
}

/* Returns the context that the work runs in, or NULL if it is captured and nothing runs. */
static CUcontext enter_stream(struct gmd_collector *collector, CUcontext context, CUstream stream,
                              bool may_wait)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;

    if (stream && stream != CU_STREAM_LEGACY)
        gmd_driver.cuStreamIsCapturing(stream, &status);
    if (status != CU_STREAM_CAPTURE_STATUS_NONE) {
        if (may_wait)
            collector->has_captured_collective = true;
        return NULL;
    }
    if (stream && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD)
        gmd_driver.cuStreamGetCtx(stream, &context);
    here.waits_in = may_wait ? context : NULL;
    here.stream = stream;
    return context;
}

/*
 * Takes the gate for writing, unless a collective is running. One may begin meanwhile: a call that
 * holds the gate could then be waiting for it, and a waiting writer keeps out the call that ends
 * it.
 */
static bool take_gate_alone(struct gmd_collector *collector)
{
    while (!gmd_collectives_are_running(&collector->collectives)) {
        struct timespec until = gmd_timespec(gmd_clock_ns(CLOCK_REALTIME) + GATE_WAIT_NS);
        if (pthread_rwlock_timedwrlock(&here.gpu->gate, &until) != 0)
            continue;
        if (!gmd_collectives_are_running(&collector->collectives))
            return true;
        pthread_rwlock_unlock(&here.gpu->gate);
    }
    return false;
}

static void enter_launch(struct gmd_collector *collector, const struct gmd_launch *launch)
{
    enum gmd_filter_verdict verdict = judge(collector, launch);
    bool is_collective = is_named_collective(launch, verdict);
    gmd_sharing_hear_launch(is_collective);
    CUcontext context = enter_stream(collector, launch->data->context, launch->stream,
                                     is_collective || may_hide_collective(collector, launch));
    if (!(here.gpu = gmd_collector_find_gpu_session(collector, context)))
        return;

    const char *obstacle =
        collector->hooks->find_obstacle ? collector->hooks->find_obstacle() : NULL;
    const char *shared = collector->n_passes > 1 ? gmd_sharing_cause() : NULL;
    bool must_close = here.gpu->context && (obstacle || shared || collector->is_over);
    here.is_chosen = choose(collector, launch, verdict);

    /* The profiler waits for the whole context, also to close. That would invalidate a capture. */
    here.is_alone = ((here.is_chosen && !shared) || must_close) && take_gate_alone(collector);
    if (!here.is_alone)
        pthread_rwlock_rdlock(&here.gpu->gate);
    bool is_capturing = collector->n_captures > 0;
    if (must_close && here.is_alone && !is_capturing)
        gmd_gpu_session_take_and_close(here.gpu, NULL);

    if (!here.is_chosen)
        return;
    if (shared)
        gmd_miss_shared(collector, shared);
    else if (is_capturing)
        gmd_miss(collector, GMD_MISS_CAPTURE);
    else if (obstacle)
        gmd_miss_with(collector, GMD_MISS_OBSTACLE, obstacle);
    else if (gmd_collector_symbol(collector, launch) == unnamed)
        gmd_miss(collector, GMD_MISS_NO_NAME);
    else if (!here.is_alone)
        gmd_miss(collector, GMD_MISS_COLLECTIVE);
    else
        begin_measuring(collector, context);
}

void gmd_collector_hear_launch(const struct gmd_launch *launch)
{
    if (here.is_leaving) {
        if (here.is_measured)
            end_measuring(here.collector, launch);
        leave(launch->data);
    } else if (!launch->is_exit && !here.collector && enter(launch->data)) {
        enter_launch(here.collector, launch);
    }
}

/* Each of the calls that make a stream wait has it as the first argument. */
static CUstream waiting_stream(const CUpti_CallbackData *data)
{
    CUstream stream = *(const CUstream *)data->functionParams;
    return !stream && strstr(data->functionName, "_ptsz") ? CU_STREAM_PER_THREAD : stream;
}

static void enter_other(struct gmd_collector *collector, enum gmd_call_role role,
                        const CUpti_CallbackData *data)
{
    CUcontext context = NULL;

    if (role == GMD_ROLE_OPEN_EVENT)
        collector->has_foreign_events = true;
    if (role == GMD_ROLE_WAIT_VALUE || role == GMD_ROLE_WAIT_EVENT)
        context = enter_stream(collector, data->context, waiting_stream(data),
                               role == GMD_ROLE_WAIT_VALUE || collector->has_foreign_events);
    here.gpu = gmd_collector_find_gpu_session(collector, context ? context : data->context);
    if (here.gpu)
        pthread_rwlock_rdlock(&here.gpu->gate);
    collector->n_captures += role == GMD_ROLE_BEGIN_CAPTURE;
}

static void leave_other(struct gmd_collector *collector, enum gmd_call_role role,
                        const CUpti_CallbackData *data)
{
    CUresult result = *(const CUresult *)data->functionReturnValue;
    bool is_gone = role == GMD_ROLE_BEGIN_CAPTURE
                       ? result != CUDA_SUCCESS
                       : role == GMD_ROLE_END_CAPTURE && gmd_capture_has_ended(result);

    /* One that began before the collector did was never counted. */
    if (is_gone)
        gmd_capture_count_end(&collector->n_captures);
    leave(data);
}

static bool hear_call(enum gmd_call_role role, const CUpti_CallbackData *data)
{
    bool is_exit = data->callbackSite == CUPTI_API_EXIT;

    if (here.collector && data->correlationId == here.correlation_id &&
        strcmp(data->functionName, here.name) == 0) {
        here.is_leaving = is_exit && here.depth == 0;
        here.depth = is_exit ? here.depth - 1 : here.depth + 1;
    }
    if (gmd_gpu_session_is_taken_here() && !here.is_leaving)
        return true;

    if (role != GMD_ROLE_NONE && here.is_leaving)
        leave_other(here.collector, role, data);
    else if (role != GMD_ROLE_NONE && !is_exit && !here.collector && enter(data))
        enter_other(here.collector, role, data);
    return false;
}

bool gmd_collector_hear(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API) {
        if (hear_call(gmd_watch_role(id), data))
            return true;
        gmd_sharing_hear(id, data);
    }
    if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED &&
        !gmd_gpu_session_is_taken_here())
        gmd_sharing_hear_context(((const CUpti_ResourceData *)data)->context);
    if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
        gmd_collector_forget_context(((const CUpti_ResourceData *)data)->context);
    return false;
}

void gmd_collector_give_way(struct gmd_collector *collector, const char *message)
{
    gmd_collector_give_up(collector, -EBUSY, message);
    if (here.is_measured)
        end_measuring(collector, NULL);
    gmd_collector_close_gpu_sessions(collector);
}
