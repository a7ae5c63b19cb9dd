/* The stacks of an out-of-memory report: who held the most, and what outlives the process. */
#ifndef GMD_MODEL_STACKS_OOM_STACKS_H
#define GMD_MODEL_STACKS_OOM_STACKS_H

#include "model/stacks/groups.h"
#include "model/state/oom.h"

#define GMD_OOM_LARGEST_GROUPS 5U

enum gmd_oom_list {
    GMD_OOM_LARGEST, /* Of what was taken from the driver. */
    GMD_OOM_LARGEST_TENSORS,
    GMD_OOM_GROWING,
    GMD_N_OOM_LISTS,
};

struct gmd_oom_stacks {
    struct gmd_shown_stack failed;
    struct gmd_shown_group largest[GMD_N_OOM_LISTS][GMD_OOM_LARGEST_GROUPS];
    size_t n_largest[GMD_N_OOM_LISTS];
};

/* Sorted groups of what was held. Returns 0 or -ENOMEM; either way deinit must follow. */
int gmd_oom_groups_init(struct gmd_site_groups *groups, const struct gmd_proc *proc,
                        const struct gmd_oom *oom, bool all_frames, bool of_tensors);

/* The stack that failed. Returns 0 or -ENOMEM. */
int gmd_oom_fill_request(struct gmd_shown_stack *shown, const struct gmd_proc *proc,
                         const struct gmd_oom *oom, bool all_frames);

/*
 * A copy of the lists and the failed stack that outlives the process's definitions, in one block.
 * Returns NULL if they are very large, or if there is no memory.
 */
struct gmd_oom_stacks *gmd_oom_stacks_pack(struct gmd_site_groups groups[static GMD_N_OOM_LISTS],
                                           const struct gmd_oom *oom);

#endif
