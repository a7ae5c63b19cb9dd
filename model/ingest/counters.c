/* Hardware counters: their metrics, each measured launch, and the injector's status. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "model/ingest/emit.h"
#include "model/ingest/ingest.h"
#include "model/state/counters.h"
#include "model/state/quota.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."
#define UNIT_MAX_BYTES 31U
/* The launches may take this many bytes for each point that the change log may have. */
#define LAUNCH_BYTES_PER_POINT 64U

static int open_counters(struct gmd_proc *proc)
{
    if (proc->counters)
        return 0;

    struct gmd_counters *counters = calloc(1, sizeof(*counters));
    if (!counters)
        return -ENOMEM;
    gmd_proc_force_charge(proc, sizeof(*counters));
    gmd__counter_status__init(&counters->status);
    counters->status.problem = counters->problem;
    proc->counters = counters;
    return 0;
}

static int check_metric(const struct gmd_counters *counters, const Gmd__Metric *metric,
                        struct gmd_error *error)
{
    size_t length = strspn(metric->name, NAME_CHARACTERS);

    if (length == 0 || length > GMD_NAME_MAX_BYTES || metric->name[length] ||
        strlen(metric->unit) > UNIT_MAX_BYTES || (unsigned)metric->rollup > GMD_ROLLUP_MIN)
        return GMD_BAD_EVENT(error, "a metric has a bad name, unit or rollup");
    if (counters->totals.n > 0)
        return GMD_BAD_EVENT(error, "%s is defined after launches were measured", metric->name);
    for (size_t i = 0; i < counters->metrics.n; i++)
        if (strcmp(counters->metrics.items[i].name, metric->name) == 0)
            return GMD_BAD_EVENT(error, "%s is defined under two ids", metric->name);
    return 0;
}

int gmd_define_metric(struct gmd_proc *proc, const Gmd__Definition *definition,
                      struct gmd_error *error)
{
    const Gmd__Metric *metric = definition->metric;
    struct gmd_proc_metric kept = {.rollup = (enum gmd_rollup)metric->rollup};

    int r = open_counters(proc);
    if (r == 0)
        r = check_metric(proc->counters, metric, error);
    if (r == 0)
        r = GMD_TABLE_GROW(proc, proc->counters->metrics);
    if (r == 0)
        r = gmd_proc_copy_text(proc, &kept.name, metric->name);
    if (r == 0)
        r = gmd_proc_copy_text(proc, &kept.unit, metric->unit);
    if (r != 0) {
        free(kept.name);
        return r;
    }
    proc->counters->metrics.items[proc->counters->metrics.n++] = kept;
    return 0;
}

/* Returns NULL if there is no room. */
static struct gmd_counter_totals *totals_of(struct gmd_proc *proc, uint32_t work)
{
    struct gmd_counters *counters = proc->counters;

    if (gmd_proc_reserve(proc, &counters->totals.items, &counters->totals.capacity, work,
                         sizeof(struct gmd_counter_totals *)) < 0)
        return NULL;
    while (counters->totals.n < work)
        counters->totals.items[counters->totals.n++] = NULL;

    struct gmd_counter_totals **totals = &counters->totals.items[work - 1];
    if (!*totals)
        gmd_proc_allocate(proc, totals, sizeof(**totals) + gmd_counters_values_bytes(counters));
    return *totals;
}

/* Drops the older half of the launches if it must. Returns NULL if there is no room even so. */
static struct gmd_counted_launch *add_launch(struct gmd_proc *proc)
{
    struct gmd_counters *counters = proc->counters;
    size_t launch_bytes = gmd_counters_launch_bytes(counters);
    size_t n_kept = counters->launches.n;

    if (n_kept >= proc->model->options.history_points * LAUNCH_BYTES_PER_POINT / launch_bytes ||
        gmd_proc_reserve(proc, &counters->launches.items, &counters->launches.capacity, n_kept + 1,
                         launch_bytes) < 0) {
        if (n_kept == 0)
            return NULL;
        counters->launches.n = n_kept / 2;
        memmove(counters->launches.items, gmd_counters_launch(counters, n_kept - n_kept / 2),
                n_kept / 2 * launch_bytes);
    }
    return gmd_counters_launch(counters, counters->launches.n++);
}

static void read_values(struct gmd_metric_value *out, size_t n_values, const double *amounts,
                        const double *weights)
{
    for (size_t i = 0; i < n_values; i++)
        out[i] = weights[i] >= 0 ? (struct gmd_metric_value){amounts[i], weights[i]}
                                 : (struct gmd_metric_value){NAN, 1};
}

