/* What the answer for a whole run shares with that for a window. */
#ifndef GMD_MODEL_ANSWER_KERNELS_H
#define GMD_MODEL_ANSWER_KERNELS_H

#include "model/answer_counters.h"

struct gmd_work_mark {
    Gmd__WorkTotals totals;
    uint64_t n_launches;
};

/* Pointers are borrowed. */
struct gmd_kernel_request {
    const char *gpu;
    Gmd__Grouping by;
    uint32_t depth;
    bool per_launch;
    bool is_sampled; /* From the counted launches, and not from CUPTI's records. */
    /* What came before these is left out. */
    struct gmd_counter_mark counters;
    const struct gmd_work_mark *marks; /* For the first n_marks works. */
    size_t n_marks;
};

/* Writes all of the answer but its heading. Returns 0 or -ENOMEM. */
int gmd_write_kernels(struct gmd_writer *writer, const struct gmd_proc *proc,
                      const struct gmd_kernel_request *request);

#endif
