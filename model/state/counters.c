#include "model/state/counters.h"

#include <stdlib.h>

void gmd_counters_free(struct gmd_counters *counters)
{
    if (!counters)
        return;

    for (size_t i = 0; i < counters->metrics.n; i++) {
        free(counters->metrics.items[i].name);
        free(counters->metrics.items[i].unit);
    }
    for (size_t i = 0; i < counters->totals.n; i++)
        free(counters->totals.items[i]);
    free(counters->metrics.items);
    free(counters->totals.items);
    free(counters->launches.items);
    free(counters);
}

void gmd_counters_add(const struct gmd_counters *counters, struct gmd_metric_value *totals,
                      const struct gmd_metric_value *values)
{
    for (size_t i = 0; i < counters->metrics.n; i++)
        gmd_metric_value_add(&totals[i], values[i], counters->metrics.items[i].rollup);
}
