/* What the stacks of one process, and those of a job, have in common. */
#ifndef GMD_MODEL_ANSWERS_STACKS_H
#define GMD_MODEL_ANSWERS_STACKS_H

#include "model/answers/answers.h"
#include "model/stacks/groups.h"

struct gmd_stacks_moment {
    uint64_t time_ns; /* On the clock of the question's process. */
    bool is_exact;
    bool adds_peaks; /* Of several GPUs, each at a moment of its own. */
};

/* Fails with -ENODATA if the query is by role, and the process's tensors have none. */
int gmd_check_roles(const Gmd__Query *query, const struct gmd_proc *proc, struct gmd_error *error);

/* Groups and sorts what the question's process held. Call gmd_site_groups_deinit after a failure
 * too. */
int gmd_stacks_gather(const struct gmd_question *question, struct gmd_site_groups *groups,
                      struct gmd_stacks_moment *out);

/* Writes what follows the heading. The groups are sorted. */
void gmd_write_stacks(const struct gmd_question *question, const struct gmd_stacks_moment *moment,
                      struct gmd_site_groups *groups);

/* As gmd_answer_stacks, for all the processes that the selector matches. */
int gmd_answer_job_stacks(const struct gmd_question *question);

#endif
