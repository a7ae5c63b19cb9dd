/* Turns the records of one process on one GPU into the GPU time that it is charged. No clock. */
#ifndef GMD_INJECTOR_THROTTLE_METER_H
#define GMD_INJECTOR_THROTTLE_METER_H

#include "injector/throttle/busy.h"
#include "injector/throttle/preemption_filter.h"

/* One activity record. */
struct gmd_gpu_work {
    uint32_t launch; /* The correlation id, which all the nodes of a graph launch share. */
    uint32_t stream;
    uint64_t kind;     /* Equal for work that should take equally long. */
    uint64_t start_ns; /* Both 0 if CUPTI has no times. */
    uint64_t end_ns;
    bool is_transfer; /* A copy engine does it, so it is free. */
};

struct gmd_busy_meter {
    struct gmd_busy busy;
    struct gmd_busy transfers;
    struct gmd_preemption_filter filter;
    struct gmd_gpu_work previous;

    /* Work that finds the GPU taken starts late, which is how a neighbour is noticed. */
    uint64_t cold_launch_ns;
    uint64_t cold_start_ns; /* 0 when there is none to judge. */
    int64_t least_delay_ns;
    uint64_t neighbour_until_ns;

    struct gmd_meter_totals {
        uint64_t charged_ns;
        uint64_t others_ns;
        uint32_t n_cold_starts;
        uint32_t n_late_starts;
        int64_t longest_delay_ns;
    } totals; /* For the log, which resets them. */
};

void gmd_meter_init(struct gmd_busy_meter *meter);
void gmd_meter_deinit(struct gmd_busy_meter *meter);

/* Returns the charge for work that has times. It is best given in the order in which it started. */
uint64_t gmd_meter_add(struct gmd_busy_meter *meter, const struct gmd_gpu_work *work,
                       uint64_t now_ns);

/* Notes when the first launch after a pause was made, and when it began to run. */
void gmd_meter_note_cold_start(struct gmd_busy_meter *meter, uint64_t launch_ns, uint64_t start_ns);

/* After a flush, when the process's earlier work is known too. */
void gmd_meter_judge(struct gmd_busy_meter *meter, uint64_t now_ns);

#endif
