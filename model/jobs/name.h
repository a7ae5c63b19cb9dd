/* Which job a process belongs to. gmd_proc_job, in select.h, gives its name. */
#ifndef GMD_MODEL_JOB_NAME_H
#define GMD_MODEL_JOB_NAME_H

#include "model/jobs/job.h"

#define GMD_SHORT_CONTAINER_LENGTH 12U /* As `docker ps` prints it. */
#define GMD_SCOPE_BYTES (GMD_LABEL_BYTES + 64U)

enum gmd_job_kind gmd_proc_job_kind(const struct gmd_proc *proc);

/* Processes of one host are in one job if they have the same name and the same scope. */
void gmd_proc_job_scope(const struct gmd_proc *proc, char out[static GMD_SCOPE_BYTES]);

/* What follows the colon in that name of the process. Empty if it has none, or that is its job. */
void gmd_proc_inner_name(const struct gmd_proc *proc, enum gmd_job_kind kind,
                         char out[static GMD_JOB_BYTES]);

/* wanted is a Selector's job. Returns what follows its kind, or all of it if that is left out. */
const char *gmd_job_name_skip_kind(const char *wanted);

bool gmd_job_name_matches(const char *name, const char *wanted);

/* As that, for the process's job and for each job that it would be in without that one. */
bool gmd_proc_is_in_job(const struct gmd_proc *proc, const char *wanted);

/* The same, for its Slurm job, pod and container alone. */
bool gmd_proc_is_placed_in(const struct gmd_proc *proc, const char *wanted);

#endif
