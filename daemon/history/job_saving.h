/* Writes each job's state when that changes, so that its peaks outlast the daemon. Loop thread
 * only. */
#ifndef GMD_DAEMON_HISTORY_JOB_SAVING_H
#define GMD_DAEMON_HISTORY_JOB_SAVING_H

#include "daemon/history/entry.h"

struct gmd_history;

void gmd_job_saving_init(struct gmd_history *history);
void gmd_job_saving_deinit(struct gmd_history *history);

/* The job with that id goes on from the one of that origin, and takes over its rows. */
void gmd_job_saving_continue(struct gmd_history *history, uint32_t id,
                             struct gmd_job_origin origin);

/* Saves the running jobs whose settled figures have changed. Call about once a second. */
void gmd_job_saving_tick(struct gmd_history *history, uint64_t now_ns);

/* Saves every running job with its newest records. */
void gmd_job_saving_finish(struct gmd_history *history);

#endif
