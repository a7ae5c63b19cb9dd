#include <gpumem/counters.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "counters/api/api.h"
#include "counters/api/totals.h"
#include "counters/collector/collector.h"

struct gpumem_counters {
    struct gmd_collector collector; /* First, so that its hooks can find the rest. */
    char *metrics;
    struct gmd_metric_plan *names;
    bool has_hold; /* On the subscription. */
    bool is_started;

    pthread_mutex_t lock; /* Of the rest, while it is started. */
    struct gmd_kernel_totals kernels;
    int problem_code;
    struct gmd_error problem;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* Of the subscription, and the next. */
static bool is_any_started;
static _Thread_local struct gmd_error last_error;

static void on_problem(struct gmd_collector *collector, int code, const char *message)
{
    struct gpumem_counters *counters = (struct gpumem_counters *)collector;

    pthread_mutex_lock(&counters->lock);
    counters->problem_code =
        GMD_FAIL(&counters->problem, code < 0 ? code : -ENODATA, "%s", message);
    pthread_mutex_unlock(&counters->lock);
}

static void on_values(struct gmd_collector *collector, const struct gmd_launch *launch,
                      uint64_t index, const struct gmd_session *session)
{
    struct gpumem_counters *counters = (struct gpumem_counters *)collector;
    (void)index;

    pthread_mutex_lock(&counters->lock);
    int r = gmd_kernel_totals_add(&counters->kernels, gmd_collector_symbol(collector, launch),
                                  session->plan, session->values);
    pthread_mutex_unlock(&counters->lock);
    if (r < 0)
        gmd_collector_give_up(collector, r, "out of memory");
}

static int init(struct gpumem_counters *counters, const char *kernel)
{
    int r = gmd_metric_plan_new(&counters->names, NULL, counters->metrics, &last_error);
    if (r < 0)
        return r;

    pthread_mutex_lock(&lock);
    r = gmd_subscription_load(&last_error);
    pthread_mutex_unlock(&lock);
    if (r == 0)
        r = gmd_collector_init(&counters->collector, counters->metrics, kernel, &last_error);
    if (r < 0)
        return r;

    pthread_mutex_lock(&lock);
    gmd_subscription_hold(&counters->collector.api);
    counters->has_hold = true;
    pthread_mutex_unlock(&lock);
    return 0;
}

int gpumem_counters_new(struct gpumem_counters **out, const char *metrics, const char *kernel)
{
    static const struct gmd_collector_hooks hooks = {.on_values = on_values,
                                                     .on_problem = on_problem};

    struct gpumem_counters *counters = calloc(1, sizeof(*counters));
    if (!counters)
        return GMD_FAIL(&last_error, -ENOMEM, "out of memory");
    counters->collector.hooks = &hooks;
    counters->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    counters->kernels = GMD_KERNEL_TOTALS_INIT;
    counters->metrics = strdup(metrics ? metrics : "");

    int r = counters->metrics ? init(counters, kernel)
                              : GMD_FAIL(&last_error, -ENOMEM, "out of memory");
    if (r < 0) {
        gpumem_counters_free(counters);
        return r;
    }
    *out = counters;
    return 0;
}

void gpumem_counters_free(struct gpumem_counters *counters)
{
    if (!counters)
        return;

    if (counters->is_started)
        gpumem_counters_stop(counters);
    pthread_mutex_lock(&lock);
    if (counters->has_hold)
        gmd_subscription_release();
    pthread_mutex_unlock(&lock);
    gmd_collector_deinit(&counters->collector);
    gmd_kernel_totals_deinit(&counters->kernels);
    gmd_metric_plan_free(counters->names);
    free(counters->metrics);
    free(counters);
}

static int start_alone(struct gpumem_counters *counters)
{
    if (is_any_started)
        return GMD_FAIL(&last_error, -EALREADY, "counters are started already; stop those first");
    int r = gmd_subscription_open(&counters->collector.api, &last_error);
    if (r < 0)
        return r;

    counters->problem_code = 0;
    r = gmd_collector_prepare(&counters->collector, &last_error);
    if (r == 0)
        r = gmd_collector_start(&counters->collector, &last_error);
    if (r < 0) {
        gmd_collector_stop(&counters->collector);
        gmd_subscription_close();
    }
    is_any_started = counters->is_started = r == 0;
    return r;
}

int gpumem_counters_start(struct gpumem_counters *counters)
{
    pthread_mutex_lock(&lock);
    int r = start_alone(counters);
    pthread_mutex_unlock(&lock);
    return r;
}

int gpumem_counters_stop(struct gpumem_counters *counters)
{
    if (!counters->is_started)
        return GMD_FAIL(&last_error, -EALREADY, "these counters are not started");

    pthread_mutex_lock(&lock);
    gmd_collector_stop(&counters->collector);
    gmd_subscription_close();
    is_any_started = counters->is_started = false;
    pthread_mutex_unlock(&lock);

    if (counters->problem_code < 0)
        last_error = counters->problem;
    return counters->problem_code;
}

const char *gpumem_counters_error(void)
{
    return last_error.message;
}

size_t gpumem_counters_n_metrics(const struct gpumem_counters *counters)
{
    return counters->names->n_metrics;
}

const char *gpumem_counters_metric_name(const struct gpumem_counters *counters, size_t metric)
{
    return metric < counters->names->n_metrics ? counters->names->metrics[metric].name : NULL;
}

unsigned gpumem_counters_n_passes(const struct gpumem_counters *counters)
{
    return counters->collector.n_passes;
}

size_t gpumem_counters_n_kernels(const struct gpumem_counters *counters)
{
    return counters->is_started ? 0 : counters->kernels.n_items;
}

static const struct gmd_kernel_total *find(const struct gpumem_counters *counters, size_t kernel)
{
    return kernel < gpumem_counters_n_kernels(counters) ? counters->kernels.items[kernel] : NULL;
}

const char *gpumem_counters_kernel_name(const struct gpumem_counters *counters, size_t kernel)
{
    const struct gmd_kernel_total *total = find(counters, kernel);
    return total ? total->name : NULL;
}

uint64_t gpumem_counters_n_launches(const struct gpumem_counters *counters, size_t kernel)
{
    const struct gmd_kernel_total *total = find(counters, kernel);
    return total ? total->n_launches : 0;
}

double gpumem_counters_value(const struct gpumem_counters *counters, size_t kernel, size_t metric)
{
    const struct gmd_kernel_total *total = find(counters, kernel);
    if (!total || metric >= counters->names->n_metrics)
        return NAN;
    return gmd_metric_value_get(total->metrics[metric].value, total->metrics[metric].rollup);
}

uint64_t gpumem_counters_n_skipped(const struct gpumem_counters *counters)
{
    return counters->collector.n_skipped_collectives + counters->collector.n_skipped_graphs;
}

int gpumem_counters_reset(struct gpumem_counters *counters)
{
    if (counters->is_started)
        return GMD_FAIL(&last_error, -EBUSY, "these counters are started; stop them first");
    gmd_kernel_totals_deinit(&counters->kernels);
    counters->collector.n_skipped_collectives = counters->collector.n_skipped_graphs = 0;
    return 0;
}
