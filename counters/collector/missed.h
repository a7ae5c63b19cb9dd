/* Counts a chosen launch that gave no values, and says why at the first of each cause. */
#ifndef GMD_COUNTERS_COLLECTOR_MISSED_H
#define GMD_COUNTERS_COLLECTOR_MISSED_H

#include "counters/collector/collector.h"

enum gmd_miss_cause {
    GMD_MISS_OBSTACLE,
    GMD_MISS_SHARING,
    GMD_MISS_COLLECTIVE,
    GMD_MISS_CAPTURE,
    GMD_MISS_NO_NAME,
    GMD_MISS_EARLIER_FAILURE,
    GMD_MISS_FAILURE,
    GMD_MISS_NO_VALUES,
};

/* For all but the first two causes. */
void gmd_miss(struct gmd_collector *collector, enum gmd_miss_cause cause);
void gmd_miss_with(struct gmd_collector *collector, enum gmd_miss_cause cause, const char *message);
/* how is sharing.h's. */
void gmd_miss_shared(struct gmd_collector *collector, const char *how);

#endif
