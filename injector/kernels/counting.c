#include "injector/kernels/counting.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "injector/base/base.h"
#include "injector/base/gpus.h"
#include "injector/cupti/activity.h"
#include "injector/cupti/activity_queue.h"
#include "injector/cupti/redirect.h"
#include "injector/kernels/counter_queue.h"
#include "injector/ledger/ledger.h"
#include "injector/ledger/scopes.h"
#include "injector/limits/compute.h"
#include "injector/limits/use.h"
#include "injector/queries/overhead.h"
#include "injector/queries/queries.h"
#include "injector/queries/streams.h"

/* A compute limit lives on kernel records, and cannot see a replay's time. */
#define UNDER_LIMIT "counters cannot be measured under a compute limit; run the job without one"

static struct gmd_collector collector;
static gmd_callback_fn *tell_others;
static bool is_asked;     /* When we subscribed; another thread may set the variable later. */
static bool is_under_run; /* Its summary gives the message. */

static _Thread_local struct {
    bool must_count;
    uint32_t work;
} entered;

static void on_values(struct gmd_collector *unused, const struct gmd_launch *launch, uint64_t index,
                      const struct gmd_session *session)
{
    (void)unused;
    gmd_counter_queue_add(launch, entered.work, index, session);
}

static void on_problem(struct gmd_collector *unused, int code, const char *message)
{
    (void)unused;
    gmd_counter_queue_set_problem(message);
    (is_under_run ? gmd_job_log : gmd_job_say)("%s: %s", code < 0 ? "no counters" : "counters",
                                               message);
}

static const char *find_obstacle(void)
{
    if (!gmd_activity_guest_records(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) &&
        !gmd_activity_guest_records(CUPTI_ACTIVITY_KIND_KERNEL))
        return NULL;
    return "some launches were not measured, as another profiler in this process was recording "
           "kernels; run the job without it";
}

/* A replay keeps a copy of the job's memory, which no NVML reading may take for the job's own. */
static void on_busy(uint32_t device, bool is_busy)
{
    if (is_busy) {
        gmd_sample_begin_change();
        gmd_overhead_begin_change((int)device);
    } else {
        gmd_overhead_end_change((int)device);
        gmd_sample_end_change();
    }
}

static void on_over(void)
{
    gmd_job_log("counters are over");
    gmd_activity_release();
    gmd_wakeup_signal(&gmd_prober_wakeup);
}

static uint64_t find_held_bytes(uint32_t device)
{
    uint32_t gpu = gmd_gpus_known_id((int)device);
    if (gpu == 0 || !gmd_sample_refresh(0))
        return UINT64_MAX;

    gmd_ledger_lock();
    uint64_t bytes = gmd_use_bytes(gpu);
    gmd_ledger_unlock();
    return bytes;
}

static uint32_t count(const struct gmd_launch *launch)
{
    uint32_t gpu = gmd_stream_gpu(launch->data->context, launch->stream);
    if (gpu == 0 || *(const CUresult *)launch->data->functionReturnValue != CUDA_SUCCESS)
        return 0;
    return gmd_activity_queue_add_untimed(gmd_gpus_get(gpu)->ordinal,
                                          gmd_collector_symbol(&collector, launch),
                                          gmd_scopes_place(), launch->grid, launch->block);
}

static void on_launch(const struct gmd_launch *launch)
{
    if (launch->is_exit) {
        entered.work = entered.must_count ? count(launch) : 0;
        entered.must_count = false;
    } else {
        if (gmd_limits_has_compute())
            gmd_collector_give_up(&collector, -ENOTSUP, UNDER_LIMIT);
        entered.must_count = launch->function && !gmd_stream_is_captured(launch->stream) &&
                             gmd_activity_claim_launch(launch->data->correlationId);
    }
    gmd_collector_hear_launch(launch);
}

/* Whichever of CUPTI's ways a tool takes to the counters, this is its first call. */
static CUptiResult guest_initialize(struct gmd_range_head *call)
{
    int saved_errno = errno;
    if (gmd_host_is_claimed())
        gmd_collector_give_way(&collector, GMD_ANOTHER_PROFILER);
    errno = saved_errno;
    return collector.api.initialize(call);
}

