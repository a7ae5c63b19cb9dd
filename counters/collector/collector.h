/*
 * This folder chooses launches and measures their hardware counters, for the injector and for the C
 * API. It runs in CUPTI's callbacks, on the job's threads. A measured launch has its GPU to itself:
 * other threads' launches and the calls of watch.h wait.
 */
#ifndef GMD_COUNTERS_COLLECTOR_COLLECTOR_H
#define GMD_COUNTERS_COLLECTOR_COLLECTOR_H

#include <stdatomic.h>

#include "counters/collector/collectives.h"
#include "counters/collector/filter.h"
#include "counters/collector/gpu_session.h"
#include "cuda/launch.h"
#include "proto/proto.h"

struct gmd_collector;

/* They run on the job's threads, several at once. Only the first two are needed. */
struct gmd_collector_hooks {
    /* At the exit of a launch that was measured. The values are in the session. */
    void (*on_values)(struct gmd_collector *collector, const struct gmd_launch *launch,
                      uint64_t index, const struct gmd_session *session);
    /* Comes once for what ends the counters, with code below 0, and once for each cause of missed
     * launches. */
    void (*on_problem)(struct gmd_collector *collector, int code, const char *message);
    /* Returns NULL, or why no launch may be measured just now. */
    const char *(*find_obstacle)(void);
    /* Around each time that the profiler may take or give back memory on the device. */
    void (*on_busy)(uint32_t device, bool is_busy);
    /* No more will be measured, and every GPU's counters have been given back. */
    void (*on_over)(void);
    /* What the process holds on the device. Without it, all that is in use there counts. */
    uint64_t (*find_held_bytes)(uint32_t device);
};

/* Set the first three, leave the rest zero, and call gmd_collector_init. */
struct gmd_collector {
    const struct gmd_collector_hooks *hooks;
    uint64_t n_to_skip;
    uint64_t n_to_measure; /* 0 for all. */

    /* Anyone may read these. */
    _Atomic uint32_t n_passes;
    _Atomic uint64_t n_skipped_collectives;
    _Atomic uint64_t n_skipped_graphs;
    _Atomic uint64_t n_failed;

    struct gmd_profiler_api api;
    struct gmd_filter filter;
    _Atomic uint64_t n_matched;
    _Atomic uint64_t n_settled; /* Of the chosen launches. */
    _Atomic uint64_t n_captures;
    _Atomic uint32_t n_taken; /* Sessions that are open, or about to be. */
    _Atomic bool is_over;
    _Atomic uint32_t causes_told; /* A bit for each cause of missed launches. */
    _Atomic bool has_captured_collective;
    _Atomic bool has_foreign_events;
    struct gmd_collectives collectives;
    struct gmd_gpu_session gpus[GMD_GPUS_MAX]; /* By CUDA's ordinal. */
};

/*
 * After gmd_driver_init and gmd_cupti_init. metrics is borrowed; for the pattern see filter.h.
 * Returns 0, -EINVAL, -ENOSYS or -ENOMEM. Either way gmd_collector_deinit may follow.
 */
__attribute__((warn_unused_result)) int gmd_collector_init(struct gmd_collector *collector,
                                                           const char *metrics, const char *pattern,
                                                           struct gmd_error *error);
void gmd_collector_deinit(struct gmd_collector *collector);

/* Takes the counters for the thread's context, if it has one. Before starting. */
__attribute__((warn_unused_result)) int gmd_collector_prepare(struct gmd_collector *collector,
                                                              struct gmd_error *error);

/* After subscribing. One runs at a time. Returns 0 or a negative errno. */
__attribute__((warn_unused_result)) int gmd_collector_start(struct gmd_collector *collector,
                                                            struct gmd_error *error);

/* Waits for the calls that are under way, and gives the counters back. Not from a callback. */
void gmd_collector_stop(struct gmd_collector *collector);

/* Measures no more. Each GPU's counters go back at its next launch. Never waits. */
void gmd_collector_give_up(struct gmd_collector *collector, int code, const char *message);

/* The same, but they are back when it returns. Also from another tool's callback. */
void gmd_collector_give_way(struct gmd_collector *collector, const char *message);

/*
 * For every callback, before anyone else hears of it. Returns true if nobody else should, as it is
 * a call that the profiler itself makes.
 */
bool gmd_collector_hear(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);

/* The listener for launch.h. */
void gmd_collector_hear_launch(const struct gmd_launch *launch);

/* The mangled name of a launch's kernel. */
const char *gmd_collector_symbol(const struct gmd_collector *collector,
                                 const struct gmd_launch *launch);

#endif
