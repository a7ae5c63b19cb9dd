/*
 * The highest that a level has been in the last few minutes, in fixed memory. Asking changes
 * nothing, so any number of scrapers see the same spike. Zero means a level that was always 0.
 */
#ifndef GMD_MODEL_STATE_RECENT_H
#define GMD_MODEL_STATE_RECENT_H

#include <stdint.h>

#include "common/clock.h"
#include "common/common.h"

#define GMD_RECENT_STEP_NS (10 * GMD_SECOND)
#define GMD_RECENT_STEPS 32U

struct gmd_recent {
    uint64_t bytes; /* The level now. */
    uint64_t step;  /* Of the last change, counted from time 0. */
    uint64_t max_bytes[GMD_RECENT_STEPS];
};

/* The level is bytes from time_ns on. A time before the last change counts as that change's. */
static inline void gmd_recent_note(struct gmd_recent *recent, uint64_t time_ns, uint64_t bytes)
{
    uint64_t step = time_ns / GMD_RECENT_STEP_NS;

    if (step > recent->step) {
        for (uint64_t i = 0; i < GMD_MIN(step - recent->step, GMD_RECENT_STEPS); i++)
            recent->max_bytes[(step - i) % GMD_RECENT_STEPS] = recent->bytes;
        recent->step = step;
    }
    uint64_t *max_bytes = &recent->max_bytes[recent->step % GMD_RECENT_STEPS];
    *max_bytes = GMD_MAX(*max_bytes, bytes);
    recent->bytes = bytes;
}

/* Covers window_ns, which is at most GMD_RECENT_MAX_WINDOW_NS, and up to a step before it. */
static inline uint64_t gmd_recent_max(const struct gmd_recent *recent, uint64_t now_ns,
                                      uint64_t window_ns)
{
    uint64_t first = (now_ns - GMD_MIN(now_ns, window_ns)) / GMD_RECENT_STEP_NS;
    uint64_t max_bytes = recent->bytes;

    for (uint64_t i = 0; i < GMD_RECENT_STEPS && first + i <= recent->step; i++)
        max_bytes = GMD_MAX(max_bytes, recent->max_bytes[(recent->step - i) % GMD_RECENT_STEPS]);
    return max_bytes;
}

#endif
