/*
 * When a process had the GPU: the union of its work's times, in whatever order they are added. A
 * short gap between two pieces counts too, as it is part of what that work takes unthrottled.
 */
#ifndef GMD_INJECTOR_THROTTLE_BUSY_H
#define GMD_INJECTOR_THROTTLE_BUSY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GMD_BUSY_GAP_NS UINT64_C(250000)
#define GMD_BUSY_MAX_SPANS 2048U /* The oldest are forgotten. */

/* Zero means empty. */
struct gmd_busy {
    size_t n_spans;
    struct gmd_busy_span {
        uint64_t start_ns;
        uint64_t end_ns;
    } spans[GMD_BUSY_MAX_SPANS]; /* In order, and more than a gap apart. */
};

/* Returns by how much the union grew. */
uint64_t gmd_busy_add(struct gmd_busy *busy, uint64_t start_ns, uint64_t end_ns);

bool gmd_busy_overlaps(const struct gmd_busy *busy, uint64_t start_ns, uint64_t end_ns);

#endif
