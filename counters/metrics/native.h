/* CUPTI's own names, such as dram__bytes_read.sum.per_second, and how their values add up. */
#ifndef GMD_COUNTERS_METRICS_NATIVE_H
#define GMD_COUNTERS_METRICS_NATIVE_H

#include "counters/metrics/catalogue.h"
#include "counters/metrics/value.h"

#define GMD_METRIC_NAME_BYTES 200U /* With the NUL. */
/* Room for a suffix, or another counter's stem, beside a name. */
#define GMD_NATIVE_NAME_BYTES (GMD_METRIC_NAME_BYTES + 56U)

struct gmd_native {
    char name[GMD_NATIVE_NAME_BYTES]; /* With its suffix. */
    const char *unit;
    enum gmd_rollup rollup;
    /* Of a ratio: the metric that is its denominator, or the duration if CUPTI has none. */
    char weight[GMD_NATIVE_NAME_BYTES];
};

/* The length of a name without its suffix. */
size_t gmd_native_base_length(const char *name);

/* A name with no suffix gets the usual one. Returns false if the chip has no such metric. */
bool gmd_native_resolve(struct gmd_native *out, struct gmd_catalogue *catalogue, const char *name);

#endif
