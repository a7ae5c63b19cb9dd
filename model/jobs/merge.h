/*
 * Merges the members' changes by the monotonic clock. Each process sends on its own schedule, so
 * live changes wait in its queue until the others' of that time must have come. Captures are read
 * one after another, so there the members' change logs are merged when the figures are asked for.
 */
#ifndef GMD_MODEL_JOBS_MERGE_H
#define GMD_MODEL_JOBS_MERGE_H

#include "model/jobs/jobs.h"

/* Queues the change of what the process holds on a GPU, if any. Call after each record. */
void gmd_job_note(struct gmd_proc *proc, struct gmd_process_gpu *proc_gpu, Gmd__Space space,
                  uint64_t time_ns);

/* The same for totals that came without records. Call after each event. */
void gmd_job_catch_up(struct gmd_proc *proc, struct gmd_process_gpu *proc_gpu);

/* The same for a footprint that a sample or a reading has changed. */
void gmd_job_note_footprint(struct gmd_proc *proc, struct gmd_process_gpu *proc_gpu);

/* After a gap, a member's own peaks may be above any that its records show. */
void gmd_job_keep_peaks(const struct gmd_proc *proc, const struct gmd_process_gpu *proc_gpu);

/* The member has sent all its changes from before then. */
uint64_t gmd_member_heard_ns(const struct gmd_proc *proc);

/* Queues the release of all that the process holds, as it ends or leaves. */
void gmd_job_release(struct gmd_proc *proc);

/* Merges the queued changes up to and including until_ns, for good. */
void gmd_job_settle(struct gmd_job *job, uint64_t until_ns);

/* Gives back the memory of the process's queue, and drops what is in it. */
void gmd_job_free_queue(struct gmd_proc *proc);

static inline size_t gmd_job_level_index(size_t slot, enum gmd_job_sum sum)
{
    return slot * GMD_JOB_N_SUMS + sum;
}

/*
 * Fills in the levels of each slot, by that index, as gmd_job_settle would, and leaves the job as
 * it is. Returns 0 or -ENOMEM.
 */
__attribute__((warn_unused_result)) int
gmd_job_preview(const struct gmd_job *job, uint64_t until_ns, struct gmd_job_level *levels);

/* True for a process that another capture has too, and has for longer. */
bool gmd_member_is_duplicate(const struct gmd_proc *proc);

#endif
