/* Gives a row to each job that was saved while it ran, and that no daemon saw end. */
#ifndef GMD_DAEMON_HISTORY_UNSEEN_ENDS_H
#define GMD_DAEMON_HISTORY_UNSEEN_ENDS_H

#include "daemon/history/database.h"

/* Adds that row to a running job's state. Returns 0, -ENOMEM or -EFBIG. Loop thread only. */
int gmd_unseen_ends_prepare(const struct gmd_job *job, struct gmd_buffer *state);

/*
 * Writes the rows of the jobs that were last saved before daemon_ns, and whose processes are gone.
 * Returns true if others are left for a later call. For the database thread, inside a transaction.
 */
bool gmd_unseen_ends_record(struct gmd_database *database, uint64_t daemon_ns);

#endif
