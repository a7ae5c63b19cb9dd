/* Keeps the jobs in step with the processes. Without memory a process stays outside any job. */
#ifndef GMD_MODEL_JOBS_MEMBERS_H
#define GMD_MODEL_JOBS_MEMBERS_H

#include "model/state/state.h"

/* The job's slot for that GPU, which it adds if need be. Returns 0 if it has no room. */
uint32_t gmd_job_find_slot(struct gmd_job *job, const char *uuid);

/* Call after each event about the process, applied in full or not. */
void gmd_jobs_follow(struct gmd_proc *proc, const Gmd__Event *event);

/* Call after each reading. */
void gmd_jobs_read(struct gmd_model *model);

/* Call before the process is stripped or freed. Safe if it is in no job. */
void gmd_job_leave(struct gmd_proc *proc);

/* Merges what has waited out the window, and forgets old jobs. Call about once a second. */
void gmd_jobs_expire(struct gmd_model *model, uint64_t now_ns);

/* Call before the processes are freed. */
void gmd_jobs_free(struct gmd_model *model);

#endif
