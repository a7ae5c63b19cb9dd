/*
 * Tells steady growth from a warm-up or a sawtooth. Time is cut into windows, and what counts is
 * the floor of each: the bytes that were held all through it.
 */
#ifndef GMD_MODEL_ANSWERS_GROWTH_H
#define GMD_MODEL_ANSWERS_GROWTH_H

#include "model/state/proc.h"

#define GMD_GROWTH_WINDOWS 32U

struct gmd_growth {
    uint64_t floor_bytes[GMD_GROWTH_WINDOWS];
    uint64_t ceiling_bytes[GMD_GROWTH_WINDOWS];
};

/*
 * Adds each site's windows from from_ns on to out[group_of_site[id - 1]], unless that index is
 * negative. window_ns is not 0. Returns 0 or -ENOMEM.
 */
int gmd_growth_measure(struct gmd_growth *out, const struct gmd_proc *proc,
                       const int *group_of_site, uint64_t from_ns, uint64_t window_ns);

/* Bytes a second, at least 1; or 0 if this is no steady growth. */
uint64_t gmd_growth_rate(const struct gmd_growth *growth, uint64_t live_bytes, uint64_t window_ns);

#endif
