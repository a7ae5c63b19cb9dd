/*
 * Work on the GPUs that may be waiting for another rank. Measuring waits for a context's work, so
 * behind a receive it would hold up the send that the other rank needs first. An event after each
 * piece tells when that has ended. Any thread; nothing here waits for a GPU.
 */
#ifndef GMD_COUNTERS_COLLECTOR_COLLECTIVES_H
#define GMD_COUNTERS_COLLECTOR_COLLECTIVES_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "counters/collector/profiler_api.h"

struct gmd_collective {
    CUcontext context;
    CUevent end;
};

struct gmd_collectives {
    const struct gmd_profiler_api *api; /* Borrowed. */
    _Atomic bool has_lost_one;          /* It got no event, so it counts as running for good. */

    pthread_mutex_t lock; /* Of the rest. */
    struct gmd_collective *items;
    size_t n_items;
    size_t capacity;
};

void gmd_collectives_init(struct gmd_collectives *collectives, const struct gmd_profiler_api *api);

/* Forgets them all, and frees its memory. Safe to repeat, and it can be used again. */
void gmd_collectives_clear(struct gmd_collectives *collectives);

/* Just after the work went into the stream, which is not being captured. */
void gmd_collectives_add(struct gmd_collectives *collectives, CUcontext context, CUstream stream);

/* On any GPU, as a stream on one can wait for an event on another. */
bool gmd_collectives_are_running(struct gmd_collectives *collectives);

/* The context is ending, and its events with it. */
void gmd_collectives_forget(struct gmd_collectives *collectives, CUcontext context);

#endif