static void take_launch(struct gmd_proc *proc, const Gmd__CounterBatch *batch, size_t i)
{
    struct gmd_counters *counters = proc->counters;
    struct gmd_metric_value values[GMD_METRICS_MAX];
    size_t n = counters->metrics.n;

    struct gmd_process_gpu *proc_gpu =
        gmd_proc_gpu(proc, proc->defined.works.items[batch->work[i] - 1].gpu);
    if (proc_gpu)
        proc_gpu->state.used = true;

    counters->n_received = gmd_add_saturating(counters->n_received, 1);
    struct gmd_counter_totals *totals = totals_of(proc, batch->work[i]);
    if (!totals)
        return;
    read_values(values, n, batch->amount + i * n, batch->weight + i * n);
    gmd_counters_add(counters, totals->values, values);
    totals->n_measured = gmd_add_saturating(totals->n_measured, 1);
    counters->n_summed = gmd_add_saturating(counters->n_summed, 1);
    for (size_t j = 0; j < n; j++)
        GMD_EMIT_RECORD(
            proc, .type = GMD_RECORD_METRIC,
            .metric = {.time_ns = batch->time_ns[i],
                       .launch = batch->launch[i],
                       .value = gmd_metric_value_get(values[j], counters->metrics.items[j].rollup),
                       .work = batch->work[i],
                       .metric = (uint32_t)j + 1});

    struct gmd_counted_launch *kept = add_launch(proc);
    if (!kept)
        return;
    *kept = (struct gmd_counted_launch){
        .launch = batch->launch[i],
        .time_ns = batch->time_ns[i],
        .work = batch->work[i],
        .grid = {batch->grid_x[i], batch->grid_y[i], batch->grid_z[i]},
        .block = {batch->block_x[i], batch->block_y[i], batch->block_z[i]}};
    memcpy(kept->values, values, n * sizeof(*values));
}

static bool is_kernel(const struct gmd_proc *proc, uint32_t work)
{
    return gmd_id_is_defined(work, proc->defined.works.n) &&
           proc->defined.works.items[work - 1].type == GMD__WORK_TYPE__WORK_TYPE_KERNEL;
}

int gmd_apply_counters(struct gmd_proc *proc, const Gmd__CounterBatch *batch,
                       struct gmd_error *error)
{
    size_t n = batch->n_work;
    size_t n_values = proc->counters ? n * proc->counters->metrics.n : 0;

    if (n > 0 && n_values == 0)
        return GMD_BAD_EVENT(error, "counters came before their metrics were defined");
    if (batch->n_launch != n || batch->n_time_ns != n || batch->n_grid_x != n ||
        batch->n_grid_y != n || batch->n_grid_z != n || batch->n_block_x != n ||
        batch->n_block_y != n || batch->n_block_z != n || batch->n_amount != n_values ||
        batch->n_weight != n_values)
        return GMD_BAD_EVENT(error, "the columns of a batch of counters differ in length");
    for (size_t i = 0; i < n; i++)
        if (!is_kernel(proc, batch->work[i]))
            return GMD_BAD_EVENT(error, "counters name work %u, which is no kernel",
                                 batch->work[i]);

    for (size_t i = 0; i < n; i++)
        take_launch(proc, batch, i);
    return 0;
}

int gmd_apply_counter_status(struct gmd_proc *proc, const Gmd__CounterStatus *status)
{
    int r = open_counters(proc);
    if (r < 0)
        return r;

    struct gmd_counters *counters = proc->counters;
    counters->status = *status;
    GMD_DETACH(counters->status);
    gmd_text_copy(counters->problem, sizeof(counters->problem), status->problem);
    counters->status.problem = counters->problem;
    return 0;
}

int gmd_restore_counters(struct gmd_proc *proc, const Gmd__CounterCheckpoint *saved,
                         struct gmd_error *error)
{
    struct gmd_counters *counters = proc->counters;

    if (!counters || counters->metrics.n == 0 || !is_kernel(proc, saved->work) ||
        saved->n_amount != counters->metrics.n || saved->n_weight != counters->metrics.n)
        return GMD_BAD_EVENT(error, "the checkpoint of the counters is damaged");
    struct gmd_counter_totals *totals = totals_of(proc, saved->work);
    if (!totals)
        return -EDQUOT;
    if (saved->n_measured < totals->n_measured)
        return GMD_BAD_EVENT(error, "the checkpoint of the counters has too few launches");

    /* The launches that were kept have come already, and the rest are only in here. */
    uint64_t n_older = saved->n_measured - totals->n_measured;
    counters->n_received = gmd_add_saturating(counters->n_received, n_older);
    counters->n_summed = gmd_add_saturating(counters->n_summed, n_older);
    totals->n_measured = saved->n_measured;
    read_values(totals->values, counters->metrics.n, saved->amount, saved->weight);
    return 0;
}
