/* The rows of job_states. For the database thread; failures are left in the database. */
#ifndef GMD_DAEMON_HISTORY_JOB_STATES_H
#define GMD_DAEMON_HISTORY_JOB_STATES_H

#include "daemon/history/database.h"
#include "daemon/history/entry.h"

/* What the history has of a job that the model takes for new. */
struct gmd_earlier_job {
    struct gmd_job_identity identity; /* Of the new one. */
    struct gmd_buffer state;          /* Owned. Empty if there is none. */
    struct gmd_job_origin origin;
    uint64_t saved_unix_ns;
    /* The highest in the rows of its steps: GMD_NO_FIGURE with no row, and 0 if none has a peak. */
    int64_t peak_bytes;
};

/* Replaces the state of that origin with the entry's, or if that is empty removes it. */
void gmd_job_states_put(struct gmd_database *database, const struct gmd_entry *entry,
                        struct gmd_job_origin origin);

/* Fills in all but the identity, whose job is of the daemon daemon_ns. Returns 0 or -ENOMEM. */
int gmd_job_states_find_earlier(struct gmd_database *database, struct gmd_earlier_job *earlier,
                                uint64_t daemon_ns);

/* Gives a loaded process's job its state. Returns 0, -ENOENT if none was kept, or -ENOMEM. */
int gmd_job_states_add_to(struct gmd_database *database, struct gmd_proc *proc);

/* Removes the states of jobs that were last seen running before then. */
void gmd_job_states_prune(struct gmd_database *database, uint64_t before_unix_ns);

#endif
