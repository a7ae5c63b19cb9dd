/* The stacks of an out-of-memory report: who held the most, and what outlives the process. */
#ifndef GMD_MODEL_STACKS_OOM_STACKS_H
#define GMD_MODEL_STACKS_OOM_STACKS_H

#include "model/stacks/groups.h"
#include "model/state/oom.h"

#define GMD_OOM_LARGEST_GROUPS 5U

struct gmd_oom_stacks {
    struct gmd_shown_stack failed;
    /* What was taken from the driver, and then the tensors. */
    struct gmd_shown_group largest[2][GMD_OOM_LARGEST_GROUPS];
    size_t n_largest[2];
};

/* Sorted groups of what was held. Returns 0 or -ENOMEM; either way deinit must follow. */
int gmd_oom_groups_init(struct gmd_site_groups *groups, const struct gmd_proc *proc,
                        const struct gmd_oom *oom, bool all_frames, bool of_tensors);

/*
 * Lets the report outlive the process's definitions, with a copy of its folded stacks. It goes
 * without them if they are very large, or if there is no memory.
 */
void gmd_oom_keep_stacks(struct gmd_oom *oom, const struct gmd_proc *proc);

#endif
