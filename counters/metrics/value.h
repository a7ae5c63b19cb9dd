/*
 * A metric's value for one launch or many. A ratio keeps its two sides apart, so that launches add
 * up to the ratio of the whole and not to a mean of ratios.
 */
#ifndef GMD_COUNTERS_METRICS_VALUE_H
#define GMD_COUNTERS_METRICS_VALUE_H

#include <math.h>

/* The numbers are those of Rollup in report.proto. */
enum gmd_rollup {
    GMD_ROLLUP_SUM,
    GMD_ROLLUP_RATIO,
    GMD_ROLLUP_MAX,
    GMD_ROLLUP_MIN
};

static inline const char *gmd_rollup_name(enum gmd_rollup rollup)
{
    static const char *const names[] = {"sum", "ratio", "max", "min"};
    return names[rollup];
}

/* Zero means no launch yet. */
struct gmd_metric_value {
    double amount; /* NAN if unknown, which makes every total that includes it unknown. */
    double weight; /* A ratio's denominator; otherwise the number of launches. */
};

static inline void gmd_metric_value_add(struct gmd_metric_value *total,
                                        struct gmd_metric_value value, enum gmd_rollup rollup)
{
    if (rollup == GMD_ROLLUP_SUM || rollup == GMD_ROLLUP_RATIO)
        total->amount += value.amount;
    else if (isnan(total->amount) || value.weight == 0)
        return;
    else if (total->weight == 0 || isnan(value.amount) ||
             (value.amount > total->amount) == (rollup == GMD_ROLLUP_MAX))
        total->amount = value.amount;
    total->weight += value.weight;
}

/* NAN if there is none, as for the hit rate of a kernel that made no requests. */
static inline double gmd_metric_value_get(struct gmd_metric_value value, enum gmd_rollup rollup)
{
    if (!(value.weight > 0) || isinf(value.weight))
        return NAN;
    double result = rollup == GMD_ROLLUP_RATIO ? value.amount / value.weight : value.amount;
    return isfinite(result) ? result : NAN;
}

#endif