static void on_bound(const struct gmd_redirect *row, const char *object_path)
{
    (void)row;
    (void)object_path;
}

static int read_number(uint64_t *out, const char *name, uint64_t least, struct gmd_error *error)
{
    const char *text = secure_getenv(name);
    if (!text || !*text)
        return 0;

    errno = 0;
    *out = strtoull(text, NULL, 10);
    if (errno == 0 && text[strspn(text, "0123456789")] == '\0' && *out >= least)
        return 0;
    return GMD_FAIL(error, -EINVAL, "%s=%.100s is not a whole number from %d up", name, text,
                    (int)least);
}

static int start(const char *names, struct gmd_error *error)
{
    static const char *metrics; /* For good, as the job may change its environment. */

    if (!(metrics = strdup(names)))
        return GMD_FAIL(error, -ENOMEM, "out of memory");
    int r = read_number(&collector.n_to_skip, "GPUMEM_METRICS_LAUNCH_SKIP", 0, error);
    if (r == 0)
        r = read_number(&collector.n_to_measure, "GPUMEM_METRICS_LAUNCH_COUNT", 1, error);
    if (r == 0)
        r = gmd_collector_init(&collector, metrics, secure_getenv("GPUMEM_METRICS_KERNEL"), error);
    if (r == 0 && gmd_limits_has_compute())
        r = GMD_FAIL(error, -ENOTSUP, UNDER_LIMIT);
    if (r < 0)
        return r;

    const struct gmd_redirect row = {"cuptiProfilerInitialize", (void *)collector.api.initialize,
                                     (void *)guest_initialize};
    r = gmd_redirect(&row, 1, on_bound);
    if (r < 0)
        return GMD_FAIL(error, r, "CUPTI cannot be shared with the job's profilers (%s)",
                        strerror(-r));
    return gmd_collector_start(&collector, error);
}

static const char *asked_names(void)
{
    const char *names = secure_getenv("GPUMEM_METRICS");
    return names && *names ? names : NULL;
}

static void dispatch(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    /* A signal handler that calls CUDA must not take the collector's locks again. */
    static _Thread_local bool is_inside;
    if (is_inside || !gmd_host_is_claimed())
        return;

    int saved_errno = errno;
    is_inside = true;
    if (!gmd_collector_hear(domain, id, data))
        tell_others(domain, id, data);
    is_inside = false;
    errno = saved_errno;
}

gmd_callback_fn *gmd_counting_choose_callback(gmd_callback_fn *others)
{
    is_asked = asked_names() != NULL;
    tell_others = others;
    return is_asked ? dispatch : others;
}

bool gmd_counting_is_asked(void)
{
    return is_asked;
}

bool gmd_counting_is_in_profiler(void)
{
    return is_asked && gmd_gpu_session_is_taken_here();
}

/* Returns the metrics that were asked for, or NULL. */
static const char *open_if_asked(void)
{
    static const struct gmd_collector_hooks hooks = {on_values, on_problem, find_obstacle,
                                                     on_busy,   on_over,    find_held_bytes};
    const char *names = asked_names();
    const char *run = secure_getenv("GPUMEM_RUN");
    if (!names)
        return NULL;

    is_under_run = run && *run;
    collector.hooks = &hooks;
    gmd_counter_queue_open(&collector);
    return names;
}

void gmd_counting_start(void)
{
    struct gmd_error error;
    const char *names = is_asked ? open_if_asked() : NULL;
    if (!names)
        return;

    int r = start(names, &error);
    if (r < 0) {
        gmd_collector_give_up(&collector, r, error.message);
        return;
    }
    gmd_activity_hold();
    gmd_launch_listen(GMD_LISTENER_COUNTERS, on_launch);
}

void gmd_counting_give_up(const char *reason)
{
    if (open_if_asked())
        gmd_collector_give_up(&collector, -ENOTSUP, reason);
}
