/*
 * A process's hardware counters: totals for each kind of work, and its newest launches one by one.
 * Having no room for them is counted, and is no reason to refuse the process.
 */
#ifndef GMD_MODEL_STATE_COUNTERS_H
#define GMD_MODEL_STATE_COUNTERS_H

#include "common/common.h"
#include "counters/metrics/value.h"
#include "model/state/values.h"
#include "proto/capture.pb-c.h"

struct gmd_proc_metric {
    char *name; /* Safe as a key in JSON. */
    char *unit;
    enum gmd_rollup rollup;
};

/* Both end with one value for each metric. */
struct gmd_counter_totals {
    uint64_t n_measured;
    struct gmd_metric_value values[];
};

struct gmd_counted_launch {
    uint64_t launch;
    uint64_t time_ns;
    uint32_t work;
    uint32_t grid[3];
    uint32_t block[3];
    struct gmd_metric_value values[];
};

struct gmd_counters {
    GMD_TABLE(struct gmd_proc_metric) metrics;     /* Fixed once there are totals. */
    GMD_TABLE(struct gmd_counter_totals *) totals; /* By work; NULL if none was measured. */
    GMD_TABLE(uint8_t) launches;                   /* See gmd_counters_launch. */
    uint64_t n_received;
    uint64_t n_summed;         /* Those that had room in the totals. The kept ones are the last. */
    Gmd__CounterStatus status; /* Its problem is the next member. */
    char problem[sizeof(struct gmd_error)];
};

void gmd_counters_free(struct gmd_counters *counters);

/* Adds one value of each metric to its total. */
void gmd_counters_add(const struct gmd_counters *counters, struct gmd_metric_value *totals,
                      const struct gmd_metric_value *values);

/* How many launches were measured and are missing from the totals. */
static inline uint64_t gmd_counters_n_lost(const struct gmd_counters *counters)
{
    return GMD_MAX(counters->status.n_measured, counters->n_received) - counters->n_summed;
}

static inline size_t gmd_counters_values_bytes(const struct gmd_counters *counters)
{
    return counters->metrics.n * sizeof(struct gmd_metric_value);
}

static inline size_t gmd_counters_launch_bytes(const struct gmd_counters *counters)
{
    return sizeof(struct gmd_counted_launch) + gmd_counters_values_bytes(counters);
}

/* Of those that are kept, oldest first. */
static inline struct gmd_counted_launch *gmd_counters_launch(const struct gmd_counters *counters,
                                                             size_t index)
{
    return (void *)(counters->launches.items + index * gmd_counters_launch_bytes(counters));
}

#endif
