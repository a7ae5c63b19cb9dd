/*
 * Finds what the history has of a job that the model takes for new: its life before a restart of
 * the daemon, or before a pause longer than keep_ended. Loop thread only.
 */
#ifndef GMD_DAEMON_HISTORY_JOB_RESUME_H
#define GMD_DAEMON_HISTORY_JOB_RESUME_H

#include "model/ask.h"

struct gmd_history;

/* True until the history has said what it has of a job that may be in it. */
bool gmd_job_resume_is_due(const struct gmd_history *history, const struct gmd_job *job);

/* Looks the new jobs up one at a time, and never waits. Call in each turn while history is on. */
void gmd_job_resume_work(struct gmd_history *history);

/* Call before the database thread is closed. */
void gmd_job_resume_stop(struct gmd_history *history);

#endif
