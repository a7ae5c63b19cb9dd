/* What to say about a name that is no metric. */
#ifndef GMD_COUNTERS_METRICS_NEAREST_H
#define GMD_COUNTERS_METRICS_NEAREST_H

#include "counters/metrics/catalogue.h"

/* name is shorter than GMD_METRIC_NAME_BYTES. catalogue may be NULL. Returns -EINVAL. */
int gmd_metric_refuse(struct gmd_catalogue *catalogue, const char *name, struct gmd_error *error);

#endif
