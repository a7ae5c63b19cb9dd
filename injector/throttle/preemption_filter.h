/*
 * Takes a neighbour's time slices out of kernel times. The GPU suspends a kernel when its process's
 * slice ends, and the record spans the pause, so a kernel is compared with its own earlier runs.
 */
#ifndef GMD_INJECTOR_THROTTLE_PREEMPTION_FILTER_H
#define GMD_INJECTOR_THROTTLE_PREEMPTION_FILTER_H

#include <stdbool.h>

#include "common/map.h"

struct gmd_preemption_filter {
    struct gmd_map kinds; /* Bounded: it starts afresh when it is full. */

    /* The latest wait that its kernel's own margin covered. */
    uint64_t wait_ns;
    uint64_t wait_key;
    uint32_t n_matches; /* How many more like it may pass. Each such wait earns one. */
};

void gmd_preemption_filter_init(struct gmd_preemption_filter *filter);
void gmd_preemption_filter_deinit(struct gmd_preemption_filter *filter);

/*
 * Learns from one run of the kernel with that key. Returns the process's own part of it: all, if it
 * has no neighbour.
 */
uint64_t gmd_preemption_filter_own_ns(struct gmd_preemption_filter *filter, uint64_t key,
                                      uint64_t duration_ns, bool has_neighbour);

#endif
