/* The names that CUPTI does not have: nvprof's, a few of our own, and presets. */
#ifndef GMD_COUNTERS_METRICS_DERIVED_H
#define GMD_COUNTERS_METRICS_DERIVED_H

#include <stddef.h>

/*
 * top and bottom are sums such as "a.sum + 2*b.sum" of CUPTI's metrics. In "a|b", b stands in on
 * the chips that lack a, and "a|" is left out there. With no bottom, the metric adds up over
 * launches as top's terms do.
 */
struct gmd_derived {
    const char *name;
    const char *description;
    const char *unit;
    const char *top;
    const char *bottom;
};

struct gmd_preset {
    const char *name;
    const char *description;
    const char *members; /* With commas. */
};

/* Each ends with a row of NULLs. */
extern const struct gmd_derived gmd_derived_metrics[];
extern const struct gmd_preset gmd_presets[];

/* These return NULL if there is none. */
const struct gmd_derived *gmd_derived_find(const char *name);
const struct gmd_preset *gmd_preset_find(const char *name);

#endif
