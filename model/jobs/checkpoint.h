/* Writes what a job's members do not show by themselves. past.h reads it back. */
#ifndef GMD_MODEL_JOBS_CHECKPOINT_H
#define GMD_MODEL_JOBS_CHECKPOINT_H

#include "model/jobs/jobs.h"

/*
 * With a time, the peaks are as gmd_job_measure gives them then. With 0 they are those that are
 * settled, which merges nothing, and the checkpoint changes only when a peak or a member does. It
 * borrows from the job. Returns 0 or -ENOMEM; call gmd_job_checkpoint_deinit after either.
 */
int gmd_job_checkpoint_init(Gmd__JobCheckpoint *out, const struct gmd_job *job, uint64_t now_ns);
void gmd_job_checkpoint_deinit(Gmd__JobCheckpoint *checkpoint);

#endif
