/*
 * Decides when a process may launch on one GPU, so that its GPU time keeps to a share. A launch is
 * charged at once with what its like took before, as a queue can hold seconds of work, and the
 * charge is put right when its records come. It has no clock, no lock and no CUDA.
 */
#ifndef GMD_INJECTOR_THROTTLE_PACE_H
#define GMD_INJECTOR_THROTTLE_PACE_H

#include "injector/throttle/meter.h"

#define GMD_PACE_WHOLE 10000U /* Shares are in these parts of the GPU. */

struct gmd_pace {
    uint32_t share;
    uint64_t paid_ns;  /* The time by which the share has paid for all that was launched. */
    uint64_t pause_ns; /* How long past that the current pause lasts; 0 outside a pause. */
    uint64_t held_ns;  /* When it began. */
    uint64_t since_ns; /* Work that ended earlier is from before the limit. */
    uint64_t random;

    struct gmd_map costs;    /* By kind of launch. Both are bounded. */
    struct gmd_map launches; /* Those whose records are awaited, by id. */
    uint64_t new_cost_ns;    /* The mean cost of a kind's first launch. */
    uint64_t mean_cost_ns;   /* Of all launches; 0 before the first record. */
    uint64_t last_launch_ns;
    uint64_t last_measured_ns; /* When the latest launch that has had a record was made. */
    uint64_t blind_ns;         /* When to stop expecting records, if none has come by then. */
    uint64_t catch_up_ns;
    uint64_t sweep_ns;
    bool has_records; /* They are on, and no guest profiler has them. */
    struct gmd_busy_meter meter;

    uint64_t charged_total_ns; /* All charges so far, estimates too. */
};

struct gmd_pace_launch {
    uint32_t id;   /* As in its records. */
    uint64_t kind; /* Not 0. Equal for launches that should cost the same. */
    bool is_graph;
};

void gmd_pace_init(struct gmd_pace *pace);
void gmd_pace_deinit(struct gmd_pace *pace);

/* 0 and GMD_PACE_WHOLE mean no limit. What is owed is then paid at the new rate. */
void gmd_pace_set_share(struct gmd_pace *pace, uint32_t share, uint64_t now_ns);

/* How long a launch must still wait. Records can change that, so ask again until it is 0. */
uint64_t gmd_pace_wait_ns(struct gmd_pace *pace, uint64_t now_ns);

/* Charges a launch that has waited. Returns true if gmd_pace_submitted should follow. */
bool gmd_pace_launch(struct gmd_pace *pace, const struct gmd_pace_launch *launch, uint64_t now_ns);

/* The launch call has returned. */
void gmd_pace_submitted(struct gmd_pace *pace, uint32_t id, uint64_t now_ns);

/* The launch call has failed, so it costs nothing. */
void gmd_pace_cancel(struct gmd_pace *pace, uint32_t id, uint64_t now_ns);

void gmd_pace_record(struct gmd_pace *pace, const struct gmd_gpu_work *work, uint64_t now_ns);

/* After each flush, and at least a few times a second. */
void gmd_pace_tick(struct gmd_pace *pace, bool has_records, uint64_t now_ns);

#endif
