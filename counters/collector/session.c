#include "counters/collector/session.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

/* One is expected. The second shows that a launch ran more than its own kernel. */
#define N_RANGES 2

static int fail(struct gmd_session *session, CUptiResult result, const char *step,
                struct gmd_error *error)
{
    gmd_session_close(session);
    return gmd_profiler_api_explain(result, step, error);
}

/* A MIG instance, for one, has only some of its chip's counters. */
static CUptiResult find_available(struct gmd_session *session, CUcontext context)
{
    struct gmd_range_availability call = {GMD_RANGE_HEAD(availability, image), .context = context};
    CUptiResult result = session->api->find_available(&call);
    if (result != CUPTI_SUCCESS)
        return result;

    free(session->availability);
    call.image = session->availability = calloc(1, call.image_bytes);
    return call.image ? session->api->find_available(&call) : CUPTI_ERROR_OUT_OF_MEMORY;
}

static int make_plan(struct gmd_session *session, CUcontext context, struct gmd_error *error)
{
    const struct gmd_profiler_api *api = session->api;
    struct gmd_range_chip chip = {GMD_RANGE_HEAD(chip, name), .device = session->device};

    CUptiResult result = api->name_chip(&chip);
    if (result == CUPTI_SUCCESS)
        result = find_available(session, context);
    if (result != CUPTI_SUCCESS)
        return fail(session, result, "list the GPU's counters", error);

    struct gmd_catalogue *catalogue = NULL;
    int r = gmd_catalogue_new(&catalogue, api->cupti, chip.name, session->availability, error);
    if (r == 0)
        r = gmd_metric_plan_new(&session->plan, catalogue, session->metrics, error);
    if (r == 0)
        session->catalogue = catalogue;
    else
        gmd_catalogue_free(catalogue);
    return r;
}

static CUptiResult clear_image(const struct gmd_session *session)
{
    return session->api->clear_image(
        &(struct gmd_range_clear){GMD_RANGE_HEAD(clear, image), .profiler = session->profiler,
                                  .image_bytes = session->image_bytes, .image = session->image});
}

static CUptiResult make_image(struct gmd_session *session)
{
    struct gmd_range_size size = {
        GMD_RANGE_HEAD(size, image_bytes),
        .profiler = session->profiler,
        .metrics = session->plan->inputs,
        .n_metrics = session->plan->n_inputs,
        .max_ranges = N_RANGES,
        .max_nodes = N_RANGES,
    };
    CUptiResult result = session->api->size_image(&size);
    if (result != CUPTI_SUCCESS)
        return result;

    if (!session->values)
        session->values = calloc(session->plan->n_metrics, sizeof(*session->values));
    session->image_bytes = size.image_bytes;
    session->image = calloc(1, size.image_bytes);
    return session->image && session->values ? clear_image(session) : CUPTI_ERROR_OUT_OF_MEMORY;
}

static CUptiResult configure(const struct gmd_session *session)
{
    return session->api->configure(&(struct gmd_range_config){
        GMD_RANGE_HEAD(config, level),
        .profiler = session->profiler,
        .config_bytes = session->plan->config_image_bytes,
        .config = session->plan->config_image,
        .image_bytes = session->image_bytes,
        .image = session->image,
        .range_mode = GMD_RANGE_AUTO,
        .replay_mode = GMD_REPLAY_KERNEL,
        .max_ranges_per_pass = N_RANGES,
        .n_levels = 1,
        .min_level = 1,
        .level = 1,
    });
}

static int open_alone(struct gmd_session *session, CUcontext context, struct gmd_error *error)
{
    int r = gmd_profiler_api_check_device(session->device, error);
    if (r < 0)
        return r;

    /* Each time, as another tool may have shut it down, and the calls below can then crash. */
    CUptiResult result =
        session->api->initialize(&(struct gmd_range_head){sizeof(struct gmd_range_head), NULL});
    if (result != CUPTI_SUCCESS)
        return fail(session, result, "start its profiler", error);
    r = session->plan ? 0 : make_plan(session, context, error);
    if (!session->plan)
        return r;

    struct gmd_range_enable enable = {GMD_RANGE_HEAD(enable, profiler), .context = context};
    result = session->api->enable(&enable);
    if (result != CUPTI_SUCCESS)
        return fail(session, result, "take the counters", error);
    session->context = context;
    session->profiler = enable.profiler;

    result = make_image(session);
    if (result == CUPTI_SUCCESS)
        result = configure(session);
    return result == CUPTI_SUCCESS ? 0 : fail(session, result, "set the counters up", error);
}

int gmd_session_open(struct gmd_session *session, CUcontext context, struct gmd_error *error)
{
    /* CUPTI does not promise that two GPUs can be set up at once. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    if (session->context == context)
        return 0;
    gmd_session_close(session);

    pthread_mutex_lock(&lock);
    int r = open_alone(session, context, error);
    pthread_mutex_unlock(&lock);
    return r;
}

int gmd_session_begin(struct gmd_session *session, struct gmd_error *error)
{
    CUptiResult result = session->api->start(
        &(struct gmd_range_plain){GMD_RANGE_HEAD(plain, profiler), .profiler = session->profiler});
    return result == CUPTI_SUCCESS ? 0 : fail(session, result, "start the counters", error);
}

int gmd_session_end(struct gmd_session *session, struct gmd_error *error)
{
    const struct gmd_profiler_api *api = session->api;
    struct gmd_range_stop stop = {GMD_RANGE_HEAD(stop, has_all_passes),
                                  .profiler = session->profiler};
    struct gmd_range_decode decode = {GMD_RANGE_HEAD(decode, n_dropped),
                                      .profiler = session->profiler};
    struct gmd_range_count count = {GMD_RANGE_HEAD(count, n_ranges), .image = session->image,
                                    .image_bytes = session->image_bytes};

    CUptiResult result = api->stop(&stop);
    if (result == CUPTI_SUCCESS)
        result = api->decode(&decode);
    if (result == CUPTI_SUCCESS)
        result = api->count_ranges(&count);
    if (result != CUPTI_SUCCESS)
        return fail(session, result, "read the counters", error);

    if (count.n_ranges != 1 || decode.n_dropped > 0 ||
        gmd_metric_plan_evaluate(session->plan, session->catalogue, session->image,
                                 session->image_bytes, 0, session->values) < 0) {
        /* A range that came late would pass for the next launch's. */
        gmd_session_close(session);
        return -ENODATA;
    }
    result = clear_image(session);
    return result == CUPTI_SUCCESS ? 0 : fail(session, result, "reset the counters", error);
}

void gmd_session_close(struct gmd_session *session)
{
    if (session->context)
        session->api->disable(&(struct gmd_range_plain){GMD_RANGE_HEAD(plain, profiler),
                                                        .profiler = session->profiler});
    free(session->image);
    session->image = NULL;
    session->context = NULL;
}

void gmd_session_deinit(struct gmd_session *session)
{
    gmd_session_close(session);
    gmd_metric_plan_free(session->plan);
    gmd_catalogue_free(session->catalogue);
    free(session->availability);
    free(session->values);
}
