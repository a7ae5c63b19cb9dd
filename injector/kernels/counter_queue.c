#include "injector/kernels/counter_queue.h"

#include <string.h>

#include "common/text.h"
#include "common/units.h"
#include "injector/base/base.h"
#include "injector/base/dictionary.h"
#include "injector/base/report.h"

#define QUEUE_MAX_BYTES (4 * GMD_MIB)

static const struct gmd_collector *_Atomic totals;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gmd_buffer frames;
static uint32_t n_metrics_defined;
static uint64_t n_measured;
static struct gmd_error problem;

void gmd_counter_queue_open(const struct gmd_collector *collector)
{
    totals = collector;
}

static bool define_metrics(const struct gmd_metric_plan *plan)
{
    for (; n_metrics_defined < plan->n_metrics; n_metrics_defined++) {
        struct gmd_metric *from = &plan->metrics[n_metrics_defined];
        Gmd__Metric metric = GMD__METRIC__INIT;
        metric.name = from->name;
        metric.unit = (char *)from->unit;
        metric.rollup = (Gmd__Rollup)from->rollup;
        Gmd__Definition definition = GMD__DEFINITION__INIT;
        definition.body_case = GMD__DEFINITION__BODY_METRIC;
        definition.metric = &metric;
        if (gmd_dictionary_define(&definition) == 0)
            return false;
    }
    return true;
}

static void encode(struct gmd_launch launch, uint32_t work, uint64_t index,
                   const struct gmd_session *session)
{
    static double amounts[GMD_METRICS_MAX]; /* Under the lock; too big for a job's stack. */
    static double weights[GMD_METRICS_MAX];
    uint64_t time_ns = gmd_host_now_ns();
    Gmd__CounterBatch batch = GMD__COUNTER_BATCH__INIT;

    for (size_t i = 0; i < session->plan->n_metrics; i++) {
        amounts[i] = session->values[i].amount;
        weights[i] = session->values[i].weight;
    }
    batch.work = &work;
    batch.launch = &index;
    batch.time_ns = &time_ns;
    batch.grid_x = &launch.grid[0];
    batch.grid_y = &launch.grid[1];
    batch.grid_z = &launch.grid[2];
    batch.block_x = &launch.block[0];
    batch.block_y = &launch.block[1];
    batch.block_z = &launch.block[2];
    batch.amount = amounts;
    batch.weight = weights;
    batch.n_work = batch.n_launch = batch.n_time_ns = 1;
    batch.n_grid_x = batch.n_grid_y = batch.n_grid_z = 1;
    batch.n_block_x = batch.n_block_y = batch.n_block_z = 1;
    batch.n_amount = batch.n_weight = session->plan->n_metrics;
    gmd_encode_report(&frames, &GMD_REPORT(COUNTERS, counters, &batch));
}

void gmd_counter_queue_add(const struct gmd_launch *launch, uint32_t work, uint64_t index,
                           const struct gmd_session *session)
{
    pthread_mutex_lock(&lock);
    n_measured++;
    if (work && frames.size_bytes < QUEUE_MAX_BYTES && define_metrics(session->plan))
        encode(*launch, work, index, session);
    pthread_mutex_unlock(&lock);
}

void gmd_counter_queue_set_problem(const char *message)
{
    pthread_mutex_lock(&lock);
    gmd_text_copy(problem.message, sizeof(problem.message), message);
    pthread_mutex_unlock(&lock);
}

static int add_status(struct gmd_buffer *out, const struct gmd_collector *collector,
                      uint64_t *status_hash)
{
    Gmd__CounterStatus status = GMD__COUNTER_STATUS__INIT;
    status.n_passes = collector->n_passes;
    status.n_measured = n_measured;
    status.n_skipped_collectives = collector->n_skipped_collectives;
    status.n_skipped_graphs = collector->n_skipped_graphs;
    status.n_failed = collector->n_failed;
    status.problem = problem.message;

    const uint64_t numbers[] = {status.n_passes, status.n_measured, status.n_skipped_collectives,
                                status.n_skipped_graphs, status.n_failed};
    uint64_t hash =
        gmd_hash(status.problem, strlen(status.problem), gmd_hash(numbers, sizeof(numbers), 0));
    if (hash == *status_hash)
        return 0;
    *status_hash = hash;
    return gmd_encode_report(out, &GMD_REPORT(COUNTER_STATUS, counter_status, &status));
}

int gmd_counter_queue_take(struct gmd_buffer *out_frames, uint64_t *status_hash)
{
    const struct gmd_collector *collector = totals;
    if (!collector)
        return 0;

    pthread_mutex_lock(&lock);
    struct gmd_buffer empty = *out_frames;
    *out_frames = frames;
    frames = empty;
    int r = add_status(out_frames, collector, status_hash);
    pthread_mutex_unlock(&lock);
    return r;
}
