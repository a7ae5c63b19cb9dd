/* Gives counters back as their status, metrics and kept launches, and then each kernel's totals. */
#include "common/common.h"
#include "model/capture/capture.h"
#include "model/state/counters.h"

#define VALUES_PER_EVENT 1024U

static int dump_metric(const struct gmd_dump *dump, size_t index)
{
    const struct gmd_proc_metric *kept = &dump->proc->counters->metrics.items[index];
    Gmd__Metric metric = GMD__METRIC__INIT;
    Gmd__Definition definition = GMD__DEFINITION__INIT;
    Gmd__Report report = GMD__REPORT__INIT;

    metric.name = kept->name;
    metric.unit = kept->unit;
    metric.rollup = (Gmd__Rollup)kept->rollup;
    definition.id = (uint32_t)index + 1;
    definition.body_case = GMD__DEFINITION__BODY_METRIC;
    definition.metric = &metric;
    report.body_case = GMD__REPORT__BODY_DEFINITION;
    report.definition = &definition;
    return gmd_dump_report(dump, &report);
}

static int dump_status(const struct gmd_dump *dump)
{
    const struct gmd_counters *counters = dump->proc->counters;
    Gmd__CounterStatus status = counters->status;
    Gmd__Report report = GMD__REPORT__INIT;

    /* So that those which found no room still count as lost. */
    status.n_measured = GMD_MAX(status.n_measured, counters->n_received);
    report.body_case = GMD__REPORT__BODY_COUNTER_STATUS;
    report.counter_status = &status;
    return gmd_dump_report(dump, &report);
}

static void write_values(double *amounts, double *weights, const struct gmd_metric_value *values,
                         size_t n_values)
{
    for (size_t i = 0; i < n_values; i++) {
        amounts[i] = values[i].amount;
        weights[i] = values[i].weight;
    }
}

static int dump_launches(const struct gmd_dump *dump, size_t first, size_t n)
{
    const struct gmd_counters *counters = dump->proc->counters;
    size_t n_metrics = counters->metrics.n;
    uint32_t columns[7][VALUES_PER_EVENT];
    uint64_t wide_columns[2][VALUES_PER_EVENT];
    double sides[2][VALUES_PER_EVENT];
    Gmd__CounterBatch batch = GMD__COUNTER_BATCH__INIT;
    Gmd__Report report = GMD__REPORT__INIT;

    for (size_t i = 0; i < n; i++) {
        const struct gmd_counted_launch *kept = gmd_counters_launch(counters, first + i);
        for (size_t axis = 0; axis < 3; axis++) {
            columns[axis][i] = kept->grid[axis];
            columns[3 + axis][i] = kept->block[axis];
        }
        columns[6][i] = kept->work;
        wide_columns[0][i] = kept->launch;
        wide_columns[1][i] = kept->time_ns;
        write_values(sides[0] + i * n_metrics, sides[1] + i * n_metrics, kept->values, n_metrics);
    }
    batch.grid_x = columns[0];
    batch.grid_y = columns[1];
    batch.grid_z = columns[2];
    batch.block_x = columns[3];
    batch.block_y = columns[4];
    batch.block_z = columns[5];
    batch.work = columns[6];
    batch.launch = wide_columns[0];
    batch.time_ns = wide_columns[1];
    batch.amount = sides[0];
    batch.weight = sides[1];
    batch.n_grid_x = batch.n_grid_y = batch.n_grid_z = n;
    batch.n_block_x = batch.n_block_y = batch.n_block_z = n;
    batch.n_work = batch.n_launch = batch.n_time_ns = n;
    batch.n_amount = batch.n_weight = n * n_metrics;
    report.body_case = GMD__REPORT__BODY_COUNTERS;
    report.counters = &batch;
    return gmd_dump_report(dump, &report);
}

static int dump_totals(const struct gmd_dump *dump, size_t index)
{
    const struct gmd_counters *counters = dump->proc->counters;
    const struct gmd_counter_totals *totals = counters->totals.items[index];
    double sides[2][GMD_METRICS_MAX];
    Gmd__CounterCheckpoint saved = GMD__COUNTER_CHECKPOINT__INIT;
    Gmd__Checkpoint checkpoint = GMD__CHECKPOINT__INIT;
    Gmd__Event event = GMD__EVENT__INIT;

    write_values(sides[0], sides[1], totals->values, counters->metrics.n);
    saved.work = (uint32_t)index + 1;
    saved.n_measured = totals->n_measured;
    saved.amount = sides[0];
    saved.weight = sides[1];
    saved.n_amount = saved.n_weight = counters->metrics.n;
    checkpoint.body_case = GMD__CHECKPOINT__BODY_COUNTERS;
    checkpoint.counters = &saved;
    event.body_case = GMD__EVENT__BODY_CHECKPOINT;
    event.checkpoint = &checkpoint;
    return gmd_dump_emit(dump, &event);
}

int gmd_dump_counters(const struct gmd_dump *dump)
{
    const struct gmd_counters *counters = dump->proc->counters;
    if (!counters)
        return 0;

    size_t step = VALUES_PER_EVENT / GMD_MAX(counters->metrics.n, 1);
    int r = dump_status(dump);
    for (size_t i = 0; r == 0 && i < counters->metrics.n; i++)
        r = dump_metric(dump, i);
    for (size_t i = 0; r == 0 && i < counters->launches.n; i += step)
        r = dump_launches(dump, i, GMD_MIN(counters->launches.n - i, step));
    for (size_t i = 0; r == 0 && i < counters->totals.n; i++)
        r = counters->totals.items[i] ? dump_totals(dump, i) : 0;
    return r;
}
