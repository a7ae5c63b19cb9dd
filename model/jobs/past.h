/*
 * What a job has from a checkpoint: the part of its life that an earlier daemon saw, or that the
 * daemon which made a capture had merged.
 */
#ifndef GMD_MODEL_JOBS_PAST_H
#define GMD_MODEL_JOBS_PAST_H

#include "model/jobs/jobs.h"

/* The job lists no more PIDs of processes that the model has forgotten. */
#define GMD_JOB_PIDS_MAX 16384U

/* A process that ran at the checkpoint, and whose figures have not come again. */
struct gmd_awaited {
    uint32_t pid;
    bool is_traced;
    bool has_joined;            /* So that it no longer counts twice. */
    int64_t *peak_driver_bytes; /* By the job's slot. */
    size_t n_slots;
};

/* Returns 0, -EBADMSG or -ENOMEM. In a replay the newest checkpoint stands. */
int gmd_job_restore(struct gmd_job *job, const Gmd__JobCheckpoint *saved);

/* Call after each event about a member: it may be one that the job awaits. */
void gmd_job_welcome(struct gmd_proc *proc, bool has_new_gap);

/* Keeps the PID of a member that is about to be forgotten. */
void gmd_job_keep_pid(struct gmd_job *job, uint32_t pid);

/*
 * Gives its PIDs in rising order, each once: those that run, or with_ended all. The caller frees
 * *out. Returns how many, or -ENOMEM.
 */
int gmd_job_list_pids(const struct gmd_job *job, bool with_ended, uint32_t **out);

/* How many ended processes a capture's checkpoint counts, and the captures lack. */
uint64_t gmd_job_count_left_out(const struct gmd_job *job);

/* Why the peaks are inexact while the job awaits a process; false if it awaits none. */
bool gmd_job_awaits(const struct gmd_job *job, char out[static GMD_LABEL_BYTES]);

void gmd_job_free_past(struct gmd_job *job);

#endif
