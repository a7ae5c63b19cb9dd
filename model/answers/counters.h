/* The counters in an answer about kernels, for a whole run or since a mark. */
#ifndef GMD_MODEL_ANSWERS_COUNTERS_H
#define GMD_MODEL_ANSWERS_COUNTERS_H

#include "model/state/counters.h"
#include "model/state/proc.h"

/* How far the counters had got. Zero is the start of the run. */
struct gmd_counter_mark {
    uint64_t n_summed;
    uint64_t n_lost;
    uint64_t n_skipped_collectives;
    uint64_t n_skipped_graphs;
    uint64_t n_failed;
};

struct gmd_counter_mark gmd_counters_mark(const struct gmd_proc *proc);

struct gmd_counter_view {
    const struct gmd_proc *proc; /* Borrowed, as is the next. */
    const char *gpu;
    struct gmd_counter_mark since;
    size_t first_launch; /* Of those that are kept. */
    uint64_t n_unlisted; /* Summed since the mark, and no longer kept. */
    uint64_t n_measured;
    /* By work id. Since a mark they are summed from the kept launches, and belong to the view. */
    struct gmd_counter_totals **totals;
    uint32_t *next; /* By work id: the next of one row, or 0. For the caller to fill in. */
};

/* Returns 0 or -ENOMEM; either way gmd_counter_view_deinit must follow. */
int gmd_counter_view_init(struct gmd_counter_view *view, const struct gmd_proc *proc,
                          const char *gpu, struct gmd_counter_mark since);
void gmd_counter_view_deinit(struct gmd_counter_view *view);

/* Writes "counters", and with per_launch also "launches" and "n_launches_omitted". */
void gmd_write_counters(struct gmd_writer *writer, const struct gmd_counter_view *view,
                        bool per_launch);

/* Writes "metrics" and "metric_weights" of the works chained from first_work, which may be 0. */
void gmd_write_metrics(struct gmd_writer *writer, const struct gmd_counter_view *view,
                       uint32_t first_work);

#endif
