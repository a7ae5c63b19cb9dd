/* What the answer for a whole run shares with that for a window. */
#ifndef GMD_MODEL_ANSWERS_KERNELS_H
#define GMD_MODEL_ANSWERS_KERNELS_H

#include "model/answers/counters.h"
#include "model/state/window.h"

/* Pointers are borrowed. */
struct gmd_kernel_request {
    const char *gpu;
    Gmd__Grouping by;
    uint32_t depth;
    bool per_launch;
    bool is_sampled; /* From the counted launches, and not from CUPTI's records. */
    /* What came before these is left out. */
    struct gmd_counter_mark counters;
    const struct gmd_record_window *since; /* NULL for the whole run. */
};

/* Writes all of the answer but its heading. Returns 0 or -ENOMEM. */
int gmd_write_kernels(struct gmd_writer *writer, const struct gmd_proc *proc,
                      const struct gmd_kernel_request *request);

#endif
